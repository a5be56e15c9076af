import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { nameOf, STRATEGIC_MERGE, unlessOvertaken } from '../api.ts';
import { resolvConf } from '../dns.ts';
import { addPodNetwork, type PodNetwork, removePodNetwork } from '../network.ts';
import { Container } from './container.ts';
import type { Fault, Machine } from './node.ts';
import { hostnameOf, type Sandbox } from './sandbox.ts';
import { podStatus } from './status.ts';
import { Volumes } from './volumes.ts';

/** What the kubelet allows a pod that was deleted by force. */
const LEAST_GRACE_SECONDS = 2;

/** Brings one pod's processes, files and status in line with its spec, a step at each sync. */
export class PodWorker {
  isCleanedUp = false;
  private readonly directory: string;
  private readonly volumes: Volumes;
  private readonly initContainers: Container[];
  private readonly containers: Container[];
  private network: PodNetwork | undefined;
  private isSyncing = false;
  private reported = '';

  constructor(
    private readonly machine: Machine,
    private pod: V1Pod,
  ) {
    this.directory = join(machine.directory, pod.metadata?.uid ?? '');
    mkdirSync(this.directory, { recursive: true });
    this.volumes = new Volumes(machine.api, join(this.directory, 'volumes'));
    const policy = pod.spec?.restartPolicy ?? 'Always';
    const containers = (specs: V1Container[] = [], restartPolicy: string): Container[] =>
      specs.map((spec) => new Container(machine, spec, restartPolicy, join(this.directory, 'containers', spec.name)));
    this.initContainers = containers(pod.spec?.initContainers, policy === 'Never' ? 'Never' : 'OnFailure');
    this.containers = containers(pod.spec?.containers, policy);
  }

  container(name: string): Container | undefined {
    return this.all.find(({ spec }) => spec.name === name);
  }

  /** `pod` is undefined once the API server no longer has it. */
  sync(pod: V1Pod | undefined, fault: Fault | undefined): void {
    if (this.isSyncing) return;
    this.isSyncing = true;
    this.step(pod, fault)
      .catch((error) => console.error(`pod ${nameOf(this.pod).name}:`, error))
      .finally(() => {
        this.isSyncing = false;
      });
  }

  private get all(): Container[] {
    return [...this.initContainers, ...this.containers];
  }

  private async step(pod: V1Pod | undefined, fault: Fault | undefined): Promise<void> {
    this.pod = pod ?? this.pod;
    const isEnding = !pod || pod.metadata?.deletionTimestamp !== undefined;
    const grace = Math.max(pod?.metadata?.deletionGracePeriodSeconds ?? 0, LEAST_GRACE_SECONDS);
    if (fault === 'off') for (const container of this.all) container.kill();
    else if (isEnding) for (const container of this.all) container.stop(grace);
    else await this.run(fault);

    const hasEnded = isEnding && !this.all.some(({ isRunning }) => isRunning);
    if (hasEnded) this.cleanUp();
    if (!pod || fault) return;
    await this.report(hasEnded);
    if (hasEnded) {
      const body = { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata?.uid } };
      await unlessOvertaken(this.machine.api.core.deleteNamespacedPod({ ...nameOf(pod), body }));
    }
  }

  private async run(fault: Fault | undefined): Promise<void> {
    const { pod, directory } = this;
    const problem = fault ? undefined : await this.volumes.sync(pod);
    if (!this.network && (problem || fault)) {
      for (const container of this.all) container.waiting = { reason: 'ContainerCreating', message: problem };
      return;
    }
    this.network ??= this.connect();
    const sandbox: Sandbox = { pod, directory, network: this.network, volumes: this.volumes };
    const initializing = this.initContainers.find(({ isFinished, exitCode }) => !isFinished || exitCode !== 0);
    for (const container of initializing ? [initializing] : this.containers) container.sync(sandbox);
  }

  private connect(): PodNetwork {
    const network = addPodNetwork(this.machine.node.network, join(this.directory, 'network'));
    writeFileSync(join(this.directory, 'hosts'), `127.0.0.1 localhost\n${network.address} ${hostnameOf(this.pod)}\n`);
    writeFileSync(join(this.directory, 'resolv.conf'), resolvConf(nameOf(this.pod).namespace));
    return network;
  }

  private cleanUp(): void {
    if (this.isCleanedUp) return;
    this.isCleanedUp = true;
    if (this.network) removePodNetwork(this.network);
    rmSync(this.directory, { recursive: true });
  }

  private async report(hasEnded: boolean): Promise<void> {
    const { pod, initContainers, containers } = this;
    const status = podStatus({ pod, initContainers, containers, address: this.network?.address, hasEnded });
    // The node controller marks the pods of a silent node as not ready, and the kubelet takes that back.
    const recorded = pod.status?.conditions?.find(({ type }) => type === 'Ready')?.status;
    const report = JSON.stringify([status, recorded], (key, value) =>
      key === 'lastTransitionTime' ? undefined : value,
    );
    if (report === this.reported) return;
    const body = { metadata: { uid: pod.metadata?.uid }, status };
    try {
      await unlessOvertaken(this.machine.api.core.patchNamespacedPodStatus({ ...nameOf(pod), body }, STRATEGIC_MERGE));
    } catch (error) {
      // A successor of the same name refuses this pod's uid.
      if (!String(error).includes('metadata.uid')) throw error;
    }
    this.reported = report;
    this.machine.onChange();
  }
}
