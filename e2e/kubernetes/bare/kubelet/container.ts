import { mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import type {
  V1Container,
  V1ContainerState,
  V1ContainerStateTerminated,
  V1ContainerStateWaiting,
  V1ContainerStatus,
  V1Probe,
} from '@kubernetes/client-node';
import type { Machine } from './node.ts';
import { perform, verdicts } from './probes.ts';
import { type ContainerProcess, type Sandbox, startProcess } from './sandbox.ts';

interface Run {
  readonly process: ContainerProcess;
  readonly startedAt: Date;
  hasStarted: boolean;
  isReady: boolean;
  isStopping: boolean;
}

/** The kubelet's: the first restart is at once, and the later ones wait 10 s, 20 s and so on up to five minutes. */
function backOffMs(restarts: number): number {
  return restarts === 0 ? 0 : Math.min(10_000 * 2 ** (restarts - 1), 300_000);
}

function needsRestart(running: V1Container, wanted: V1Container): boolean {
  const amount = ({ resources }: V1Container, name: string): string =>
    `${resources?.requests?.[name]}/${resources?.limits?.[name]}`;
  const resizeRestarts = wanted.resizePolicy?.some(
    ({ resourceName, restartPolicy }) =>
      restartPolicy === 'RestartContainer' && amount(running, resourceName) !== amount(wanted, resourceName),
  );
  return running.image !== wanted.image || resizeRestarts === true;
}

/** One container of a pod, through all its restarts. */
export class Container {
  /** Why it cannot start, when that is known. */
  waiting: V1ContainerStateWaiting | undefined = { reason: 'ContainerCreating' };
  private run: Run | undefined;
  private readonly ends: V1ContainerStateTerminated[] = [];
  private restartAt = 0;

  constructor(
    private readonly machine: Machine,
    public spec: V1Container,
    private readonly restartPolicy: string,
    private readonly directory: string,
  ) {
    mkdirSync(directory, { recursive: true });
  }

  get isRunning(): boolean {
    return this.run !== undefined;
  }

  get isReady(): boolean {
    return this.run?.isReady ?? false;
  }

  get exitCode(): number | undefined {
    return this.ends.at(-1)?.exitCode;
  }

  get isFinished(): boolean {
    if (this.isRunning || this.exitCode === undefined) return false;
    return this.restartPolicy === 'Never' || (this.restartPolicy === 'OnFailure' && this.exitCode === 0);
  }

  logFile(previous = false): string {
    return join(this.directory, previous ? 'previous.log' : 'current.log');
  }

  sync(sandbox: Sandbox): void {
    const { containers = [], initContainers = [], terminationGracePeriodSeconds = 30 } = sandbox.pod.spec ?? {};
    const wanted = [...initContainers, ...containers].find(({ name }) => name === this.spec.name) ?? this.spec;
    if (needsRestart(this.spec, wanted)) this.stop(terminationGracePeriodSeconds);
    this.spec = wanted;
    if (this.isRunning || this.isFinished) return;
    if (Date.now() < this.restartAt) this.waiting = { reason: 'CrashLoopBackOff' };
    else if (this.machine.image.isNamed(wanted.image)) this.start(sandbox, terminationGracePeriodSeconds);
    else this.waiting = { reason: 'ImagePullBackOff', message: `Back-off pulling image "${wanted.image}"` };
  }

  stop(graceSeconds: number): void {
    const { run } = this;
    if (!run || run.isStopping) return;
    run.isStopping = true;
    setTimeout(() => run.process.signal('SIGKILL'), graceSeconds * 1000);
    const preStop = this.spec.lifecycle?.preStop;
    const hook = preStop ? perform(preStop, run.process, graceSeconds) : Promise.resolve();
    void hook.then(() => run.process.signal('SIGTERM'));
  }

  kill(): void {
    this.run?.process.signal('SIGKILL');
  }

  status(): V1ContainerStatus {
    const { run, ends, waiting, spec } = this;
    const isTerminated = !run && !waiting;
    // A merge keeps no part of the old status, because the list of containers is replaced whole.
    const state: V1ContainerState = run
      ? { running: { startedAt: run.startedAt } }
      : waiting
        ? { waiting }
        : { terminated: ends.at(-1) };
    return {
      name: spec.name,
      image: spec.image ?? '',
      imageID: '',
      ready: this.isReady,
      started: run?.hasStarted ?? false,
      restartCount: Math.max(ends.length - (run ? 0 : 1), 0),
      state,
      lastState: { terminated: ends.at(isTerminated ? -2 : -1) },
      resources: spec.resources,
      allocatedResources: spec.resources?.requests,
    };
  }

  private start(sandbox: Sandbox, graceSeconds: number): void {
    let process: ContainerProcess;
    try {
      process = startProcess(this.machine, sandbox, this.spec, this.directory, () => {
        if (this.ends.length > 0) renameSync(this.logFile(), this.logFile(true));
        return this.logFile();
      });
    } catch (error) {
      this.waiting = { reason: 'CreateContainerConfigError', message: (error as Error).message };
      return;
    }
    const run: Run = { process, startedAt: new Date(), hasStarted: false, isReady: false, isStopping: false };
    this.run = run;
    this.waiting = undefined;
    void this.probe(run, graceSeconds);
    void process.exitCode.then((exitCode) => {
      const reason = exitCode === 0 ? 'Completed' : 'Error';
      this.restartAt = Date.now() + backOffMs(this.ends.length);
      const containerID = `bare://${this.spec.name}-${this.ends.length}`;
      this.ends.push({ exitCode, reason, containerID, startedAt: run.startedAt, finishedAt: new Date() });
      this.run = undefined;
      this.machine.onChange();
    });
  }

  private async probe(run: Run, graceSeconds: number): Promise<void> {
    const { startupProbe, livenessProbe, readinessProbe } = this.spec;
    const follow = async (probe: V1Probe, onVerdict: (passes: boolean) => void): Promise<void> => {
      for await (const passes of verdicts(probe, run.process)) {
        onVerdict(passes);
        this.machine.onChange();
      }
    };
    if (startupProbe && !(await verdicts(startupProbe, run.process).next()).value) {
      if (this.run === run) this.stop(graceSeconds);
      return;
    }
    run.hasStarted = true;
    run.isReady = !readinessProbe;
    this.machine.onChange();
    if (livenessProbe) void follow(livenessProbe, (passes) => passes || this.stop(graceSeconds));
    if (readinessProbe) {
      await follow(readinessProbe, (passes) => {
        run.isReady = passes;
      });
    }
  }
}
