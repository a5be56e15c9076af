import type { Problem, Report } from '../../common/agent-api.ts';
import type { Condition, MemberStatus, ShardGroupSpec, ShardGroupStatus } from '../../crds/shard-group.ts';
import type { Decision, Recorded } from './decide.ts';
import type { Observed, Reports } from './observed.ts';
import type { ShardRecord } from './record.ts';
import { sizeGroup } from './sizing.ts';

/** A group as its owner wrote it, with the status that it was last given. */
export interface Group {
  readonly spec: ShardGroupSpec;
  readonly generation: number;
  readonly status?: ShardGroupStatus | undefined;
}

interface Scene extends Recorded {
  readonly spec: ShardGroupSpec;
  readonly observed: Observed;
  readonly reports: Reports;
}

type Verdict = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;

const LISTED_PROBLEMS = 3;

/** The same facts give the same status, so a runtime need write it only when it differs. */
export function describeGroup(
  group: Group,
  outcome: Decision['outcome'],
  observed: Observed,
  reports: Reports,
  now: Date,
): ShardGroupStatus {
  const common = { observedGeneration: group.generation, endpoint: observed.endpoint };
  if ('problem' in outcome) {
    const verdicts = ['Ready', 'Available'].map((type): Verdict => ({ type, status: 'False', ...outcome.problem }));
    return { ...common, conditions: stamp(verdicts, group, now) };
  }
  const scene: Scene = { spec: group.spec, ...outcome, observed, reports };
  const { shards } = scene.record;
  const { allocatedACU, routerCount } = sizeGroup(group.spec, shards.length);
  return {
    ...common,
    conditions: stamp(judge(scene, routerCount), group, now),
    allocatedACU,
    shards: shards.length,
    routers: routerCount,
    readyRouters: observed.readyRouters,
    members: shards.flatMap((shard) => shard.members.map(({ name }) => describeMember(scene, shard, name))),
  };
}

/** The status of a group whose pass failed: what was last known, and no longer Ready. */
export function describeFailure(group: Group, problem: Problem, now: Date): ShardGroupStatus {
  const others = group.status?.conditions.filter(({ type }) => type !== 'Ready') ?? [];
  const ready = stamp([{ type: 'Ready', status: 'False', ...problem }], group, now);
  return { ...group.status, observedGeneration: group.generation, conditions: [...ready, ...others] };
}

function judge(scene: Scene, routerCount: number): Verdict[] {
  const { shards } = scene.record;
  const { readyRouters, routerTrouble } = scene.observed;
  const routers = routerTrouble
    ? { reason: 'RouterFailing', message: `a router: ${routerTrouble}` }
    : { reason: 'RoutersNotReady', message: `${readyRouters} of ${routerCount} routers are ready` };
  // Until the last shard has data the others wait for it, and it is the one to name.
  const awaited = shards.filter((shard) => shard.systemId || !scene.reports.get(shard.primary)?.systemId);
  const primaries = (awaited.length > 0 ? awaited : shards).flatMap(
    (shard) => memberProblem(scene, shard, shard.primary) ?? [],
  );
  const standbys = shards.flatMap((shard) => standbyProblems(scene, shard));
  const unavailable = [...primaries, ...(readyRouters === 0 ? [routers] : [])];
  const unready = [...primaries, ...standbys, ...(readyRouters < routerCount ? [routers] : [])];
  const degraded = verdict('Degraded', standbys, 'AsSpecified', 'No standby is missing');
  return [
    verdict('Ready', unready, 'Ready', 'Every router and member is up'),
    verdict('Available', unavailable, 'Serving', 'Every shard takes statements'),
    { ...degraded, status: standbys.length > 0 ? 'True' : 'False' },
    verdict(
      'ZonesSpread',
      shards.flatMap((shard) => zoneProblem(scene, shard) ?? []),
      'Spread',
      'No two members of a shard share a zone',
    ),
    verdict('SpecApplied', specProblems(scene), 'Applied', 'The members run as the spec says'),
  ];
}

function verdict(type: string, problems: readonly Problem[], reason: string, message: string): Verdict {
  const [first] = problems;
  if (!first) return { type, status: 'True', reason, message };
  const messages = [...new Set(problems.map((problem) => problem.message))];
  const more = messages.length > LISTED_PROBLEMS ? [`and ${messages.length - LISTED_PROBLEMS} more`] : [];
  return {
    type,
    status: 'False',
    reason: first.reason,
    message: [...messages.slice(0, LISTED_PROBLEMS), ...more].join('; '),
  };
}

