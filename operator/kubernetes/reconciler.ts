import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { ShardGroupStatus } from '../../crds/shard-group.ts';
import { describeFailure, type Group } from '../core/status.ts';
import type { GroupEvent } from '../core/steps.ts';
import { reconcile } from '../reconcile.ts';
import { Children } from './children.ts';
import type { Source } from './controller/cache.ts';
import type { Cluster } from './controller/controller.ts';
import type { Work } from './controller/queue.ts';
import { finalize, followPolicy } from './deletion.ts';
import { digest } from './digest.ts';
import { announce } from './events.ts';
import { isPassing, problemOf, withFaults } from './faults.ts';
import { CHILD_KINDS, GROUPS, type GroupResource, NODES } from './kinds.ts';
import { GROUP, groupOf, keyOf } from './manifests/metadata.ts';
import type { Image } from './manifests/pod.ts';
import { KubernetesRuntime, type Surroundings } from './runtime.ts';

const REFUSAL_MS = 5000;
const CONFLICT_RETRY_MS = 100;

export const SOURCES: readonly Source[] = [
  { kind: GROUPS, keyOf: ({ metadata }) => keyOf(metadata.namespace, metadata.name) },
  // Every group has a pass each second, which is soon enough to see a node change.
  { kind: NODES, keyOf: () => undefined },
  ...CHILD_KINDS.map(
    (kind): Source => ({
      kind,
      labelSelector: GROUP,
      keyOf: (child) => keyOf(child.metadata.namespace, groupOf(child) ?? ''),
    }),
  ),
];

export function groupReconciler(cluster: Cluster, image: Image, log: Logger): Work {
  const surroundings: Surroundings = { cluster, image, refusals: new LRUCache({ max: 10_000, ttl: REFUSAL_MS }) };
  return async (key) => {
    const [group] = cluster.cache(GROUPS).withKey(key);
    try {
      return group && (await pass(surroundings, group, log.child({ group: key })));
    } catch (error) {
      if (isPassing(error)) return CONFLICT_RETRY_MS;
      throw error;
    }
  };
}

async function pass(surroundings: Surroundings, found: GroupResource, log: Logger): Promise<number | undefined> {
  const { cluster } = surroundings;
  const tell = (event: GroupEvent): void => announce(cluster.api, found, event, log);
  if (found.metadata.deletionTimestamp) {
    await finalize(cluster, found, new Children(cluster, found, tell));
    return undefined;
  }
  const resource = await followPolicy(cluster, found);
  const group: Group = { spec: resource.spec, generation: resource.metadata.generation ?? 0, status: resource.status };
  const runtime = new KubernetesRuntime(surroundings, resource, tell);
  const { status, againInMs } = await reconcile(group, runtime, log).catch(async (error) => {
    if (isPassing(error)) throw error;
    await publish(cluster, resource, describeFailure(group, problemOf(error), new Date()), tell);
    throw error;
  });
  await publish(cluster, resource, withFaults(status, runtime.faults, group.status, new Date()), tell);
  return againInMs;
}

async function publish(
  cluster: Cluster,
  group: GroupResource,
  status: ShardGroupStatus,
  tell: (event: GroupEvent) => void,
): Promise<void> {
  if (digest(status) === digest(group.status ?? null)) return;
  cluster.cache(GROUPS).remember(await cluster.api.replace(GROUPS, { ...group, status }, '/status'));
  const event = readinessEvent(group.status, status);
  if (event) tell(event);
}

/** Tells when a group becomes ready, and of each new reason why it is not, unless it is only starting. */
function readinessEvent(before: ShardGroupStatus | undefined, after: ShardGroupStatus): GroupEvent | undefined {
  const [was, is] = [before, after].map((status) => status?.conditions.find(({ type }) => type === 'Ready'));
  if (!is || was?.reason === is.reason) return undefined;
  const { reason, message } = is;
  if (is.status === 'True') return { type: 'Normal', reason, message };
  const isStarting = ['Starting', 'StandbyNotStreaming', 'Unprotected', 'RoutersNotReady', 'ReadingVolumes'];
  return was?.status !== 'True' && isStarting.includes(reason) ? undefined : { type: 'Warning', reason, message };
}
