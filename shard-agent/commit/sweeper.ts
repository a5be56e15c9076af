import { SECOND, within } from '../../common/clock/time.ts';
import { DECISION_RETENTION } from '../../common/transactions/limits.ts';
import type { Gid } from '../../common/transactions/names.ts';
import type { Term } from './term.ts';

const ASK_LIMIT = 5 * SECOND;

/**
 * Deletes decisions in bulk, at no cost to a commit. Each pass takes those that were committed before the pass
 * before it. Their participants had prepared by then, so one that no longer holds a transaction has finished it.
 */
export class Sweeper {
  readonly #term: Term;
  /** The databases that are known to hold no decision. */
  readonly #clean = new Set<string>();
  #idle = false;
  #mark: string | undefined;
  #dueAt = 0;

  constructor(term: Term) {
    this.#term = term;
  }

  noteDecision(database: string): void {
    this.#clean.delete(database);
    this.#idle = false;
  }

  sweepIfDue(): void {
    const { time } = this.#term.ports;
    if (this.#idle || time.now() < this.#dueAt) return;
    this.#dueAt = Number.POSITIVE_INFINITY;
    void this.#sweep()
      .catch((error) => this.#warn(error))
      .then(() => {
        this.#dueAt = time.now() + DECISION_RETENTION;
      });
  }

  async #sweep(): Promise<void> {
    const { store } = this.#term.ports;
    const mark = this.#mark;
    this.#mark = await store.mark();
    if (mark === undefined) return;
    const databases = await store.databases();
    for (const database of databases) {
      if (this.#clean.has(database)) continue;
      await this.#sweepDatabase(database, mark).catch((error) => {
        this.noteDecision(database);
        this.#warn(error);
      });
    }
    this.#idle = databases.every((database) => this.#clean.has(database));
  }

  async #sweepDatabase(database: string, mark: string): Promise<void> {
    const { store } = this.#term.ports;
    // Before the look, so that a decision made meanwhile takes it back.
    this.#clean.add(database);
    const participants = await store.participants(database);
    if (participants.length === 0) return;
    this.noteDecision(database);
    const answers = await Promise.all(participants.map((shard) => this.#unfinishedOn(shard)));
    const answered = participants.filter((_, index) => answers[index]);
    this.#term.assertServing();
    await store.deleteDecisions(
      database,
      mark,
      answered,
      answers.flatMap((gids) => gids ?? []),
    );
  }

  async #unfinishedOn(peer: number): Promise<readonly Gid[] | undefined> {
    const { ask, time, shard } = this.#term.ports;
    const reply = await within(time, ASK_LIMIT, ask(peer, { kind: 'unfinished', lead: shard })).catch(() => undefined);
    return reply?.kind === 'unfinished' ? reply.gids : undefined;
  }

  #warn(error: unknown): void {
    if (!this.#term.ended) this.#term.ports.warn(error, 'deleting decisions');
  }
}
