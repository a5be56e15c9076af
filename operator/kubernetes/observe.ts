import type { V1Node, V1Taint, V1Toleration } from '@kubernetes/client-node';
import type { ShardGroupSpec } from '../../crds/shard-group.ts';
import type { ObservedMember } from '../core/observed.ts';
import type { Claim, Pod } from './kinds.ts';
import { PLACED_IN } from './manifests/members.ts';
import { ZONE } from './manifests/metadata.ts';
import { PORTS } from './manifests/services.ts';

/** The zones that have a node on which the group's Pods could be scheduled now. */
export function usableZones(
  nodes: readonly V1Node[],
  { nodeSelector, tolerations }: Pick<ShardGroupSpec, 'nodeSelector' | 'tolerations'>,
): string[] {
  const usable = nodes.filter(
    ({ metadata, spec }) =>
      !spec?.unschedulable &&
      Object.entries(nodeSelector).every(([key, value]) => metadata?.labels?.[key] === value) &&
      (spec?.taints ?? []).every(
        (taint) => taint.effect === 'PreferNoSchedule' || tolerations.some((each) => tolerates(each, taint)),
      ),
  );
  return [...new Set(usable.flatMap(({ metadata }) => metadata?.labels?.[ZONE] || []))].sort();
}

function tolerates({ key, operator, value = '', effect }: V1Toleration, taint: V1Taint): boolean {
  const matchesValue = operator === 'Exists' || value === (taint.value ?? '');
  return (!key || key === taint.key) && (!effect || effect === taint.effect) && matchesValue;
}

export function observeMember(name: string, claim: Claim, pod?: Pod, node?: V1Node): ObservedMember {
  const host = pod?.status?.podIP;
  const trouble = pod && podTrouble(pod);
  const className = claim.spec?.storageClassName ?? 'none';
  const unbound = `claim ${claim.metadata.name} is not bound (StorageClass: ${className}): `;
  return {
    name,
    zone: node?.metadata?.labels?.[ZONE] ?? claim.metadata.annotations?.[PLACED_IN] ?? null,
    api: host ? { host, port: PORTS.api } : null,
    ...(trouble && { trouble: (claim.status?.phase === 'Bound' ? '' : unbound) + trouble }),
  };
}

const ORDINARY_WAITS = ['ContainerCreating', 'PodInitializing'];

/** Why a Pod does not run. The words stay the same from one restart to the next, or the status would not rest. */
export function podTrouble({ metadata, status }: Pod): string | undefined {
  const unscheduled = status?.conditions?.find((each) => each.type === 'PodScheduled' && each.status === 'False');
  if (unscheduled)
    return `cannot be scheduled: ${unscheduled.message?.replace(/\s*(no new claims|preemption:).*/s, '')}`;
  for (const { image, ready, state, lastState } of status?.containerStatuses ?? []) {
    const waiting = state?.waiting?.reason;
    const exit = state?.terminated ?? lastState?.terminated;
    if (waiting && /Image/.test(waiting)) return `cannot pull image ${image}`;
    if (exit && !ready && !state?.running && !metadata.deletionTimestamp) {
      return `exited with code ${exit.exitCode} (${exit.reason}): see kubectl logs --previous ${metadata.name}`;
    }
    if (waiting && !ORDINARY_WAITS.includes(waiting)) return `${waiting}: ${state?.waiting?.message}`;
  }
  return undefined;
}

export function isReady({ metadata, status }: Pod): boolean {
  const ready = status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
  return ready === true && !metadata.deletionTimestamp;
}
