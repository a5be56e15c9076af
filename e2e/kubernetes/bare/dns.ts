import { createSocket } from 'node:dgram';
import dnsPacket from 'dns-packet';
import { CLUSTER_DOMAIN, GATEWAY } from './addresses.ts';
import type { Api } from './api.ts';
import { readyEndpoints, slicesOf } from './services.ts';

const NO_SUCH_NAME = 3;

export function resolvConf(namespace: string): string {
  return `nameserver ${GATEWAY}\nsearch ${namespace}.svc.${CLUSTER_DOMAIN} svc.${CLUSTER_DOMAIN} ${CLUSTER_DOMAIN}\noptions ndots:5\n`;
}

/** Resolves `[HOST.]SERVICE.NAMESPACE.svc.cluster.local`. */
function resolve(api: Api, name: string): string[] {
  const suffix = `.svc.${CLUSTER_DOMAIN}`;
  if (!name.endsWith(suffix)) return [];
  const [namespace, serviceName = '', ...host] = name.slice(0, -suffix.length).split('.').reverse();
  const service = api.services.get(serviceName, namespace);
  if (!service?.spec?.clusterIP) return [];
  if (host.length === 0 && service.spec.clusterIP !== 'None') return [service.spec.clusterIP];
  return slicesOf(api, service)
    .flatMap(readyEndpoints)
    .filter(({ hostname }) => host.length === 0 || hostname === host.join('.'))
    .flatMap(({ addresses }) => addresses);
}

export function serveDns(api: Api): void {
  const socket = createSocket('udp4', (message, peer) => {
    const { id, questions = [] } = dnsPacket.decode(message);
    const { name = '', type } = questions[0] ?? {};
    const addresses = resolve(api, name.toLowerCase());
    const reply = dnsPacket.encode({
      type: 'response',
      id,
      flags: dnsPacket.AUTHORITATIVE_ANSWER | dnsPacket.RECURSION_AVAILABLE | (addresses.length > 0 ? 0 : NO_SUCH_NAME),
      questions,
      answers: type === 'A' ? addresses.map((data) => ({ type, name, ttl: 0, data })) : [],
    });
    // The pod that asked may be gone by now.
    socket.send(reply, peer.port, peer.address, () => {});
  });
  socket.bind(53, GATEWAY);
}
