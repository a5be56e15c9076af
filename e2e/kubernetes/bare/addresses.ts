// These exist only inside the cluster's own network namespace, so every cluster can use the same ones.
export const GATEWAY = '10.100.0.1';
export const API_PORT = 6443;
export const KUBELET_PORT = 10250;
export const SERVICE_RANGE = '10.96.0.0/16';
export const CLUSTER_DOMAIN = 'cluster.local';

export interface NodeIdentity {
  readonly name: string;
  readonly zone: string;
  /** The first two octets of its pods' addresses. */
  readonly network: string;
}

export const NODES: readonly NodeIdentity[] = ['a', 'b', 'c'].map((letter, index) => ({
  name: `node-${letter}`,
  zone: `zone-${letter}`,
  network: `10.${101 + index}`,
}));
