export const MILLISECOND = 1000;
export const SECOND = 1000 * MILLISECOND;

/** A monotonic clock in microseconds, with its timers. A simulation supplies its own. */
export interface Time {
  now(): number;
  /** Returns the function that cancels the timer. */
  after(delay: number, action: () => void): () => void;
}

export const systemTime: Time = {
  now: () => performance.now() * MILLISECOND,
  after(delay, action) {
    const timer = setTimeout(action, delay / MILLISECOND);
    return () => clearTimeout(timer);
  },
};

export function sleep(time: Time, delay: number): Promise<void> {
  return new Promise((resolve) => time.after(delay, resolve));
}

/** Settles as `work` does, or with undefined once `limit` has passed. */
export function within<T>(time: Time, limit: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = time.after(limit, () => resolve(undefined));
    work.then(resolve, reject).then(cancel);
  });
}
