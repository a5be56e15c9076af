import type { GroupResource, Service } from '../kinds.ts';
import { childName, owned, selector } from './metadata.ts';

export const PORTS = { postgres: 5432, link: 7432, api: 7443, health: 8080 } as const;

export function endpointHost({ metadata }: GroupResource): string {
  return `${metadata.name}.${metadata.namespace}.svc`;
}

/** Every name under which a client may reach the routers. */
export function endpointNames(group: GroupResource, service: Service | undefined): string[] {
  const { name, namespace } = group.metadata;
  const host = endpointHost(group);
  const outside = service?.status?.loadBalancer?.ingress?.flatMap(({ hostname, ip }) => hostname ?? ip ?? []) ?? [];
  // localhost is for `kubectl port-forward`.
  return [host, `${host}.cluster.local`, `${name}.${namespace}`, name, 'localhost', ...outside.sort()];
}

export function endpointService(group: GroupResource, live: Service | undefined): Service {
  const { serviceType } = group.spec;
  const routers = selector(group, 'router');
  // Undoing these would open a load balancer that its owner had closed.
  const { loadBalancerSourceRanges, loadBalancerClass, externalTrafficPolicy } = live?.spec ?? {};
  return {
    metadata: owned(group, group.metadata.name, routers),
    spec: {
      type: serviceType,
      selector: routers,
      ports: [{ name: 'postgres', port: PORTS.postgres, targetPort: PORTS.postgres, appProtocol: 'postgresql' }],
      ...(serviceType === 'LoadBalancer' && { loadBalancerSourceRanges, loadBalancerClass, externalTrafficPolicy }),
    },
  };
}

export function membersDomain(group: GroupResource): string {
  return childName(group, 'members');
}

/** Gives each member a DNS name that outlasts its address. A member is found before it is ready, or never would be. */
export function membersService(group: GroupResource): Service {
  const members = selector(group, 'shard');
  return {
    metadata: owned(group, membersDomain(group), members),
    spec: {
      clusterIP: 'None',
      publishNotReadyAddresses: true,
      selector: members,
      ports: (['link', 'api', 'postgres'] as const).map((name) => ({ name, port: PORTS[name] })),
    },
  };
}
