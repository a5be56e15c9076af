import { SECOND, sleep } from '../../common/clock/time.ts';
import { inflict, jumpClock } from './faults.ts';
import type { Build, Router } from './group.ts';
import { Random } from './random.ts';
import type { Scenario } from './scenarios.ts';
import { randomMix, requests } from './workload.ts';
import { World } from './world.ts';

const REQUESTS = 150;

export interface RunResult {
  readonly violation: string | undefined;
  readonly world: World;
}

export async function randomRun(seed: number, scenario: Scenario, build: Build): Promise<RunResult> {
  const choose = new Random(~seed);
  const size = {
    shards: choose.pick(scenario.shards),
    routers: choose.pick(scenario.routers),
    rows: choose.pick(scenario.rows),
  };
  const slow = choose.pick(scenario.slow);
  const stalls = choose.pick(scenario.stalls ?? [0]);
  const clientsPerRouter = choose.pick(scenario.clientsPerRouter);
  const mix = scenario.mix ?? randomMix(choose);

  const world = await new World(seed, build, size).start();
  const { random, time, group } = world;
  const uneven = (): number => (random.chance(slow) ? random.between(500, 8000) : random.between(10, 100));
  world.delay = () => (random.chance(stalls) ? random.between(0.3 * SECOND, 2.5 * SECOND) : uneven());

  const kinds = requests(random, group.shards, size.rows);
  let left = REQUESTS;
  const session = async (router: Router): Promise<void> => {
    while (left-- > 0) {
      if (random.chance(scenario.jumps ?? 0)) jumpClock(world);
      const { faults } = scenario;
      if (faults && random.chance(faults.chance)) {
        time.after(uneven() + uneven(), () => inflict(world, random.pick(faults.kinds), populate));
      }
      const ending = await world.request(router, kinds[random.pick(mix)]);
      await sleep(router.process, ending === 'ok' ? random.between(0, 300) : SECOND);
    }
  };
  const populate = (router: Router): void => {
    for (let count = 0; count < clientsPerRouter; count++) void session(router);
  };
  group.routers.forEach(populate);

  if (!(await time.run(600 * SECOND, () => left <= 0))) return { violation: 'progress: the clients are stuck', world };
  world.delay = uneven;
  return { violation: await world.verdict(60 * SECOND), world };
}
