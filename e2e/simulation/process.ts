import type { VirtualTime } from '../../common/clock/testing/virtual-time.ts';
import type { Time } from '../../common/clock/time.ts';
import type { Random } from './random.ts';

export interface Environment {
  readonly time: VirtualTime;
  readonly random: Random;
  /** How long the next message or step of PostgreSQL takes. */
  delay(): number;
}

/** A process with a monotonic clock of its own origin and rate. It can be frozen, and killed. */
export class Process implements Time {
  alive = true;
  frozenUntil = 0;
  readonly #time: VirtualTime;
  readonly #origin: number;
  readonly #rate: number;

  constructor({ time, random }: Environment) {
    this.#time = time;
    this.#origin = random.between(0, 1e9);
    this.#rate = 1 + random.between(-450, 450) / 1e6;
  }

  now(): number {
    return this.#origin + this.#time.now() * this.#rate;
  }

  after(delay: number, action: () => void): () => void {
    return this.at(this.#time.now() + Math.ceil(delay / this.#rate), action);
  }

  at(when: number, action: () => void): () => void {
    return this.#time.at(when, () => {
      if (!this.alive) return undefined;
      if (this.#time.now() < this.frozenUntil) return this.frozenUntil;
      action();
      return undefined;
    });
  }

  /** Settles as `work` does, once this process can run. */
  receive<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      work.then(
        (value) => this.after(0, () => resolve(value)),
        (error) => this.after(0, () => reject(error)),
      );
    });
  }
}
