import { HORIZON } from './ceiling.ts';
import type { HybridClock } from './hybrid-clock.ts';
import { MILLISECOND, SECOND, sleep, type Time, within } from './time.ts';

/** Two monotonic clocks may differ in rate by this much: twice what NTP ever slews one. */
export const MAX_DRIFT = 0.001;
/** A shard that has left a question unanswered for this long is silent. */
export const SILENCE = 500 * MILLISECOND;

const RECHECK = 20 * MILLISECOND;
const ASK_AGAIN = 100 * MILLISECOND;

export interface ShardClocksPorts {
  readonly time: Time;
  shards(): readonly number[];
  /** Has the shard move its clock to `time`, and gives its reading. */
  advance(shard: number, time: number): Promise<number>;
}

/** What a router knows of one shard's clock. */
class Bound {
  silentFrom: number | undefined;
  #base = -1;
  #baseAt = 0;
  #limit = -1;

  at(now: number): number {
    return Math.min(this.#limit, Math.floor(this.#base + (now - this.#baseAt) * (1 - MAX_DRIFT)) - 1);
  }

  heard(reading: number, now: number): void {
    this.#base = Math.max(reading, this.at(now)) + 1;
    this.#baseAt = now;
    this.#limit = Math.max(this.#limit, reading + HORIZON);
  }
}

export interface Wait {
  readonly time: number;
  readonly involved: readonly number[];
  /** Needs no waiting for: it moves its own clock to the time before it commits. */
  readonly lead?: number;
}

interface Waiter extends Wait {
  readonly deadline: number;
  resolve(passed: boolean): void;
}

/** A router's measured lower bounds on the shards' clocks, and the commit wait that rests on them. */
export class ShardClocks {
  readonly #clock: HybridClock;
  readonly #ports: ShardClocksPorts;
  readonly #bounds = new Map<number, Bound>();
  readonly #waiters = new Set<Waiter>();
  #rechecking = false;
  #closed = false;

  constructor(clock: HybridClock, ports: ShardClocksPorts) {
    this.#clock = clock;
    this.#ports = ports;
  }

  heard(shard: number, reading: number): void {
    this.#clock.observe(reading);
    // Zero is the reading of an agent that does not serve.
    if (reading > 0) this.#bound(shard).heard(reading, this.#ports.time.now());
    if (this.#waiters.size > 0) this.#wake();
  }

  /**
   * Whether all cross-shard work that starts from now on will be stamped above `time`; if not, asks the shards that
   * lag to catch up. The shards involved must have reached it. Of the others one may lag, since a timestamp is the
   * greatest of at least two shards' ticks; several may lag only if all of them are silent.
   */
  passed({ time, involved, lead }: Wait): boolean {
    this.#clock.observe(time);
    const now = this.#ports.time.now();
    const lags = (shard: number): boolean => shard !== lead && this.#bound(shard).at(now) < time;
    const lagging = this.#ports.shards().filter(lags);
    if (!involved.some(lags) && (lagging.length <= 1 || lagging.every((shard) => this.isSilent(shard)))) return true;
    for (const shard of lagging) this.probe(shard);
    return false;
  }

  /** Commit wait. Resolves to false if the time has not passed within `limit`. */
  waitUntilPassed(wait: Wait, limit: number): Promise<boolean> {
    return new Promise((resolve) => {
      this.#waiters.add({ ...wait, deadline: this.#ports.time.now() + limit, resolve });
      this.#wake();
    });
  }

  isSilent(shard: number): boolean {
    const { silentFrom } = this.#bound(shard);
    return silentFrom !== undefined && this.#ports.time.now() >= silentFrom;
  }

  /** Asks the shard for its clock until it answers. */
  probe(shard: number): void {
    const bound = this.#bound(shard);
    if (bound.silentFrom !== undefined) return;
    bound.silentFrom = this.#ports.time.now() + SILENCE;
    void this.#keepAsking(shard, bound);
  }

  close(): void {
    this.#closed = true;
  }

  async #keepAsking(shard: number, bound: Bound): Promise<void> {
    const { time } = this.#ports;
    while (!this.#closed && this.#ports.shards().includes(shard)) {
      const asked = this.#ports.advance(shard, this.#clock.now());
      const reading = await within(time, 2 * SECOND, asked).catch(() => undefined);
      if (reading !== undefined) {
        bound.silentFrom = undefined;
        return this.heard(shard, reading);
      }
      await sleep(time, ASK_AGAIN);
    }
    this.#bounds.delete(shard);
  }

  #wake(): void {
    const { time } = this.#ports;
    for (const waiter of this.#waiters) {
      const passed = this.passed(waiter);
      if (!passed && time.now() < waiter.deadline) continue;
      this.#waiters.delete(waiter);
      waiter.resolve(passed);
    }
    if (this.#waiters.size === 0 || this.#rechecking) return;
    this.#rechecking = true;
    time.after(RECHECK, () => {
      this.#rechecking = false;
      this.#wake();
    });
  }

  #bound(shard: number): Bound {
    let bound = this.#bounds.get(shard);
    if (!bound) {
      bound = new Bound();
      this.#bounds.set(shard, bound);
    }
    return bound;
  }
}
