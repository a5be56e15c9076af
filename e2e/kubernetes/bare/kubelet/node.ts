import type { V1Lease, V1Pod } from '@kubernetes/client-node';
import { V1MicroTime } from '@kubernetes/client-node';
import { GATEWAY, KUBELET_PORT, type NodeIdentity } from '../addresses.ts';
import { type Api, STRATEGIC_MERGE } from '../api.ts';
import type { Image } from '../image.ts';
import { PodWorker } from './pod.ts';

export interface Machine {
  readonly api: Api;
  readonly image: Image;
  readonly node: NodeIdentity;
  readonly directory: string;
  /** Asks for a sync soon. */
  readonly onChange: () => void;
}

/**
 * What a test has done to a node, by the annotation below. `off` kills its processes, and `cut` leaves them running
 * out of reach. Either way the node says nothing to the API server, and hears nothing, until the annotation goes.
 */
export type Fault = 'off' | 'cut';
const FAULT_ANNOTATION = 'test.tranche.dev/fault';
const HEARTBEAT_MS = 10_000;

export class Kubelet {
  private readonly workers = new Map<string, PodWorker>();
  private pods: readonly V1Pod[] = [];
  private heartbeatAt = 0;

  constructor(private readonly machine: Machine) {}

  get fault(): Fault | undefined {
    const fault = this.machine.api.nodes.get(this.machine.node.name)?.metadata?.annotations?.[FAULT_ANNOTATION];
    return fault === 'off' || fault === 'cut' ? fault : undefined;
  }

  async register(): Promise<void> {
    const { api, node } = this.machine;
    const labels = {
      'kubernetes.io/hostname': node.name,
      'kubernetes.io/os': 'linux',
      'topology.kubernetes.io/zone': node.zone,
    };
    // Nothing enforces requests and limits, so a node claims room for any group that a test applies.
    const capacity = { cpu: '64', memory: '512Gi', 'ephemeral-storage': '1Ti', pods: '110' };
    const status = {
      capacity,
      addresses: [{ type: 'InternalIP', address: GATEWAY }],
      daemonEndpoints: { kubeletEndpoint: { Port: KUBELET_PORT } },
    };
    await api.core.createNode({ body: { metadata: { name: node.name, labels }, status } });
    await api.objects.create(this.lease());
  }

  sync(): void {
    const { api, node } = this.machine;
    const { fault } = this;
    if (!fault) {
      this.pods = api.pods.list().filter((pod) => pod.spec?.nodeName === node.name);
      if (Date.now() - this.heartbeatAt > HEARTBEAT_MS) this.heartbeat().catch(console.error);
    }
    for (const pod of this.pods) {
      const uid = pod.metadata?.uid ?? '';
      if (!this.workers.has(uid)) this.workers.set(uid, new PodWorker(this.machine, pod));
    }
    for (const [uid, worker] of this.workers) {
      const pod = this.pods.find(({ metadata }) => metadata?.uid === uid);
      worker.sync(pod, fault);
      if (!pod && worker.isCleanedUp) this.workers.delete(uid);
    }
  }

  workerOf(namespace: string, name: string): PodWorker | undefined {
    return this.workers.get(this.machine.api.pods.get(name, namespace)?.metadata?.uid ?? '');
  }

  private lease(): V1Lease {
    const { name } = this.machine.node;
    return {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name, namespace: 'kube-node-lease' },
      spec: { holderIdentity: name, leaseDurationSeconds: 40, renewTime: new V1MicroTime() },
    };
  }

  private async heartbeat(): Promise<void> {
    const { api, node } = this.machine;
    const now = new Date();
    this.heartbeatAt = now.getTime();
    await api.objects.patch(this.lease());
    const conditions = api.nodes.get(node.name)?.status?.conditions;
    if (conditions?.some(({ type, status }) => type === 'Ready' && status === 'True')) return;
    const ready = {
      type: 'Ready',
      status: 'True',
      reason: 'KubeletReady',
      message: '',
      lastHeartbeatTime: now,
      lastTransitionTime: now,
    };
    await api.core.patchNodeStatus({ name: node.name, body: { status: { conditions: [ready] } } }, STRATEGIC_MERGE);
  }
}
