import type { HybridClock } from '../../common/clock/hybrid-clock.ts';
import { SECOND, type Time } from '../../common/clock/time.ts';
import { precedes } from '../../common/clock/timestamp.ts';
import { notServing, overtaken, retryable } from '../../common/transactions/errors.ts';
import { type Access, type Footprint, isWrite, WRITES_EVERYTHING } from '../../common/transactions/footprint.ts';
import { FENCE_DEADLINE, HOLD_LIMIT } from '../../common/transactions/limits.ts';
import type { SqlError } from '../../common/wire/sql-error.ts';
import { FootprintIndex } from './footprint-index.ts';
import { Cut, FREE_PASS, type Ordered, type Owner, type Pass, Passage, Prepared, type Release } from './parties.ts';
import { Passages } from './passages.ts';
import { Timeline } from './timeline.ts';

/**
 * Orders one shard's commits and snapshots by rules G1 to G5 of docs/transactions.md. It does no I/O and sets no
 * timer: events come in as calls, and effects go out as callbacks once the state is settled. Each rule is a protected
 * method, so that the simulation can take it away.
 */
export class Gate {
  readonly #clock: HybridClock;
  readonly #time: Pick<Time, 'now'>;
  readonly #passages = new Passages();
  readonly #prepared = new FootprintIndex<Prepared>();
  readonly #cuts = new Timeline<Cut>();
  /** In order of arrival. */
  readonly #fences = new Set<Ordered>();
  readonly #fencesByTime = new Timeline<Ordered>();
  /** Those that G1 or G2 holds, in order of arrival. */
  readonly #behindFences = new Set<Passage>();
  /** Those that G4 holds. */
  readonly #commits = new Timeline<Prepared>();
  readonly #held = new Set<Passage>();
  readonly #effects: (() => void)[] = [];
  #preparedCount = 0;
  #arrivals = 0;
  #draining = false;
  #closed = false;

  constructor(clock: HybridClock, time: Pick<Time, 'now'>) {
    this.#clock = clock;
    this.#time = time;
  }

