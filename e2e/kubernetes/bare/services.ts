// What kube-proxy does: a Service's address leads to one of its ready endpoints.
import type { V1EndpointSlice, V1Service } from '@kubernetes/client-node';
import { API_PORT, type NodeIdentity, SERVICE_RANGE } from './addresses.ts';
import { type Api, nameOf } from './api.ts';
import { system } from './programs.ts';

export function slicesOf(api: Api, service: V1Service): V1EndpointSlice[] {
  const { name, namespace } = nameOf(service);
  return api.endpointSlices
    .list(namespace)
    .filter((slice) => slice.metadata?.labels?.['kubernetes.io/service-name'] === name);
}

export function readyEndpoints(slice: V1EndpointSlice): V1EndpointSlice['endpoints'] {
  return (slice.endpoints ?? []).filter((endpoint) => endpoint.conditions?.ready !== false);
}

function translations(api: Api, service: V1Service): string[] {
  const { clusterIP, ports = [] } = service.spec ?? {};
  if (!clusterIP || clusterIP === 'None') return [];
  return ports.flatMap(({ name = '', port, protocol = 'TCP' }) => {
    const targets = slicesOf(api, service).flatMap((slice) => {
      const target = slice.ports?.find((candidate) => (candidate.name ?? '') === name)?.port;
      return target ? readyEndpoints(slice).map(({ addresses }) => `${addresses[0]} . ${target}`) : [];
    });
    if (targets.length === 0) return [];
    const choices = targets.map((target, index) => `${index} : ${target}`).join(', ');
    const match = `ip daddr ${clusterIP} ${protocol.toLowerCase()} dport ${port}`;
    return [`${match} dnat ip to numgen inc mod ${targets.length} map { ${choices} }`];
  });
}

function ruleset(api: Api, unreachable: readonly NodeIdentity[]): string {
  const ranges = unreachable.map(({ network }) => `${network}.0.0/16`);
  const translate = api.services.list().flatMap((service) => translations(api, service));
  const refuse = `ip daddr ${SERVICE_RANGE} meta l4proto tcp reject with tcp reset`;
  const cuts = ranges.flatMap((range) => [
    `ip saddr ${range} ip daddr != ${range} drop`,
    `ip daddr ${range} ip saddr != ${range} drop`,
  ]);
  // Without this, a pod that reaches itself through a Service would answer itself directly.
  const hairpins = api.pods
    .list()
    .flatMap(({ status }) => (status?.podIP ? [`ip saddr ${status.podIP} ip daddr ${status.podIP} masquerade`] : []));
  const chain = (type: string, hook: string, priority: number, rules: string[]): string =>
    `chain ${type}_${hook} {\ntype ${type} hook ${hook} priority ${priority}\n${rules.join('\n')}\n}`;
  return [
    'flush ruleset',
    'table ip cluster {',
    chain('nat', 'prerouting', -100, translate),
    chain('nat', 'output', -100, translate),
    chain('nat', 'postrouting', 100, hairpins),
    chain('filter', 'forward', 0, [...cuts, refuse]),
    chain('filter', 'output', 0, [refuse]),
    chain(
      'filter',
      'input',
      0,
      ranges.map((range) => `ip saddr ${range} tcp dport ${API_PORT} drop`),
    ),
    '}\n',
  ].join('\n');
}

let applied = '';

export function syncServices(api: Api, unreachable: readonly NodeIdentity[]): void {
  const wanted = ruleset(api, unreachable);
  if (wanted !== applied) system(['nft', '--file', '-'], wanted);
  applied = wanted;
}
