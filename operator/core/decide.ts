import { isDeepStrictEqual } from 'node:util';
import { digestOrders, type Orders, type Problem } from '../../common/agent-api.ts';
import { startingMembers } from '../../crds/members.ts';
import type { ShardGroupSpec } from '../../crds/shard-group.ts';
import { describeChange } from './events.ts';
import type { Layout } from './layout.ts';
import { memberName, parseMemberName } from './names.ts';
import type { Observed, Reports } from './observed.ts';
import { placeMembers } from './placement.ts';
import { adoptAssignment, rebuildRecord } from './rebuild.ts';
import type { GroupRecord, ShardRecord } from './record.ts';
import { sizedParameters, sizeGroup } from './sizing.ts';
import type { GroupEvent, Step } from './steps.ts';
import { advanceSyncSet, orderedSyncSet } from './sync-set.ts';

export interface Situation {
  readonly spec: ShardGroupSpec;
  readonly observed: Observed;
  readonly reports: Reports;
  /** Random, and used only if the group turns out to be new. */
  readonly newGroupId: string;
  readonly verifierFor: (groupId: string) => string;
}

export interface Recorded {
  readonly record: GroupRecord;
  /** The members whose reports predate the orders that they are being given. */
  readonly ordered: readonly string[];
}

export interface Decision {
  readonly steps: readonly Step[];
  /** The record once the steps are taken, or why there is none. */
  readonly outcome: Recorded | { readonly problem: Problem };
}

export function decide(situation: Situation): Decision {
  const { spec, observed, reports } = situation;
  if (observed.record) {
    const record = advance(observed.record, situation);
    return follow(record, describeChange(observed.record, record), situation);
  }
  const rebuilt = rebuildRecord(observed.members, reports);
  switch (rebuilt.kind) {
    case 'found': {
      const message = `Took up ${rebuilt.record.shards.length} shards from their volumes`;
      return follow(rebuilt.record, [{ type: 'Normal', reason: 'Adopted', message }], situation);
    }
    case 'unused': {
      // A volume that has had orders may have been initialised for their number of shards.
      const count = rebuilt.assignment?.shardCount ?? startingMembers(spec).shards;
      const shards = Array.from({ length: count }, (_, id) => newShard(id, situation));
      const record: GroupRecord = { version: 1, groupId: rebuilt.assignment?.groupId ?? situation.newGroupId, shards };
      return follow(record, [{ type: 'Normal', reason: 'Created', message: `Creating ${count} shards` }], situation);
    }
    case 'blocked':
      return { steps: [{ kind: 'deploy', layout: layOutVolumes(situation) }], outcome: { problem: rebuilt.problem } };
  }
}

function newShard(id: number, { spec, observed }: Situation): ShardRecord {
  const placed = observed.members.filter(({ name }) => parseMemberName(name).shardId === id);
  const members = placeMembers(id, [], 1 + spec.computeRedundancy, observed.zones).map(({ name, zone }) => ({
    name,
    zone: placed.find((member) => member.name === name)?.zone ?? zone,
  }));
  const primary = memberName(id, 0);
  return { id, revision: 1, epoch: 1, systemId: null, primary, members, syncSet: [], leaving: [], protected: false };
}

function advance(record: GroupRecord, { spec, observed, reports }: Situation): GroupRecord {
  const systemIdOf = (shard: ShardRecord): string | null => {
    const primary = reports.get(shard.primary);
    return shard.systemId ?? (primary?.assignment?.groupId === record.groupId ? primary.systemId : null);
  };
  // No shard serves before all have data, so one served shard proves that a shard without data has lost it.
  const initialised = record.shards.every((shard) => systemIdOf(shard) !== null);
  const shards = record.shards.map((shard) => {
    const newer = shard.members
      .flatMap(({ name }) => reports.get(name)?.assignment ?? [])
      .filter(({ groupId, revision }) => groupId === record.groupId && revision > shard.revision)
      .sort((a, b) => b.revision - a.revision)[0];
    // The record has been put back from a copy.
    if (newer) return adoptAssignment(newer);
    const next: ShardRecord = {
      ...advanceSyncSet(shard, reports.get(shard.primary)),
      systemId: initialised ? systemIdOf(shard) : shard.systemId,
      members: placeMembers(shard.id, shard.members, 1 + spec.computeRedundancy, observed.zones),
    };
    return isDeepStrictEqual(next, shard) ? shard : { ...next, revision: shard.revision + 1 };
  });
  return { ...record, shards };
}

function follow(record: GroupRecord, events: readonly GroupEvent[], situation: Situation): Decision {
  const { spec, observed, reports } = situation;
  const steps: Step[] = isDeepStrictEqual(record, observed.record) ? [] : [{ kind: 'record', record, events }];
  steps.push({ kind: 'deploy', layout: layOut(spec, record.shards) });

  const parameters = sizedParameters(sizeGroup(spec, record.shards.length).member, observed.memoryCapMiB);
  for (const name of Object.keys(spec.parameters).sort())
    parameters[name.toLowerCase()] = String(spec.parameters[name]);
  const applicationVerifier = situation.verifierFor(record.groupId);
  for (const shard of record.shards) {
    const { id, revision, epoch, systemId, primary, members } = shard;
    const group = { groupId: record.groupId, shardId: id, shardCount: record.shards.length };
    const assignment = { ...group, revision, epoch, systemId, primary, members, syncSet: orderedSyncSet(shard) };
    for (const { name } of members) {
      const orders: Orders = { version: 1, member: name, assignment, parameters, applicationVerifier };
      const report = reports.get(name);
      if (report && report.ordersDigest !== digestOrders(orders)) steps.push({ kind: 'order', orders });
    }
  }
  const ordered = steps.flatMap((step) => (step.kind === 'order' ? step.orders.member : []));
  return { steps, outcome: { record, ordered } };
}

function layOut(spec: ShardGroupSpec, shards: readonly Pick<ShardRecord, 'id' | 'members'>[]): Layout {
  const { member: size, router, routerCount } = sizeGroup(spec, shards.length);
  return {
    shards: shards.map(({ id, members }) => ({ id, members: members.map((member) => ({ ...member, size })) })),
    routers: { count: routerCount, size: router },
  };
}

/** Runs an agent on each volume that exists, and creates none. */
function layOutVolumes({ spec, observed, reports }: Situation): Layout {
  const members = observed.members
    .map(({ name, zone }) => ({ name, zone }))
    .sort((a, b) => a.name.localeCompare(b.name));
  const shardOf = ({ name }: { name: string }): number => parseMemberName(name).shardId;
  // Shards without a volume stay in the topology, so that no router takes a part of the group for the whole.
  const count = Math.max(
    ...members.map((member) => shardOf(member) + 1),
    ...[...reports.values()].map(({ assignment }) => assignment?.shardCount ?? 0),
  );
  return layOut(
    spec,
    Array.from({ length: count }, (_, id) => ({ id, members: members.filter((member) => shardOf(member) === id) })),
  );
}
