import type { Time } from './time.ts';

/**
 * Microseconds that run at the monotonic clock's rate and jump forward to any later time seen. It starts at zero and
 * takes the group's time from its peers, so the wall clock, right or wrong, plays no part.
 */
export class HybridClock {
  readonly #time: Time;
  #offset: number;

  constructor(time: Time) {
    this.#time = time;
    this.#offset = -Math.floor(time.now());
  }

  now(): number {
    return Math.floor(this.#time.now()) + this.#offset;
  }

  observe(reading: number): void {
    const lag = reading - this.now();
    if (lag > 0) this.#offset += lag;
  }

  /** A value above all that this clock has returned or seen. */
  tick(): number {
    this.#offset++;
    return this.now();
  }
}
