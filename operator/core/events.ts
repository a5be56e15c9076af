import type { GroupRecord, ShardRecord } from './record.ts';
import type { GroupEvent } from './steps.ts';
import { orderedSyncSet } from './sync-set.ts';

/** What a change to the record means to the user. */
export function describeChange(before: GroupRecord, after: GroupRecord): GroupEvent[] {
  return after.shards.flatMap((shard) => {
    const old = before.shards.find(({ id }) => id === shard.id);
    return old ? describeShard(old, shard) : [];
  });
}

function describeShard(old: ShardRecord, shard: ShardRecord): GroupEvent[] {
  const events: GroupEvent[] = [];
  const add = (type: GroupEvent['type'], reason: string, what: string): void => {
    events.push({ type, reason, message: `Shard ${shard.id} ${what}` });
  };
  if (!old.systemId && shard.systemId) add('Normal', 'ShardInitialised', `was initialised on ${shard.primary}`);
  for (const { name } of shard.members.slice(old.members.length)) add('Normal', 'StandbyAdded', `gets standby ${name}`);
  const [waitedFor, waitsFor] = [orderedSyncSet(old), orderedSyncSet(shard)];
  for (const name of waitsFor.filter((each) => !waitedFor.includes(each))) {
    add('Normal', 'StandbyJoined', `counts on ${name} to confirm commits`);
  }
  for (const name of waitedFor.filter((each) => !waitsFor.includes(each))) {
    add('Warning', 'StandbyLeft', `no longer waits for ${name}, which has stopped following it`);
  }
  if (!old.protected && shard.protected) add('Normal', 'ShardProtected', 'has every commit on a standby');
  if (old.protected && !shard.protected)
    add('Warning', 'ShardUnprotected', 'has its newest commits on one volume only');
  return events;
}
