import { setTimeout as sleep } from 'node:timers/promises';
import type { Channel } from './channel.ts';

const OPEN_TRANSACTIONS_LIMIT_MS = 1000;
const HOLD_LIMIT_MS = 2000;

/** A short while in which no transaction starts in one database, so that a schema change can get its locks. */
export class Drain {
  readonly over: Promise<void>;
  end: () => void = () => {};

  constructor() {
    this.over = new Promise((resolve) => {
      this.end = resolve;
      setTimeout(resolve, HOLD_LIMIT_MS).unref();
    });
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
