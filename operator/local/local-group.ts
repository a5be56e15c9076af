import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { ShardGroupStatus } from '../../crds/shard-group.ts';
import { isReady, reconcile } from '../reconcile.ts';
import { describeLocalGroup, routerUrl } from './describe.ts';
import type { GroupDirectory, StoredGroup } from './directory.ts';
import type { LocalRuntime } from './local-runtime.ts';
import { judgeStartup } from './startup.ts';

const STARTING_INTERVAL_MS = 100;
const QUIET_START_MS = 10_000;

/** The command's side of a local group. */
export interface Terminal {
  /** The script of the `tranche` command. */
  readonly program: string;
  readonly stop: AbortSignal;
  ready(url: string): void;
  say(message: string): void;
}

/** The operator's loop for a local group, and what it tells the user. */
export class LocalGroup {
  readonly #stored: StoredGroup;
  readonly #directory: GroupDirectory;
  readonly #runtime: LocalRuntime;
  readonly #terminal: Terminal;
  readonly #log: Logger;
  #status: ShardGroupStatus = { conditions: [] };
  #lastSaid = '';

  constructor(stored: StoredGroup, directory: GroupDirectory, runtime: LocalRuntime, terminal: Terminal, log: Logger) {
    this.#stored = stored;
    this.#directory = directory;
    this.#runtime = runtime;
    this.#terminal = terminal;
    this.#log = log;
  }

  async run(): Promise<void> {
    await this.#start();
    while (!this.#terminal.stop.aborted) {
      this.#checkDirectory();
      // A fault of the operator's own, such as a full disk, is no reason to take a serving group down.
      const pauseMs = await this.#pass().catch((error: Error) => {
        this.#sayOnce(`the operator cannot work: ${error.message}`);
        return undefined;
      });
      if (pauseMs !== undefined) this.#sayOnce(this.#health());
      await this.#pause(pauseMs ?? 1000);
    }
  }

  answer(visitor: Socket): void {
    describeLocalGroup(this.#stored.manifest.metadata.name, this.#stored.port, this.#status, this.#runtime).then(
      (status) => visitor.end(JSON.stringify(status)),
      () => visitor.end(),
    );
  }

  async #start(): Promise<void> {
    const began = performance.now();
    let restarted = false;
    while (!this.#terminal.stop.aborted) {
      this.#checkDirectory();
      await this.#pass();
      const elapsedMs = performance.now() - began;
      const startup = judgeStartup(this.#status, elapsedMs);
      if (startup.kind === 'restart' && !restarted) {
        restarted = true;
        await this.#runtime.stopMembers();
        continue;
      }
      if (startup.kind === 'ready' || startup.kind === 'restart') return this.#handOver();
      if (startup.kind === 'failed') throw new Error(startup.message);
      const processes = [...this.#runtime.routers, ...(this.#status.members ? [] : this.#runtime.members.values())];
      const trouble = processes.find((each) => each.process?.trouble)?.process?.trouble;
      if (trouble) throw new Error(trouble);
      if (elapsedMs > QUIET_START_MS) this.#sayOnce(`still starting: ${startup.message}`);
      await this.#pause(STARTING_INTERVAL_MS);
    }
  }

  #handOver(): void {
    // Only now, so that a manifest that fails does not replace one that worked.
    this.#directory.saveGroup(this.#stored);
    this.#terminal.ready(routerUrl(this.#stored.port, this.#directory.loadCredentials().password ?? ''));
    this.#sayOnce(this.#health());
  }

  async #pass(): Promise<number> {
    const group = { spec: this.#stored.manifest.spec, generation: 1, status: this.#status };
    const { status, againInMs } = await reconcile(group, this.#runtime, this.#log);
    this.#status = status;
    return againInMs;
  }

  /** A pass over a directory that has been removed would make a new group in its place. */
  #checkDirectory(): void {
    if (!this.#directory.holdsGroup) throw new Error(`the group's files in ${this.#directory.path} have been removed`);
  }

  #health(): string {
    if (isReady(this.#status)) return 'ready; Ctrl-C stops the group';
    return `not ready: ${this.#status.conditions.find(({ type }) => type === 'Ready')?.message}`;
  }

  #sayOnce(message: string): void {
    if (message !== this.#lastSaid) this.#terminal.say(message);
    this.#lastSaid = message;
  }

  #pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.#terminal.stop }).catch(() => {});
  }
}