function stamp(verdicts: readonly Verdict[], group: Group, now: Date): Condition[] {
  return verdicts.map((each) => {
    const before = group.status?.conditions.find(({ type, status }) => type === each.type && status === each.status);
    const lastTransitionTime = before?.lastTransitionTime ?? now.toISOString().replace(/\.\d+Z$/, 'Z');
    return { ...each, lastTransitionTime, observedGeneration: group.generation };
  });
}

function describeMember(scene: Scene, shard: ShardRecord, name: string): MemberStatus {
  const zone = zoneOf(scene, shard, name);
  const role = name === shard.primary ? 'primary' : 'standby';
  return { name, shard: shard.id, role, ...(zone && { zone }), ready: !memberProblem(scene, shard, name) };
}

function zoneOf({ observed }: Scene, shard: ShardRecord, name: string): string | undefined {
  return (
    [...observed.members, ...shard.members].find((member) => member.name === name && member.zone)?.zone ?? undefined
  );
}

function memberProblem({ observed, reports, record }: Scene, shard: ShardRecord, name: string): Problem | undefined {
  const report = reports.get(name);
  if (!report) {
    const trouble = observed.members.find((member) => member.name === name)?.trouble;
    if (trouble) return { reason: 'MemberFailing', message: `${name}: ${trouble}` };
    return { reason: shard.systemId ? 'MemberUnreachable' : 'Starting', message: `${name} does not answer yet` };
  }
  if (report.assignment && report.assignment.groupId !== record.groupId) {
    return { reason: 'WrongVolume', message: `${name} has the volume of another group: give it back its own` };
  }
  if (report.problem) return { reason: report.problem.reason, message: `${name}: ${report.problem.message}` };
  if (report.phase !== 'running') return { reason: 'Starting', message: `${name} is ${report.phase}` };
  if (name === shard.primary) {
    return report.serving ? undefined : { reason: 'Starting', message: `${name} does not serve yet` };
  }
  if (follows(name, reports.get(shard.primary))) return undefined;
  return { reason: 'StandbyNotStreaming', message: `${name} is not following ${shard.primary}` };
}

function follows(standby: string, primary: Report | undefined): boolean {
  return primary?.replication?.standbys.find(({ name }) => name === standby)?.absentMs === 0;
}

function standbyProblems(scene: Scene, shard: ShardRecord): Problem[] {
  const standbys = shard.members.filter(({ name }) => name !== shard.primary);
  const problems = standbys.flatMap(({ name }) => memberProblem(scene, shard, name) ?? []);
  if (problems.length > 0 || standbys.length === 0 || shard.protected) return problems;
  return [{ reason: 'Unprotected', message: `shard ${shard.id} waits for a standby to catch up` }];
}

function zoneProblem(scene: Scene, shard: ShardRecord): Problem | undefined {
  const zones = new Set(shard.members.flatMap(({ name }) => zoneOf(scene, shard, name) ?? []));
  const count = shard.members.length;
  if (count === 1 || zones.size === count) return undefined;
  return { reason: 'TooFewZones', message: `shard ${shard.id} has ${count} members in ${zones.size} labelled zones` };
}

function specProblems({ spec, record, reports, ordered }: Scene): Problem[] {
  const problems: Problem[] = [];
  const current = [...reports.values()].filter(
    ({ member, ordersApplied }) => ordersApplied && !ordered.includes(member),
  );
  for (const { parameterError } of current) {
    if (parameterError) problems.push({ reason: 'InvalidParameters', message: `spec.parameters: ${parameterError}` });
  }
  if ([...reports.values()].some((report) => !current.includes(report) && !report.problem)) {
    problems.push({ reason: 'Applying', message: 'members are taking new orders' });
  }
  for (const { member, pendingRestart } of current) {
    if (pendingRestart.length === 0) continue;
    problems.push({ reason: 'RestartNeeded', message: `restart ${member} to apply ${pendingRestart.join(', ')}` });
  }
  if (spec.shards !== undefined && spec.shards !== record.shards.length) {
    problems.push({
      reason: 'ShardsDiffer',
      message: `the volumes hold ${record.shards.length} shards, not ${spec.shards}`,
    });
  }
  if (record.shards.some(({ members }) => members.length > 1 + spec.computeRedundancy)) {
    problems.push({ reason: 'StandbysKept', message: 'computeRedundancy was lowered, and standbys are not removed' });
  }
  return problems;
}
