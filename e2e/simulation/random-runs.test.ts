import { describe, expect, test } from 'vitest';
import { PRODUCTION } from './group.ts';
import { randomRun } from './random-run.ts';
import { SABOTAGES } from './sabotage.ts';
import { SCENARIOS } from './scenarios.ts';

// SIMULATION_RUNS=5000 runs long. SIMULATION_SEED=N SIMULATION_RUNS=1 replays a failure.
const runs = Number(process.env.SIMULATION_RUNS ?? 15);
const firstSeed = Number(process.env.SIMULATION_SEED ?? 0);

describe('one order, atomicity and progress', { timeout: 60_000 + runs * 2000 }, () => {
  test.for(Object.entries(SCENARIOS))('%s', async ([, scenario]) => {
    const endings = new Map();
    for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
      const { violation, world } = await randomRun(seed, scenario, PRODUCTION);
      expect(violation, `seed ${seed}`).toBeUndefined();
      for (const ending of world.endings) endings.set(ending, (endings.get(ending) ?? 0) + 1);
    }
    // A group that refused all work would break no order.
    expect(endings.get('ok')).toBeGreaterThan(runs * 20);
    const allowed = ['ok', '40P01'];
    if ('stalls' in scenario || 'faults' in scenario) allowed.push('40001', '08007');
    if ('faults' in scenario) allowed.push('lost', '08006', '57P03');
    expect([...endings.keys()].filter((ending) => !allowed.includes(ending))).toEqual([]);
  });
});

test('a seed replays exactly', async () => {
  const first = await randomRun(3, SCENARIOS.broken, PRODUCTION);
  const second = await randomRun(3, SCENARIOS.broken, PRODUCTION);
  expect(second.world.history).toEqual(first.world.history);
  expect(second.world.time.now()).toBe(first.world.time.now());
});

test.for(SABOTAGES)('without $without, the checker finds broken $breaks', async ({ scenario, build, breaks }) => {
  let violation: string | undefined;
  for (let seed = 0; seed < 500 && !violation?.startsWith(breaks); seed++) {
    ({ violation } = await randomRun(seed, scenario, build));
  }
  expect(violation).toMatch(new RegExp(`^${breaks}:`));
});
