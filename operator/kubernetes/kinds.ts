import type {
  V1ConfigMap,
  V1Deployment,
  V1Node,
  V1PersistentVolumeClaim,
  V1Pod,
  V1Secret,
  V1Service,
} from '@kubernetes/client-node';
import { API_VERSION, KIND, PLURAL, type ShardGroup } from '../../crds/shard-group.ts';
import type { ApiObject, Kind } from './controller/api.ts';

type GroupContent = Pick<ShardGroup, 'spec' | 'status'>;
export type GroupResource = GroupContent & ApiObject;
export type Pod = V1Pod & ApiObject;
export type Claim = V1PersistentVolumeClaim & ApiObject;
export type Secret = V1Secret & ApiObject;
export type ConfigMap = V1ConfigMap & ApiObject;
export type Service = V1Service & ApiObject;
export type Deployment = V1Deployment & ApiObject;

function core<Shape extends object>(kind: string): Kind<Shape> {
  return { apiVersion: 'v1', kind, plural: `${kind.toLowerCase()}s` };
}

export const GROUPS: Kind<GroupContent> = { apiVersion: API_VERSION, kind: KIND, plural: PLURAL };
export const PODS = core<V1Pod>('Pod');
export const CLAIMS = core<V1PersistentVolumeClaim>('PersistentVolumeClaim');
export const SECRETS = core<V1Secret>('Secret');
export const CONFIG_MAPS = core<V1ConfigMap>('ConfigMap');
export const SERVICES = core<V1Service>('Service');
export const DEPLOYMENTS: Kind<V1Deployment> = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
export const NODES = core<V1Node>('Node');
export const EVENTS = core('Event');

export const CHILD_KINDS: readonly Kind[] = [PODS, CLAIMS, SECRETS, CONFIG_MAPS, SERVICES, DEPLOYMENTS];
