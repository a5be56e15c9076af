import type { Time } from '../../common/clock/time.ts';
import { FENCE_DEADLINE } from '../../common/transactions/limits.ts';

interface Lane {
  running: number;
  readonly queue: (() => void)[];
}

/**
 * Bounds the cuts in flight, since a writer waits for every one that stands. Each set of shards has its own lane, so
 * a stalled shard delays only the cuts that touch it. A cut's turn ends at the latest when its fences have expired.
 */
export class Lanes {
  readonly #time: Time;
  readonly #width: number;
  readonly #lanes = new Map<string, Lane>();

  constructor(time: Time, width: number) {
    this.#time = time;
    this.#width = width;
  }

  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const lane = this.#lanes.get(key) ?? { running: 0, queue: [] };
    this.#lanes.set(key, lane);
    if (lane.running < this.#width) lane.running++;
    else await new Promise<void>((resolve) => lane.queue.push(resolve));
    let inLane = true;
    const leave = (): void => {
      if (inLane) this.#passOn(key, lane);
      inLane = false;
    };
    const cancel = this.#time.after(FENCE_DEADLINE, leave);
    try {
      return await work();
    } finally {
      cancel();
      leave();
    }
  }

  #passOn(key: string, lane: Lane): void {
    const next = lane.queue.shift();
    if (next) next();
    else if (--lane.running === 0) this.#lanes.delete(key);
  }
}
