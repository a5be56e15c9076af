import type { Time } from '../time.ts';

interface Timer {
  at: number;
  readonly order: number;
  /** Returns a later time to be run again then, in its old order. */
  action: (() => number | undefined) | undefined;
}

/** Time that passes only when told to. Promises settle between one timer and the next. */
export class VirtualTime implements Time {
  /** Latest first. */
  readonly #timers: Timer[] = [];
  #now = 0;
  #order = 0;

  now(): number {
    return this.#now;
  }

  after(delay: number, action: () => void): () => void {
    return this.at(this.#now + delay, () => void action());
  }

  at(at: number, action: () => number | undefined): () => void {
    const timer: Timer = { at, order: this.#order++, action };
    this.#insert(timer);
    return () => {
      timer.action = undefined;
    };
  }

  /** Runs for `duration`, or until `done`. Returns whether it was done. */
  async run(duration: number, done: () => boolean = () => false): Promise<boolean> {
    const end = this.#now + duration;
    await settle();
    while (!done()) {
      const timer = this.#timers.at(-1);
      if (!timer || timer.at > end) {
        this.#now = end;
        return false;
      }
      this.#timers.pop();
      if (!timer.action) continue;
      this.#now = timer.at;
      const again = timer.action();
      if (again === undefined) await settle();
      else this.#insert(Object.assign(timer, { at: again }));
    }
    return true;
  }

  #insert(timer: Timer): void {
    const later = (other: Timer): boolean =>
      other.at > timer.at || (other.at === timer.at && other.order > timer.order);
    this.#timers.splice(this.#timers.findLastIndex(later) + 1, 0, timer);
  }
}

/** A tick that is queued from a microtask runs once no microtask is left. */
function settle(): Promise<void> {
  return new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));
}
