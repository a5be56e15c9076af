import type { V1Pod, V1PodCondition, V1PodStatus } from '@kubernetes/client-node';
import { GATEWAY } from '../addresses.ts';
import type { Container } from './container.ts';

interface PodState {
  readonly pod: V1Pod;
  readonly initContainers: readonly Container[];
  readonly containers: readonly Container[];
  readonly address: string | undefined;
  readonly hasEnded: boolean;
}

function phaseOf({ initContainers, containers, hasEnded }: PodState): string {
  if (initContainers.some(({ isFinished, exitCode }) => isFinished && exitCode !== 0)) return 'Failed';
  if (hasEnded || containers.every(({ isFinished }) => isFinished)) {
    return containers.every(({ exitCode }) => exitCode === 0) ? 'Succeeded' : 'Failed';
  }
  return containers.every(({ isRunning, exitCode }) => isRunning || exitCode !== undefined) ? 'Running' : 'Pending';
}

function condition(pod: V1Pod, type: string, holds: boolean): V1PodCondition {
  const status = holds ? 'True' : 'False';
  const unchanged = pod.status?.conditions?.find((old) => old.type === type && old.status === status);
  return { type, status, lastTransitionTime: unchanged?.lastTransitionTime ?? new Date() };
}

export function podStatus(state: PodState): V1PodStatus {
  const { pod, initContainers, containers, address } = state;
  const isReady = containers.every((container) => container.isReady);
  return {
    observedGeneration: pod.metadata?.generation,
    phase: phaseOf(state),
    startTime: pod.metadata?.creationTimestamp,
    hostIP: GATEWAY,
    podIP: address,
    conditions: [
      condition(
        pod,
        'Initialized',
        initContainers.every(({ exitCode }) => exitCode === 0),
      ),
      condition(pod, 'ContainersReady', isReady),
      condition(pod, 'Ready', isReady),
    ],
    initContainerStatuses: initContainers.map((container) => container.status()),
    containerStatuses: containers.map((container) => container.status()),
  };
}
