import { closeSync, openSync, readFileSync, renameSync, statSync } from 'node:fs';
import { describeExit, spawnTethered, type TetheredProcess } from '../../common/tethered-process.ts';

const LONGEST_PAUSE_MS = 2000;
/** A process that lives this long has started well. */
const SETTLED_MS = 5000;
const FAILURES_TO_REPORT = 3;
const LOG_BYTES_KEPT = 16 * 2 ** 20;

export interface ProcessSpec {
  readonly name: string;
  /** Arguments for Node. */
  readonly args: readonly string[];
  readonly logFile: string;
  readonly onExit: (message: string) => void;
}

/** A router or an agent, started again whenever it ends, as a kubelet would. */
export class KeptProcess {
  readonly #spec: ProcessSpec;
  #current: TetheredProcess | undefined;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;
  #failures = 0;
  #lastWords = '';

  constructor(spec: ProcessSpec) {
    this.#spec = spec;
    this.#start();
  }

  get pid(): number | null {
    return this.#current?.child.pid ?? null;
  }

  /** Why it keeps failing, if it does. */
  get trouble(): string | undefined {
    return this.#failures >= FAILURES_TO_REPORT ? `${this.#lastWords} (see ${this.#spec.logFile})` : undefined;
  }

  async stop(graceMs: number): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    await this.#current?.stop('SIGTERM', graceMs);
  }

  #start(): void {
    const { name, args, logFile, onExit } = this.#spec;
    if ((statSync(logFile, { throwIfNoEntry: false })?.size ?? 0) > LOG_BYTES_KEPT)
      renameSync(logFile, `${logFile}.old`);
    const log = openSync(logFile, 'a', 0o600);
    // The user's own PGHOST, PGOPTIONS and the like are meant for their clients.
    const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !key.startsWith('PG')));
    this.#current = spawnTethered(process.execPath, args, { cwd: '/', env, stdio: ['ignore', log, log] }, 'TERM');
    closeSync(log);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#failures = 0;
    }, SETTLED_MS);
    void this.#current.exited.then((exit) => {
      this.#current = undefined;
      clearTimeout(this.#timer);
      if (this.#stopped) return;
      onExit(`${name} ${describeExit(exit)}, and is started again`);
      this.#lastWords = (exit.code === 1 && lastError(logFile)) || describeExit(exit);
      this.#restartLater();
    });
  }

  #restartLater(): void {
    const restart = (): void => {
      try {
        this.#start();
      } catch (error) {
        this.#lastWords = (error as Error).message;
        this.#restartLater();
      }
    };
    this.#timer = setTimeout(restart, Math.min(100 * 2 ** this.#failures++, LONGEST_PAUSE_MS));
  }
}

function lastError(logFile: string): string | undefined {
  try {
    return /(?:^|\n)tranche: (.*)\n$/.exec(readFileSync(logFile).subarray(-2048).toString())?.[1];
  } catch {
    return undefined;
  }
}
