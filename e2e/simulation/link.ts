import type { Environment, Process } from './process.ts';

export class LinkLost extends Error {}

export interface LinkEnd {
  readonly process: Process;
  reading(): number;
  heard(reading: number): void;
  closed(): void;
}

/** An ordered connection whose every message carries the sender's clock. Each end notices its loss in its own time. */
export class Link {
  open = true;
  readonly #environment: Environment;
  readonly #caller: LinkEnd;
  readonly #callee: LinkEnd;
  readonly #lastArrival = new Map<LinkEnd, number>();
  readonly #pending = new Set<(error: unknown) => void>();
  readonly #noticed = new Set<LinkEnd>();

  constructor(environment: Environment, caller: LinkEnd, callee: LinkEnd) {
    this.#environment = environment;
    this.#caller = caller;
    this.#callee = callee;
  }

  /** Runs `work` in the process at the far end. */
  call<T>(work: () => Promise<T>): Promise<T> {
    if (this.#noticed.has(this.#caller)) return Promise.reject(new LinkLost());
    return new Promise((resolve, reject) => {
      this.#pending.add(reject);
      const answer = (settle: () => void): void =>
        this.#send(this.#callee, this.#caller, () => this.#pending.delete(reject) && settle());
      this.#send(this.#caller, this.#callee, () => {
        work().then(
          (value) => answer(() => resolve(value)),
          (error) => answer(() => reject(error)),
        );
      });
    });
  }

  cut(): void {
    if (!this.open) return;
    this.open = false;
    for (const end of [this.#caller, this.#callee]) {
      end.process.after(this.#environment.delay(), () => {
        this.#noticed.add(end);
        if (end === this.#caller) for (const reject of this.#pending) reject(new LinkLost());
        end.closed();
      });
    }
  }

  #send(from: LinkEnd, to: LinkEnd, deliver: () => void): void {
    if (!this.open) return;
    const { time, delay } = this.#environment;
    const reading = from.reading();
    const arrival = Math.max(this.#lastArrival.get(to) ?? 0, time.now() + delay());
    this.#lastArrival.set(to, arrival);
    to.process.at(arrival, () => {
      if (this.#noticed.has(to)) return;
      to.heard(reading);
      deliver();
    });
  }
}
