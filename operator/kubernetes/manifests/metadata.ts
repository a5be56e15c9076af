import { API_GROUP, API_VERSION, KIND } from '../../../crds/shard-group.ts';
import { parseMemberName } from '../../core/names.ts';
import type { ApiObject } from '../controller/api.ts';
import type { GroupResource } from '../kinds.ts';

/** A label, and also an annotation, so that a child is still known after losing one of them. */
export const GROUP = `${API_GROUP}/group`;
export const COMPONENT = `${API_GROUP}/component`;
export const SHARD = `${API_GROUP}/shard`;
export const MEMBER = `${API_GROUP}/member`;
export const ZONE = 'topology.kubernetes.io/zone';

export type Labels = Record<string, string>;

export function childName(group: GroupResource, suffix: string): string {
  return `${group.metadata.name}-${suffix}`;
}

export function selector(group: GroupResource, component: 'router' | 'shard'): Labels {
  return { [GROUP]: group.metadata.name, [COMPONENT]: component };
}

export function shardSelector(group: GroupResource, member: string): Labels {
  return { ...selector(group, 'shard'), [SHARD]: `${parseMemberName(member).shardId}` };
}

export function labels(group: GroupResource, more: Labels = {}): Labels {
  const { name } = group.metadata;
  return {
    'app.kubernetes.io/name': 'tranche',
    'app.kubernetes.io/managed-by': 'tranche-operator',
    [GROUP]: name,
    ...more,
  };
}

/** For a child that outlives the group. It has no owner, so the garbage collector never takes it. */
export function lasting(group: GroupResource, name: string, more: Labels = {}): ApiObject['metadata'] {
  const { namespace, name: groupName } = group.metadata;
  return { namespace, name, labels: labels(group, more), annotations: { [GROUP]: groupName } };
}

/** For a child that goes when the group does. */
export function owned(group: GroupResource, name: string, more: Labels = {}): ApiObject['metadata'] {
  const { name: groupName, uid = '' } = group.metadata;
  const owner = { apiVersion: API_VERSION, kind: KIND, name: groupName, uid, controller: true };
  return { ...lasting(group, name, more), ownerReferences: [owner] };
}

/** The name of the group that an object belongs to. */
export function groupOf({ metadata }: ApiObject): string | undefined {
  const owner = metadata.ownerReferences?.find(({ kind }) => kind === KIND);
  return metadata.annotations?.[GROUP] ?? metadata.labels?.[GROUP] ?? owner?.name;
}

export function keyOf(namespace: string | undefined, groupName: string): string {
  return `${namespace}/${groupName}`;
}
