import { setTimeout as sleep } from 'node:timers/promises';
import type { Channel } from './channel.ts';

const OPEN_TRANSACTIONS_LIMIT_MS = 1000;

/** Short whiles in which one kind of work does not start in a database, so that another kind gets its turn. */
export class Pauses {
  private readonly limitMs: number;
  private readonly current = new Map<string, { readonly over: Promise<void>; end(): void }>();

  constructor(limitMs: number) {
    this.limitMs = limitMs;
  }

  /** A pause is never extended, so what it holds always gets to start. */
  begin(database: string): void {
    if (this.current.has(database)) return;
    const ended = new AbortController();
    const over = sleep(this.limitMs, undefined, { signal: ended.signal, ref: false })
      .catch(() => {})
      .then(() => void this.current.delete(database));
    this.current.set(database, { over, end: () => ended.abort() });
  }

  end(database: string): void {
    this.current.get(database)?.end();
  }

  /** Undefined if there is no pause. */
  over(database: string): Promise<void> | undefined {
    return this.current.get(database)?.over;
  }
}

/** Waits, though not for long, until the channels have left the transactions that they have open now. */
export async function transactionsEnded(channels: readonly Channel[]): Promise<void> {
  const open = channels
    .filter(({ inTransaction, givesWay }) => inTransaction && !givesWay)
    .map(({ session }) => ({ session, id: session.transactionId }));
  const deadline = performance.now() + OPEN_TRANSACTIONS_LIMIT_MS;
  while (open.some(({ session, id }) => session.transactionId === id) && performance.now() < deadline) await sleep(2);
}
