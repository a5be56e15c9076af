import type { Ceiling } from '../../common/clock/ceiling.ts';
import type { HybridClock } from '../../common/clock/hybrid-clock.ts';
import { sleep, type Time } from '../../common/clock/time.ts';
import { notServing } from '../../common/transactions/errors.ts';
import type { Access } from '../../common/transactions/footprint.ts';
import { RETRY_PAUSE } from '../../common/transactions/limits.ts';
import type { AskAgent } from '../../common/transactions/messages.ts';
import type { TransactionId } from '../../common/transactions/names.ts';
import type { SqlError } from '../../common/wire/sql-error.ts';
import type { Exporter } from '../gate/exported-cuts.ts';
import type { Gate } from '../gate/gate.ts';
import type { Prepared } from '../gate/parties.ts';
import type { ClientBackend, Store } from './store.ts';

export interface ShardPorts extends Exporter {
  readonly shard: number;
  readonly time: Time;
  readonly store: Store;
  /** Every shard of the group, this one included. */
  shards(): readonly number[];
  readonly ask: AskAgent;
  /** Reports a failure of background work, which will be tried again. */
  warn(error: unknown, doing: string): void;
}

/** A client's transaction, from its first statement on this shard until its backend has left it. */
export interface OpenTransaction {
  readonly id: TransactionId;
  readonly database: string;
  readonly writes: Access[];
  readonly term: Term;
  /** It may not lead a commit that began at or before this time: a peer may have been told that it aborted. */
  refusedUpTo: number;
  /** How many of the deadlock detector's rounds it has been open for. */
  rounds: number;
  givesWay(): boolean;
  backend(): ClientBackend;
  interrupt(error: SqlError): void;
  /** Lets go of its locks without waiting for its router. */
  rollBack(): void;
}

/** One spell of serving. Nothing in memory outlives it, so work left from an earlier term cannot disturb a later one. */
export class Term {
  readonly open = new Map<TransactionId, OpenTransaction>();
  readonly ports: ShardPorts;
  readonly clock: HybridClock;
  readonly ceiling: Ceiling;
  readonly gate: Gate;
  ended = false;

  constructor(ports: ShardPorts, clock: HybridClock, ceiling: Ceiling, gate: Gate) {
    this.ports = ports;
    this.clock = clock;
    this.ceiling = ceiling;
    this.gate = gate;
  }

  end(): void {
    this.ended = true;
    this.gate.close();
  }

  assertServing(): void {
    if (this.ended) throw notServing();
  }

  /** Resolves when the gate lets the transaction commit. */
  turnToCommit(prepared: Prepared, time: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.gate.commit(prepared, time, (error) => (error ? reject(error) : resolve()));
    });
  }

  /** Repeats a step that must not be given up. If the term ends first, the next one recovers from the store. */
  async persist<T>(doing: string, step: () => Promise<T>): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      this.assertServing();
      try {
        return await step();
      } catch (error) {
        if (attempt % 100 === 0 && !this.ended) this.ports.warn(error, doing);
        await sleep(this.ports.time, RETRY_PAUSE);
      }
    }
  }

  /** Resolves once the backend can do no more. One whose connection is lost may still be running what it was sent. */
  async abandon(backend: ClientBackend): Promise<void> {
    const { store } = this.ports;
    const { pid } = backend;
    try {
      await store.rollback(backend);
    } catch {
      if (pid === undefined) return;
      while (await this.persist('looking for a lost backend', () => store.isRunning(pid))) {
        await sleep(this.ports.time, RETRY_PAUSE);
      }
    }
  }
}
