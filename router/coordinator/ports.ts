import type { HybridClock } from '../../common/clock/hybrid-clock.ts';
import type { ShardClocks } from '../../common/clock/shard-clocks.ts';
import type { Time } from '../../common/clock/time.ts';
import type { AskAgent, Send, SessionRequest } from '../../common/transactions/messages.ts';

export interface RouterPorts {
  /** Random letters and digits, different for every router process. */
  readonly name: string;
  readonly time: Time;
  /** Every shard of the group. */
  shards(): readonly number[];
  readonly ask: AskAgent;
}

/** A client's channel to one shard. */
export interface ShardChannel {
  readonly shard: number;
  readonly send: Send<SessionRequest>;
}

/** What commits and cuts share. */
export interface Context {
  readonly time: Time;
  readonly ask: AskAgent;
  readonly clock: HybridClock;
  readonly clocks: ShardClocks;
  newId(): string;
}

/** For a request whose loss the agents make up for, by a deadline or by recovery. */
export function withoutWaiting(reply: Promise<unknown>): void {
  reply.catch(() => {});
}
