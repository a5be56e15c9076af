import type { AgentConfig } from '../../../common/agent-config.ts';
import type { RouterConfig } from '../../../common/router-config.ts';
import type { Topology } from '../../../common/topology.ts';
import type { Layout } from '../../core/layout.ts';
import type { ConfigMap, GroupResource } from '../kinds.ts';
import { childName, owned } from './metadata.ts';
import { membersDomain, PORTS } from './services.ts';

/** Where each volume is mounted. */
export const MOUNTS = {
  config: '/etc/tranche/config',
  identity: '/etc/tranche/identity',
  endpoint: '/etc/tranche/endpoint',
  data: '/var/lib/tranche',
  run: '/run/tranche',
  shm: '/dev/shm',
} as const;

export const TOPOLOGY_FILE = 'topology.json';

export function configName(group: GroupResource): string {
  return childName(group, 'config');
}

/** `process` is `router`, or a member's name. */
export function configFile(process: string): string {
  return `${process}.json`;
}

/** All that a router or an agent needs in order to start, besides its certificates. */
export function config(group: GroupResource, layout: Layout): ConfigMap {
  const ports = { linkPort: PORTS.link, apiPort: PORTS.api, postgresPort: PORTS.postgres };
  const topology: Topology = {
    version: 1,
    shards: layout.shards.map(({ id, members }) => ({
      id,
      members: members.map(({ name }) => ({
        name,
        host: `${childName(group, name)}.${membersDomain(group)}`,
        ...ports,
      })),
    })),
  };
  const shared = {
    version: 1,
    host: '0.0.0.0',
    healthPort: PORTS.health,
    topologyFile: `${MOUNTS.config}/${TOPOLOGY_FILE}`,
  } as const;
  const router: RouterConfig = {
    ...shared,
    port: PORTS.postgres,
    linkIdentityDir: MOUNTS.identity,
    endpointIdentityDir: MOUNTS.endpoint,
    requireTls: true,
  };
  const data = { [TOPOLOGY_FILE]: JSON.stringify(topology), [configFile('router')]: JSON.stringify(router) };
  for (const { id, members } of layout.shards) {
    for (const { name } of members) {
      const agent: AgentConfig = {
        ...shared,
        ...ports,
        shardId: id,
        member: name,
        volumeDir: MOUNTS.data,
        runDir: `${MOUNTS.run}/postgres`,
        identityDir: MOUNTS.identity,
      };
      data[configFile(name)] = JSON.stringify(agent);
    }
  }
  return { metadata: owned(group, configName(group)), data };
}
