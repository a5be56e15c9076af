const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;

/** Returns how many milliseconds to wait before running again, or nothing to wait for a change. */
export type Work = (key: string) => Promise<number | undefined>;

interface Entry {
  running: boolean;
  changed: boolean;
  failures: number;
  timer?: NodeJS.Timeout;
}

/** Runs work for each key once at a time. Keys share no workers, so a slow one holds up no other. */
export class KeyedQueue {
  readonly #work: Work;
  readonly #onFailure: (key: string, error: unknown) => void;
  readonly #entries = new Map<string, Entry>();
  readonly #running = new Set<Promise<void>>();
  #stopped = false;

  constructor(work: Work, onFailure: (key: string, error: unknown) => void) {
    this.#work = work;
    this.#onFailure = onFailure;
  }

  add(key: string): void {
    const entry = this.#entries.get(key) ?? { running: false, changed: false, failures: 0 };
    this.#entries.set(key, entry);
    if (entry.changed) return;
    entry.changed = true;
    if (!entry.running) this.#schedule(key, entry, 0);
  }

  /** Resolves once no work is running. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const entry of this.#entries.values()) clearTimeout(entry.timer);
    await Promise.all(this.#running);
  }

  #schedule(key: string, entry: Entry, delayMs: number): void {
    clearTimeout(entry.timer);
    if (this.#stopped) return;
    entry.timer = setTimeout(() => {
      const run = this.#run(key, entry).finally(() => this.#running.delete(run));
      this.#running.add(run);
    }, delayMs);
  }

  async #run(key: string, entry: Entry): Promise<void> {
    entry.running = true;
    entry.changed = false;
    let delayMs: number | undefined;
    try {
      delayMs = await this.#work(key);
      entry.failures = 0;
    } catch (error) {
      delayMs = Math.min(FIRST_RETRY_MS * 2 ** entry.failures++, LONGEST_RETRY_MS);
      this.#onFailure(key, error);
    }
    entry.running = false;
    // Work that fails after causing a change would otherwise spin.
    if (entry.changed) this.#schedule(key, entry, entry.failures > 0 ? FIRST_RETRY_MS : 0);
    else if (delayMs !== undefined) this.#schedule(key, entry, delayMs);
    else this.#entries.delete(key);
  }
}
