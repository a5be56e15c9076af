import type { Orders, Problem } from '../common/agent-api.ts';

/** What a member's volume holds. */
export interface Data {
  readonly systemId: string;
  readonly standby: boolean;
}

export type Duty =
  | { readonly kind: 'wait' | 'initialise' | 'clone' | 'lead' | 'follow' }
  | { readonly kind: 'refuse'; readonly problem: Problem };

/** What a member may do with its volume. Nothing here ever discards data, or replaces data that was lost. */
export function chooseDuty({ member, assignment }: Orders, data: Data | null): Duty {
  const primary = assignment.primary === member;
  if (!data) {
    if (!primary) return { kind: assignment.systemId ? 'clone' : 'wait' };
    if (!assignment.systemId) return { kind: 'initialise' };
    return refuse(
      'PrimaryDataLost',
      `the data of shard ${assignment.shardId} is gone from its primary's volume. Restore the volume: an empty shard is never started in its place`,
    );
  }
  if (assignment.systemId && assignment.systemId !== data.systemId) {
    return refuse(
      'WrongVolume',
      `its volume holds another database than shard ${assignment.shardId}: give it back its own`,
    );
  }
  if (primary === data.standby) {
    const [holds, is] = primary ? ['standby', 'primary'] : ['primary', 'standby'];
    return refuse('WrongVolume', `it is the ${is}, and its volume holds the data of a ${holds}: give it back its own`);
  }
  return { kind: primary ? 'lead' : 'follow' };
}

/** Why a member must not take these orders, if it must not. */
export function objectToOrders(
  orders: Orders,
  self: { readonly member: string; readonly shardId: number },
  current: Orders | null,
  hasData: boolean,
): string | undefined {
  const next = orders.assignment;
  if (orders.member !== self.member || next.shardId !== self.shardId) {
    return `these orders are for ${orders.member}, and this is ${self.member}`;
  }
  if (!current)
    return hasData && !next.systemId ? 'the volume already holds data that this group did not make' : undefined;
  const held = current.assignment;
  if (next.groupId !== held.groupId) return hasData ? 'the volume belongs to another group' : undefined;
  if (next.epoch < held.epoch || next.revision < held.revision) {
    return `epoch ${next.epoch}, revision ${next.revision} is older than epoch ${held.epoch}, revision ${held.revision}`;
  }
  if (held.systemId && next.systemId !== held.systemId) return 'the shard has already been initialised';
  return undefined;
}

function refuse(reason: string, message: string): Duty {
  return { kind: 'refuse', problem: { reason, message } };
}