  /** A statement outside a cut. In autocommit, one that writes is a local commit too. */
  statement(owner: Owner, footprint: Footprint, autocommit: boolean): Pass {
    const commits = autocommit && footprint.accesses.some(isWrite);
    const quiet = this.#preparedCount === 0 && this.#fences.size === 0;
    if (quiet && footprint.oneRow && !commits) return FREE_PASS;
    const passage = new Passage(this, owner, footprint, ++this.#arrivals, !footprint.oneRow, commits);
    if (!quiet) {
      for (const prepared of this.preparedUnder(footprint.accesses)) this.#awaitPrepared(passage, prepared);
      this.#meetFences(passage);
    }
    this.#passages.add(passage);
    return passage;
  }

  localCommit(owner: Owner, writes: readonly Access[]): Pass {
    if (writes.length === 0) return FREE_PASS;
    const passage = new Passage(this, owner, { accesses: writes, oneRow: false }, ++this.#arrivals, false, true);
    this.#meetFences(passage);
    this.#passages.add(passage);
    return passage;
  }

  answered(passage: Passage): boolean {
    this.#passages.answered(passage);
    if (passage.fences) {
      for (const fence of passage.fences) this.#unfence(fence, passage);
      this.#advance();
    }
    return !passage.voided && !this.#closed;
  }

  end(passage: Passage): void {
    if (passage.held) this.#withdraw(passage);
    this.answered(passage);
    this.#passages.remove(passage);
    const { watchers } = passage;
    if (!watchers) return;
    passage.watchers = undefined;
    for (const watcher of watchers) {
      if (this.#behindFences.has(watcher) && !this.watchEarlierCommit(watcher)) this.#passFences(watcher);
    }
    this.#advance();
  }

  prepare(name: string, writes: readonly Access[]): Prepared {
    const prepared = this.#addPrepared(name, writes, this.#clock.tick(), this.#time.now() + FENCE_DEADLINE);
    const statements = this.unansweredOver(writes);
    if (statements.size === 0) return prepared;
    prepared.overtakes = statements;
    for (const statement of statements) statement.fences = (statement.fences ?? new Set()).add(prepared);
    this.#raise(prepared);
    return prepared;
  }

  /** A transaction found prepared at start: it may have any timestamp, and may have written anything. */
  recover(name: string): Prepared {
    return this.#addPrepared(name, WRITES_EVERYTHING.accesses, 0, this.#time.now());
  }

  stamp(prepared: Prepared, time: number): void {
    if (prepared.timestamp.name !== '') return;
    this.#restamp(prepared, time);
    this.#advance();
  }

  /** Calls back when the transaction may commit here. */
  commit(prepared: Prepared, time: number, release: Release): void {
    this.stamp(prepared, time);
    prepared.release = release;
    this.#commits.add(prepared);
    this.#advance();
  }

  /** The transaction has committed here, or never will. */
  finish(prepared: Prepared): void {
    if (prepared.finished) return;
    prepared.finished = true;
    this.#preparedCount--;
    this.#prepared.remove(prepared, prepared.accesses);
    for (const statement of prepared.overtakes ?? []) this.#unfence(prepared, statement);
    for (const waiter of prepared.waiters ?? []) {
      waiter.awaited?.delete(prepared);
      this.#admitIfFree(waiter);
    }
    this.#advance();
  }

  /** Refuses while the cut would wait for an overdue transaction, so that its retries do not keep holding writers. */
  arm(name: string, accesses: readonly Access[]): Cut | undefined {
    const now = this.#time.now();
    if (this.#closed || this.#prepared.find(accesses, (prepared) => now >= prepared.deadline)) return undefined;
    const cut = new Cut(name, accesses, this.#clock.tick(), ++this.#arrivals, now + FENCE_DEADLINE);
    this.#cuts.add(cut);
    this.#raise(cut);
    return cut;
  }

  /** Calls back when the snapshot is to be taken, or with an error if the cut is void. `disarm` follows. */
  snap(cut: Cut, time: number, release: Release): void {
    cut.release = release;
    if (this.#cuts.remove(cut)) {
      this.#restamp(cut, time);
      this.#cuts.add(cut);
    } else {
      this.#release(cut, overtaken());
    }
    this.#advance();
  }

  /** Lets go of what the cut held. Returns whether it stood until now, which makes its snapshot good. */
  disarm(cut: Cut): boolean {
    if (!this.#cuts.remove(cut)) return false;
    this.#lower(cut);
    this.#release(cut, overtaken());
    this.#advance();
    return true;
  }

  /** Enforces the deadlines. */
  expire(): void {
    const now = this.#time.now();
    for (const fence of this.#fences) {
      if (now < fence.deadline) break;
      if (fence instanceof Cut) this.disarm(fence);
      else if (this.#behindFences.size > 0 || this.#commits.first) this.#voidStatements(fence as Prepared);
    }
    for (const passage of this.#held) {
      if (now < passage.heldAt + HOLD_LIMIT) break;
      const reason = `waited ${HOLD_LIMIT / SECOND} s for a commit on several shards whose outcome is not known`;
      this.fail(passage, retryable(reason));
    }
    this.#advance();
  }

  /** The passages that wait now. */
  get held(): ReadonlySet<Passage> {
    return this.#held;
  }

  /** Ends a held passage's wait with an error. */
  fail(passage: Passage, error: SqlError): void {
    this.#release(passage, error);
    this.end(passage);
    this.#advance();
  }

  /** Fails every wait, and voids every result that is still to come. */
  close(): void {
    this.#closed = true;
    for (const passage of this.#held) this.#release(passage, notServing());
    for (const fence of this.#fences) this.#release(fence, notServing());
    for (const fence of this.#fences) if (fence instanceof Cut) this.disarm(fence);
    this.#advance();
  }

  /** G1: a local commit waits for the fences that stood when it arrived. */
  protected holdsLocalCommits(): boolean {
    return true;
  }

  /** G2: so does a statement, for as long as it overlaps an earlier, unfinished local commit. */
  protected watchEarlierCommit(statement: Passage): boolean {
    const commit = this.#passages.earlierCommitUnder(statement);
    if (!commit) return false;
    commit.watchers ??= [];
    commit.watchers.push(statement);
    return true;
  }

  /** G3: a snapshot waits for the transactions that are, or may yet be, stamped below it. */
  protected awaitsTransactions(cut: Cut): boolean {
    cut.pending ??= [...this.#prepared.overlapping(cut.accesses)];
    for (let last = cut.pending.at(-1); last; last = cut.pending.at(-1)) {
      if (!last.finished && precedes(last.timestamp, cut.timestamp)) return true;
      cut.pending.pop();
    }
    return false;
  }

  /** G3: and for the cuts that are, or may yet be. */
  protected cutsInTurn(_fences: ReadonlySet<Ordered>): Cut[] {
    return this.#cuts.first ? [this.#cuts.first] : [];
  }

  /** G4: a stamped commit waits for the fences that are, or may yet be, stamped below it. */
  protected awaitsFences(commit: Prepared): boolean {
    const fence = this.#fencesByTime.first;
    return fence !== undefined && precedes(fence.timestamp, commit.timestamp);
  }

  /** G5: a statement waits for the overlapping transactions that were prepared when it arrived. */
  protected preparedUnder(accesses: readonly Access[]): Set<Prepared> {
    return this.#prepared.overlapping(accesses);
  }

  /** The statements that make a fence of a transaction that is prepared now. */
  protected unansweredOver(writes: readonly Access[]): Set<Passage> {
    return this.#passages.unansweredOver(writes);
  }

  #addPrepared(name: string, writes: readonly Access[], time: number, deadline: number): Prepared {
    const prepared = new Prepared(name, writes, time, ++this.#arrivals, deadline);
    this.#prepared.add(prepared, writes);
    this.#preparedCount++;
    return prepared;
  }

  #restamp(party: Ordered, time: number): void {
    this.#clock.observe(time);
    const isFence = this.#fences.has(party) && this.#fencesByTime.remove(party);
    party.timestamp = { time, name: party.name };
    if (isFence) this.#fencesByTime.add(party);
  }

  #raise(fence: Ordered): void {
    this.#fences.add(fence);
    this.#fencesByTime.add(fence);
  }

  #lower(fence: Ordered): void {
    if (this.#fences.delete(fence)) this.#fencesByTime.remove(fence);
  }

  #unfence(fence: Prepared, statement: Passage): void {
    statement.fences?.delete(fence);
    fence.overtakes?.delete(statement);
    if (fence.overtakes?.size === 0) this.#lower(fence);
  }

  #voidStatements(fence: Prepared): void {
    for (const statement of fence.overtakes ?? []) {
      if (statement.committing && !statement.held) {
        // Its commit could not be taken back, so the fence stands until it has stopped.
        this.#effects.push(() => statement.unanswered && statement.owner.interrupt(overtaken()));
        continue;
      }
      if (statement.held) this.#awaitPrepared(statement, fence);
      else statement.voided = true;
      this.#unfence(fence, statement);
    }
  }

  #meetFences(passage: Passage): void {
    if (this.#fences.size === 0) return;
    if (!(passage.committing ? this.holdsLocalCommits() : this.watchEarlierCommit(passage))) return;
    this.#behindFences.add(passage);
    this.#hold(passage);
  }

  #awaitPrepared(passage: Passage, prepared: Prepared): void {
    passage.awaited = (passage.awaited ?? new Set()).add(prepared);
    prepared.waiters = (prepared.waiters ?? new Set()).add(passage);
    this.#hold(passage);
  }

  #hold(passage: Passage): void {
    if (passage.held) return;
    passage.held = true;
    passage.heldAt = this.#time.now();
    this.#held.add(passage);
  }

  #passFences(passage: Passage): void {
    this.#behindFences.delete(passage);
    this.#admitIfFree(passage);
  }

  #admitIfFree(passage: Passage): void {
    if (passage.awaited?.size || this.#behindFences.has(passage)) return;
    passage.held = false;
    this.#held.delete(passage);
    this.#release(passage);
  }

  #withdraw(passage: Passage): void {
    for (const prepared of passage.awaited ?? []) prepared.waiters?.delete(passage);
    passage.awaited = undefined;
    passage.release = undefined;
    this.#passFences(passage);
  }

  #release(party: { release: Release | undefined }, error?: SqlError): void {
    const { release } = party;
    party.release = undefined;
    if (release) this.#effects.push(() => release(error));
  }

  /** Lets go of everyone whose turn has come. */
  #advance(): void {
    for (const passage of this.#behindFences) {
      const [oldest] = this.#fences;
      if (oldest && oldest.arrival < passage.arrival) break;
      this.#passFences(passage);
    }
    for (let next = this.#commits.first; next && (this.#closed || !this.awaitsFences(next)); ) {
      this.#commits.remove(next);
      this.#release(next, this.#closed ? notServing() : undefined);
      next = this.#commits.first;
    }
    for (const cut of this.cutsInTurn(this.#fences)) {
      if (cut.release && !this.awaitsTransactions(cut)) this.#release(cut);
    }
    if (this.#draining || this.#effects.length === 0) return;
    this.#draining = true;
    let done = 0;
    try {
      // An effect may call back in and add more. If one throws, the next event runs the rest.
      while (done < this.#effects.length) this.#effects[done++]?.();
    } finally {
      this.#effects.splice(0, done);
      this.#draining = false;
    }
  }
}
