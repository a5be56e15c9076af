import { API_GROUP } from '../../../crds/shard-group.ts';
import type { Layout } from '../../core/layout.ts';
import type { Deployment, GroupResource } from '../kinds.ts';
import { childName, labels, owned, selector, ZONE } from './metadata.ts';
import { type Image, podSpec, secretVolume } from './pod.ts';

const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';

export function routersName(group: GroupResource): string {
  return childName(group, 'router');
}

/** Routers read their certificates as they start, so they roll when `certificatesDigest` changes. */
export function routerDeployment(
  group: GroupResource,
  image: Image,
  routers: Layout['routers'],
  certificatesDigest: string,
  live: Deployment | undefined,
): Deployment {
  const matchLabels = selector(group, 'router');
  // `kubectl rollout restart` is not an edit to undo.
  const restartedAt = live?.spec?.template.metadata?.annotations?.[RESTARTED_AT];
  const annotations = {
    [`${API_GROUP}/certificates`]: certificatesDigest,
    ...(restartedAt && { [RESTARTED_AT]: restartedAt }),
  };
  const spec = podSpec(group, image, {
    command: 'router',
    name: 'router',
    size: routers.size,
    ports: ['postgres'],
    volumes: { identity: secretVolume(group, 'router'), endpoint: secretVolume(group, 'endpoint') },
  });
  const topologySpreadConstraints = [ZONE, 'kubernetes.io/hostname'].map((topologyKey) => ({
    topologyKey,
    maxSkew: 1,
    whenUnsatisfiable: 'ScheduleAnyway',
    labelSelector: { matchLabels },
    matchLabelKeys: ['pod-template-hash'],
  }));
  return {
    metadata: owned(group, routersName(group), matchLabels),
    spec: {
      replicas: routers.count,
      selector: { matchLabels },
      template: {
        metadata: { labels: labels(group, matchLabels), annotations },
        spec: { ...spec, topologySpreadConstraints },
      },
    },
  };
}
