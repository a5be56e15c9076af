import { retryable } from '../../common/transactions/errors.ts';
import { PREPARE_LIMIT } from '../../common/transactions/limits.ts';
import { type Outcome, toFailure } from '../../common/transactions/messages.ts';
import { type Gid, parseGid } from '../../common/transactions/names.ts';
import type { Prepared } from '../gate/parties.ts';
import type { Decision } from './store.ts';
import type { Sweeper } from './sweeper.ts';
import type { OpenTransaction, Term } from './term.ts';

interface Registered {
  readonly transaction: OpenTransaction;
  readonly prepared: Prepared;
  readonly deadline: number;
  deciding: boolean;
}

const GIVEN_UP = 'could not commit: the commit on several shards was given up before its decision';

/** The commits that this shard leads. Its own part is never prepared: its COMMIT is the decision. */
export class Lead {
  /** For transactions that begin from now on. It stands in for a list of every commit that was reported aborted. */
  refusedUpTo: number;
  readonly #term: Term;
  readonly #sweeper: Sweeper;
  readonly #registered = new Map<Gid, Registered>();

  constructor(term: Term, sweeper: Sweeper) {
    this.#term = term;
    this.#sweeper = sweeper;
    this.refusedUpTo = term.clock.now();
  }

  /** The lead's prepare. Returns its prepare time. */
  register(transaction: OpenTransaction, gid: Gid): number {
    if (parseGid(gid).time <= transaction.refusedUpTo) throw retryable(GIVEN_UP);
    const prepared = this.#term.gate.prepare(gid, transaction.writes);
    const deadline = this.#term.ports.time.now() + PREPARE_LIMIT;
    this.#registered.set(gid, { transaction, prepared, deadline, deciding: false });
    return prepared.timestamp.time;
  }

  stamp(gid: Gid, time: number): void {
    const registered = this.#registered.get(gid);
    if (registered) this.#term.gate.stamp(registered.prepared, time);
  }

  async decide(decision: Decision): Promise<Outcome> {
    const { gid, time } = decision;
    const registered = this.#registered.get(gid);
    if (!registered) return { kind: 'aborted', cause: toFailure(retryable(GIVEN_UP)) };
    registered.deciding = true;
    const { database } = registered.transaction;
    const backend = registered.transaction.backend();
    try {
      await this.#term.turnToCommit(registered.prepared, time);
      // The router's commit wait leaves the lead out.
      await this.#term.ceiling.reach(time);
      await this.#term.ports.store.decide(backend, database, decision);
      return { kind: 'committed', time };
    } catch (error) {
      await this.#term.abandon(backend);
      const outcome = await this.#term.persist('looking up a decision', () => this.#lookUp(database, gid));
      return outcome.kind === 'aborted' ? { kind: 'aborted', cause: toFailure(error) } : outcome;
    } finally {
      this.#sweeper.noteDecision(database);
      this.#unregister(gid, registered);
    }
  }

  /** Makes sure that the commit is not decided from now on, unless its decision is under way. */
  withdraw(gid: Gid): void {
    const registered = this.#registered.get(gid);
    if (registered && !registered.deciding) this.#unregister(gid, registered);
  }

  async outcome(gid: Gid, database: string, patient: boolean): Promise<Outcome> {
    const { time, transaction: id } = parseGid(gid);
    const open = this.#term.open.get(id);
    const registered = this.#registered.get(gid);
    if (registered?.deciding || (open && patient)) return { kind: 'pending' };
    if (registered) this.#giveUp(gid, registered);
    if (open) open.refusedUpTo = Number.POSITIVE_INFINITY;
    this.refusedUpTo = Math.max(this.refusedUpTo, time);
    // The next term refuses all that began below the ceiling.
    await this.#term.ceiling.reach(time);
    return this.#lookUp(database, gid);
  }

  /** Gives up the commits whose routers have stalled. */
  expire(): void {
    const now = this.#term.ports.time.now();
    for (const [gid, registered] of this.#registered) {
      if (now < registered.deadline) break;
      if (!registered.deciding) this.#giveUp(gid, registered);
    }
  }

  async #lookUp(database: string, gid: Gid): Promise<Outcome> {
    const { store } = this.#term.ports;
    const time = await store.decidedTime(database, gid);
    await store.awaitStandby();
    this.#term.assertServing();
    return time === undefined ? { kind: 'aborted' } : { kind: 'committed', time };
  }

  #giveUp(gid: Gid, registered: Registered): void {
    this.#unregister(gid, registered);
    registered.transaction.rollBack();
  }

  #unregister(gid: Gid, { prepared }: Registered): void {
    this.#registered.delete(gid);
    this.#term.gate.finish(prepared);
  }
}
