import { within } from '../../common/clock/time.ts';
import { FENCE_DEADLINE, PREPARE_LIMIT, RETRY_PAUSE } from '../../common/transactions/limits.ts';
import { type Gid, parseGid } from '../../common/transactions/names.ts';
import type { Prepared } from '../gate/parties.ts';
import type { OpenTransaction, Term } from './term.ts';

interface Part {
  readonly gid: Gid;
  readonly database: string;
  readonly prepared: Prepared;
  readonly preparedAt: number;
  /** When to ask the lead next. */
  askAt: number;
  ending: Promise<void> | undefined;
}

/** The transactions that are prepared on this shard, each until it has durably ended. */
export class Participant {
  readonly #term: Term;
  readonly #parts = new Map<Gid, Part>();

  constructor(term: Term) {
    this.#term = term;
  }

  /** Returns the prepare time. */
  async prepare(transaction: OpenTransaction, gid: Gid): Promise<number> {
    const { database, writes } = transaction;
    const backend = transaction.backend();
    try {
      await this.#term.ports.store.prepare(backend, gid);
    } catch (error) {
      // The failure may have been only that of the reply.
      await this.#term.abandon(backend);
      await this.#endInStore(database, gid, 'ROLLBACK');
      throw error;
    }
    this.#term.assertServing();
    const prepared = this.#term.gate.prepare(gid, writes);
    this.#add(database, prepared);
    return prepared.timestamp.time;
  }

  recover(database: string, gid: Gid): void {
    parseGid(gid);
    this.#add(database, this.#term.gate.recover(gid));
  }

  stamp(gid: Gid, time: number): void {
    const part = this.#parts.get(gid);
    if (part) this.#term.gate.stamp(part.prepared, time);
  }

  commit(gid: Gid, time: number): Promise<void> {
    return this.#end(gid, async ({ database, prepared }) => {
      await this.#term.turnToCommit(prepared, time);
      await this.#endInStore(database, gid, 'COMMIT');
      this.#term.gate.finish(prepared);
    });
  }

  abort(gid: Gid): Promise<void> {
    return this.#end(gid, ({ database, prepared }) => {
      this.#term.gate.finish(prepared);
      return this.#endInStore(database, gid, 'ROLLBACK');
    });
  }

  /** The commits whose decisions the lead must keep for this shard. */
  async unfinished(lead: number): Promise<Gid[]> {
    const gids = [...this.#parts.keys()].filter((gid) => parseGid(gid).lead === lead);
    await this.#term.ports.store.awaitStandby();
    return gids;
  }

  /** Asks the leads about the transactions that are overdue. */
  recoverOverdue(): void {
    const now = this.#term.ports.time.now();
    for (const part of this.#parts.values()) {
      if (part.ending || now < part.askAt) continue;
      part.askAt = Number.POSITIVE_INFINITY;
      // A lead that cannot answer now is asked again.
      void this.#askLead(part, now < part.preparedAt + PREPARE_LIMIT)
        .catch(() => {})
        .then(() => {
          part.askAt = this.#term.ports.time.now() + RETRY_PAUSE;
        });
    }
  }

  async #askLead({ gid, database }: Part, patient: boolean): Promise<void> {
    const { ask, time } = this.#term.ports;
    const asked = ask(parseGid(gid).lead, { kind: 'outcome', gid, database, patient });
    // A slow answer is still acted on, but does not put off the next question.
    const acted = asked.then((reply) => {
      if (reply.kind === 'committed') return this.commit(gid, reply.time);
      return reply.kind === 'aborted' ? this.abort(gid) : undefined;
    });
    await within(time, FENCE_DEADLINE, acted);
  }

  #add(database: string, prepared: Prepared): void {
    const gid = prepared.name;
    const preparedAt = this.#term.ports.time.now();
    this.#parts.set(gid, { gid, database, prepared, preparedAt, askAt: prepared.deadline, ending: undefined });
  }

  /** The first word on the outcome is the true one: the lead forgets a decision only after this shard has ended. */
  async #end(gid: Gid, steps: (part: Part) => Promise<void>): Promise<void> {
    const part = this.#parts.get(gid);
    if (!part) return;
    part.ending ??= steps(part);
    await part.ending;
    this.#parts.delete(gid);
  }

  #endInStore(database: string, gid: Gid, verb: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    return this.#term.persist('ending a prepared transaction', () =>
      this.#term.ports.store.finish(database, gid, verb),
    );
  }
}
