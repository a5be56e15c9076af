import type { Logger } from 'pino';
import { type DataPath, type DataPathOptions, startDataPath } from './data-path.ts';

const RETRY_MS = 500;

/** Keeps the data path in step with PostgreSQL: sized for its connections, and serving only while it is the primary. */
export class Service {
  readonly #log: Logger;
  #options: DataPathOptions;
  #path: DataPath;
  #attempt: { readonly epoch: number; done: boolean } | undefined;
  /** The last call of `serve` has yet to return, or failed a moment ago. */
  #busy = false;
  #error: string | null = null;

  static async start(options: DataPathOptions): Promise<Service> {
    return new Service(options, await startDataPath(options));
  }

  private constructor(options: DataPathOptions, path: DataPath) {
    this.#options = options;
    this.#path = path;
    this.#log = options.log;
  }

  get serving(): boolean {
    return this.#attempt?.done ?? false;
  }

  get error(): string | null {
    return this.#error;
  }

  /** Call it while PostgreSQL is down, which is the only time that its limit changes. */
  async resize(maxConnections: number): Promise<void> {
    if (maxConnections === this.#options.maxConnections) return;
    await this.#path.close();
    const options = { ...this.#options, maxConnections };
    this.#path = await startDataPath(options);
    this.#options = options;
  }

  /** Returns at once: starting to serve may wait for a standby, and the supervisor must go on watching those. */
  serve(epoch: number): void {
    if (this.#busy || this.#attempt?.epoch === epoch) return;
    const attempt = { epoch, done: false };
    const path = this.#path;
    this.#attempt = attempt;
    this.#busy = true;
    path.serve(epoch).then(
      () => {
        this.#busy = false;
        this.#error = null;
        attempt.done = true;
        if (this.#attempt !== attempt) path.suspend();
      },
      (error: Error) => {
        this.#log.error({ err: error }, 'could not start serving');
        this.suspend();
        this.#error = error.message;
        setTimeout(() => {
          this.#busy = false;
        }, RETRY_MS).unref();
      },
    );
  }

  suspend(): void {
    if (this.#attempt) this.#path.suspend();
    this.#attempt = undefined;
    this.#error = null;
  }

  async close(): Promise<void> {
    this.suspend();
    await this.#path.close();
  }
}
