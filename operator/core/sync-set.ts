import type { Report } from '../../common/agent-api.ts';
import type { ShardRecord } from './record.ts';

/** How long commits may wait for a standby that has gone, before the shard goes on without it. */
export const STANDBY_GRACE_MS = 10_000;

/** The standbys that the primary is told to wait for. */
export function orderedSyncSet(shard: ShardRecord): string[] {
  return shard.syncSet.filter((name) => !shard.leaving.includes(name));
}

/**
 * Moves the sync set one step towards the standbys that are streaming. A standby joins in the record first. It leaves
 * on the primary first, and in the record once a remaining one holds all that it may have acknowledged.
 */
export function advanceSyncSet(shard: ShardRecord, primary: Report | undefined): ShardRecord {
  const replication = primary?.replication;
  // Only a primary that has taken in the record as it stands can vouch for it.
  if (!replication || primary.assignment?.revision !== shard.revision) return shard;
  const ordered = orderedSyncSet(shard);
  if (replication.syncSet.join() !== ordered.join()) return shard;

  const gone = replication.standbys.filter(
    ({ name, absentMs }) => ordered.includes(name) && absentMs >= STANDBY_GRACE_MS,
  );
  if (gone.length > 0) {
    const leaving = [...shard.leaving, ...gone.map(({ name }) => name)];
    return { ...shard, leaving, protected: shard.protected && gone.length < ordered.length };
  }
  const joining = replication.standbys.filter(({ name, absentMs }) => absentMs === 0 && !ordered.includes(name));
  if (joining.length > 0) {
    const names = joining.map(({ name }) => name);
    return {
      ...shard,
      syncSet: [...new Set([...shard.syncSet, ...names])].sort(),
      leaving: shard.leaving.filter((name) => !names.includes(name)),
    };
  }
  if (!replication.settled) return shard;
  return { ...shard, syncSet: ordered, leaving: [], protected: ordered.length > 0 };
}
