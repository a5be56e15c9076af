import { MILLISECOND, SECOND } from '../../common/clock/time.ts';
import type { Router } from './group.ts';
import type { World } from './world.ts';

export const FAULTS = ['killRouter', 'killAgent', 'killPostgres', 'freeze', 'cutLink', 'loseBackend'] as const;
export type Fault = (typeof FAULTS)[number];

export function jumpClock({ random, group }: World): void {
  const { transactions } = random.pick(group.agents);
  transactions.heard(transactions.reading() + random.pick([5 * MILLISECOND, SECOND, 300 * SECOND]));
}

export function inflict({ random, group, time }: World, fault: Fault, onNewRouter: (router: Router) => void): void {
  const agent = random.pick(group.agents);
  const shard = group.agents.indexOf(agent);
  const { process, connections } = random.pick([agent, random.pick(group.routers)]);
  const duration = random.pick([MILLISECOND, 300 * MILLISECOND, 3 * SECOND]);
  const busy = [...agent.database.backends.values()].filter((backend) => backend.busy > 0 && !backend.waiting);
  const actions: Record<Fault, () => unknown> = {
    killRouter: () => onNewRouter(group.killRouter(random.between(0, group.routers.length - 1))),
    killAgent: () => group.killAgent(shard, duration),
    killPostgres: () => group.killPostgres(shard, duration),
    freeze: () => {
      process.frozenUntil = Math.max(process.frozenUntil, time.now() + random.pick([duration, 40 * SECOND]));
    },
    cutLink: () => connections.size > 0 && random.pick([...connections]).link.cut(),
    loseBackend: () => busy.length > 0 && agent.database.disconnect(random.pick(busy)),
  };
  actions[fault]();
}
