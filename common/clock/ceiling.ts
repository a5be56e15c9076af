import type { HybridClock } from './hybrid-clock.ts';
import { SECOND } from './time.ts';

/** How far past a reading a router may assume that the agent's clock has run. */
export const HORIZON = SECOND;

const HEADROOM = 60 * SECOND;

/**
 * Keeps a shard's clock from going back over a restart or a promotion. The agent reports no reading above the stored
 * ceiling, and its successor starts a horizon above it, so past every bound that a router can hold.
 */
export class Ceiling {
  readonly #clock: HybridClock;
  readonly #store: (ceiling: number) => Promise<void>;
  #stored: number;
  #raising: Promise<void> | undefined;

  /** `store` resolves once every possible successor would find the value. */
  constructor(clock: HybridClock, stored: number, store: (ceiling: number) => Promise<void>) {
    this.#clock = clock;
    this.#stored = stored;
    this.#store = store;
    clock.observe(stored + HORIZON);
  }

  reading(): number {
    return Math.min(this.#clock.now(), this.#stored);
  }

  /** Resolves once the reading has reached `time`. */
  async reach(time: number): Promise<void> {
    this.#clock.observe(time);
    while (this.#stored < time) await this.#raise();
  }

  /** Called on cross-shard work only, so that an idle shard writes nothing. */
  keepAhead(): void {
    if (this.#raising || this.#clock.now() < this.#stored - HEADROOM / 2) return;
    // Whoever needs the higher ceiling meets the failure in `reach`.
    this.#raise().catch(() => {});
  }

  #raise(): Promise<void> {
    const ceiling = this.#clock.now() + HEADROOM;
    this.#raising ??= this.#store(ceiling)
      .then(() => {
        this.#stored = ceiling;
      })
      .finally(() => {
        this.#raising = undefined;
      });
    return this.#raising;
  }
}
