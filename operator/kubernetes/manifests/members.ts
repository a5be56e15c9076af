import type { V1Affinity } from '@kubernetes/client-node';
import { API_GROUP } from '../../../crds/shard-group.ts';
import type { MemberLayout } from '../../core/layout.ts';
import type { Claim, GroupResource, Pod } from '../kinds.ts';
import { childName, type Labels, lasting, MEMBER, owned, shardSelector, ZONE } from './metadata.ts';
import { type Image, podSpec, secretVolume } from './pod.ts';
import { membersDomain } from './services.ts';

/** On a claim: where its member was placed, for a group that has to be rebuilt from its volumes. */
export const PLACED_IN = `${API_GROUP}/zone`;

function memberLabels(group: GroupResource, member: string): Labels {
  return { ...shardSelector(group, member), [MEMBER]: member };
}

export function memberClaim(group: GroupResource, { name, zone }: MemberLayout): Claim {
  const metadata = lasting(group, childName(group, name), memberLabels(group, name));
  const { size, className } = group.spec.storage;
  return {
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...(zone && { [PLACED_IN]: zone }) } },
    spec: { accessModes: ['ReadWriteOnce'], storageClassName: className, resources: { requests: { storage: size } } },
  };
}

export function memberPod(group: GroupResource, image: Image, member: MemberLayout): Pod {
  const name = childName(group, member.name);
  const spec = podSpec(group, image, {
    command: 'agent',
    name: member.name,
    size: member.size,
    ports: ['link', 'api', 'postgres'],
    volumes: {
      identity: secretVolume(group, 'agent'),
      data: { persistentVolumeClaim: { claimName: name } },
      run: { emptyDir: {} },
      // Parallel queries need more than a container's 64 MB.
      shm: { emptyDir: { medium: 'Memory' } },
    },
  });
  return {
    metadata: owned(group, name, memberLabels(group, member.name)),
    spec: {
      ...spec,
      hostname: name,
      subdomain: membersDomain(group),
      // The Pod's own first process then reaps the backends of a PostgreSQL that was killed, which Node would not.
      shareProcessNamespace: true,
      terminationGracePeriodSeconds: 40,
      affinity: affinity(group, member),
    },
  };
}

/** A member without a zone of its own still keeps as far from the rest of its shard as it can. */
function affinity(group: GroupResource, { name, zone }: MemberLayout): V1Affinity {
  const labelSelector = { matchLabels: shardSelector(group, name) };
  const apart = [ZONE, 'kubernetes.io/hostname'].map((topologyKey) => ({
    weight: 100,
    podAffinityTerm: { topologyKey, labelSelector },
  }));
  const podAntiAffinity = { preferredDuringSchedulingIgnoredDuringExecution: apart };
  if (zone === null) return { podAntiAffinity };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: ZONE, operator: 'In', values: [zone] }] }];
  return { podAntiAffinity, nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
}
