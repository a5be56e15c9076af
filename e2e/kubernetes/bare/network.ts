// Every pod has a link of its own to the cluster's namespace, which routes between them.
import { rmSync, writeFileSync } from 'node:fs';
import { GATEWAY, SERVICE_RANGE } from './addresses.ts';
import { system } from './programs.ts';

export interface PodNetwork {
  readonly address: string;
  /** The file that holds the namespace, for `nsenter --net`. */
  readonly namespace: string;
  readonly link: string;
}

const ADDRESSES_PER_OCTET = 250;
let podsSoFar = 0;

export function startNetwork(): void {
  writeFileSync('/proc/sys/net/ipv4/ip_forward', '1');
  system(
    ['ip', '-batch', '-'],
    `link set lo up\naddress add ${GATEWAY}/32 dev lo\nroute add ${SERVICE_RANGE} dev lo src ${GATEWAY}\n`,
  );
}

/** No address is used twice, so nothing can count on a pod keeping its own. */
export function addPodNetwork(nodeNetwork: string, namespace: string): PodNetwork {
  const number = podsSoFar++;
  const address = `${nodeNetwork}.${Math.floor(number / ADDRESSES_PER_OCTET)}.${(number % ADDRESSES_PER_OCTET) + 2}`;
  const link = `pod${number}`;
  writeFileSync(namespace, '');
  system(['unshare', `--net=${namespace}`, 'true']);
  system(['ip', 'link', 'add', 'name', link, 'type', 'veth', 'peer', 'name', 'eth0', 'netns', namespace]);
  system(
    ['ip', '-batch', '-'],
    `address add ${GATEWAY}/32 dev ${link}\nlink set ${link} up\nroute add ${address} dev ${link}\n`,
  );
  system(
    ['nsenter', `--net=${namespace}`, 'ip', '-batch', '-'],
    `link set lo up\naddress add ${address}/32 dev eth0\nlink set eth0 up\nroute add default via ${GATEWAY} dev eth0 onlink\n`,
  );
  return { address, namespace, link };
}

export function removePodNetwork({ link, namespace }: PodNetwork): void {
  system(['ip', 'link', 'delete', link]);
  system(['umount', '--lazy', namespace]);
  rmSync(namespace);
}
