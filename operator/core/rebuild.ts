import type { Assignment, Problem } from '../../common/agent-api.ts';
import type { ObservedMember, Reports } from './observed.ts';
import type { GroupRecord, ShardRecord } from './record.ts';

export type Rebuilt =
  | { readonly kind: 'found'; readonly record: GroupRecord }
  /** No volume has ever held a user's data. */
  | { readonly kind: 'unused'; readonly assignment: Assignment | undefined }
  | { readonly kind: 'blocked'; readonly problem: Problem };

/** Works out a lost record from the orders on the volumes. Any volume may hold the latest, so all must answer. */
export function rebuildRecord(members: readonly ObservedMember[], reports: Reports): Rebuilt {
  const silent = members.filter(({ name }) => !reports.has(name));
  if (silent.length > 0) {
    const names = silent.map(({ name, trouble }) => (trouble ? `${name} (${trouble})` : name)).join(', ');
    return blocked('ReadingVolumes', `the group's record is being rebuilt from its volumes, and waits for ${names}`);
  }
  const foreign = [...reports.values()].find((report) => report.systemId !== null && report.assignment === null);
  if (foreign) return blocked('UnknownData', `the volume of ${foreign.member} holds data that no group has recorded`);

  const assignments = [...reports.values()]
    .flatMap((report) => report.assignment ?? [])
    .sort((a, b) => b.epoch - a.epoch || b.revision - a.revision);
  if (new Set(assignments.map(({ groupId }) => groupId)).size > 1) {
    return blocked('MixedVolumes', 'the volumes come from more than one group: remove those that do not belong');
  }
  const used = assignments.find(({ systemId }) => systemId !== null);
  if (!used) return { kind: 'unused', assignment: assignments[0] };

  const shards: ShardRecord[] = [];
  for (let id = 0; id < used.shardCount; id++) {
    const latest = assignments.find(({ shardId }) => shardId === id);
    const systemId = latest?.systemId ?? (latest && reports.get(latest.primary)?.systemId);
    if (!latest || !systemId) {
      return blocked('ShardDataLost', `no volume holds shard ${id} of ${used.shardCount}: restore its volume`);
    }
    shards.push(adoptAssignment({ ...latest, systemId }));
  }
  return { kind: 'found', record: { version: 1, groupId: used.groupId, shards } };
}

/** Orders do not say who was still leaving the sync set, so every standby is taken to be, and nothing is protected. */
export function adoptAssignment(assignment: Assignment): ShardRecord {
  const { shardId, revision, epoch, systemId, primary, members } = assignment;
  const standbys = members.map(({ name }) => name).filter((name) => name !== primary);
  return {
    id: shardId,
    revision: revision + 1,
    epoch,
    systemId,
    primary,
    members,
    syncSet: standbys.sort(),
    leaving: standbys.filter((name) => !assignment.syncSet.includes(name)),
    protected: false,
  };
}

function blocked(reason: string, message: string): Rebuilt {
  return { kind: 'blocked', problem: { reason, message } };
}
