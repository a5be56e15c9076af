import { Action, type Done, type Step, Verdict } from '../../common/link/frames.ts';
import { NO_TYPES, RUN_ACTIONS } from '../../common/link/steps.ts';
import { TransactionStatus } from '../../common/wire/backend-messages.ts';
import type { Prepared } from '../catalog/scopes.ts';
import { Effect } from '../planner/effects.ts';
import type { Arguments } from '../planner/routing.ts';
import type { Results } from '../shards/receivers.ts';
import { IGNORE, type Receiver } from '../shards/shard-channel.ts';
import type { Connection } from '../transaction/connection.ts';
import { flagsFor, type Work } from '../transaction/work.ts';
import type { Executor } from './executor.ts';
import { Replan } from './replan.ts';
import type { Bound } from './statement.ts';
import { typesOn } from './types.ts';

/** As a row limit: fixes the statement's snapshot, and fetches nothing yet. */
export const OPEN_ONLY = -1;

/** What is left of a statement after it has sent as many rows as were asked for. */
export interface Cursor {
  fetch(limit: number, results: Answer): Promise<Outcome>;
  close(): void;
}

export type Outcome = { readonly tag: string; readonly cursor?: undefined } | { readonly cursor: Cursor };

/** Where a statement's answer goes. */
export interface Answer extends Results {
  /** Whether the shards should describe their rows. */
  readonly wantsColumns: boolean;
  /** Once rows have gone out, the statement cannot start again. */
  readonly hasRows: boolean;
  /** Comes before any columns. With `rewritten`, the shard's own column names mean nothing. */
  expect(prepared: Prepared | undefined, rewritten: boolean): void;
}

export interface Job {
  readonly shard: number;
  readonly steps: readonly Step[];
  readonly receiver: Receiver;
}

export type Terms = Omit<Work, 'steps' | 'version' | 'since'> & {
  /** Its steps hold the client's own text, so that an error's position means something. */
  readonly verbatim?: boolean;
};

/** One try at running one plan. */
export class Attempt {
  readonly executor: Executor;
  readonly connection: Connection;
  readonly bound: Bound;
  readonly prepared: Prepared;
  readonly answer: Answer;
  /** How many rows the client asked for, or 0 for all. */
  readonly limit: number;
  /** A shard has accepted the plan's catalog version. From then on it is enough that its tables have not moved. */
  private accepted = false;

  constructor(executor: Executor, bound: Bound, prepared: Prepared, answer: Answer, limit: number) {
    this.executor = executor;
    this.connection = executor.connection;
    this.bound = bound;
    this.prepared = prepared;
    this.answer = answer;
    this.limit = limit;
  }

  get arguments(): Arguments {
    const { statement, binding } = this.bound;
    return { literals: statement.scanned.literals, binding, types: this.resolvedTypes };
  }

  /** Rewritten SQL needs every type stated, since it may not use every parameter. */
  get resolvedTypes(): readonly number[] {
    return this.prepared.description?.types ?? this.bound.statement.types;
  }

  typesOn(shard: number, oids: readonly number[] = this.resolvedTypes): Promise<readonly number[]> {
    return typesOn(this.connection, this.prepared.scope, shard, oids);
  }

  /** A step that runs SQL with the client's parameters, and whose rows are the client's. */
  step(sql: string, types: readonly number[] = NO_TYPES, binding: Buffer = this.bound.encoded): Step {
    const actions = RUN_ACTIONS | (this.answer.wantsColumns ? Action.describe : 0);
    return { actions, sql, types, binding, portal: '', maxRows: 0 };
  }

  /** Comes before a statement reads or writes rows. Returns a promise only if there is something to wait for. */
  enter(shards: readonly number[]): Promise<void> | undefined {
    const { transaction } = this.connection;
    if (!transaction) return undefined;
    const { catalog } = this.prepared.scope;
    transaction.version = catalog.version;
    transaction.hasDeferrable ||= catalog.deferrable;
    transaction.touch(shards);
    return transaction.awaitsSnapshot ? transaction.takeSnapshot(shards) : undefined;
  }

  start(shard: number, steps: readonly Step[], receiver: Receiver, terms: Terms): Promise<Done> {
    const { scope } = this.prepared;
    const { version } = scope.catalog;
    const atSnapshot = this.connection.transaction?.since ?? 0;
    const unchecked = this.accepted || scope.frozen;
    const work: Work = {
      steps,
      flags: (terms.flags ?? 0) | flagsFor(terms.effects ?? 0),
      effects: terms.effects,
      footprint: terms.footprint,
      withoutSnapshot: terms.withoutSnapshot,
      party: terms.party,
      version: unchecked ? 0 : version,
      since: unchecked || atSnapshot !== 0 ? Math.min(atSnapshot || version, version) : 0,
    };
    return this.connection.run(shard, work, receiver);
  }

  /** Throws unless the run succeeded. */
  check({ verdict, error, status }: Done, terms: Terms): void {
    if (verdict === Verdict.stale) {
      const wasStopped = error !== undefined && status !== TransactionStatus.idle;
      throw new Replan(this.prepared.scope, this.accepted || wasStopped);
    }
    if (verdict === Verdict.overtaken) throw new Replan(undefined, false);
    if (error) throw terms.verbatim ? error : error.with({ position: undefined });
    this.accepted = true;
  }

  /** Checks the plan's catalog version, before work that could not be started again. */
  async confirm(): Promise<void> {
    const { scope } = this.prepared;
    if (this.accepted || scope.frozen) return;
    this.check(
      await this.connection.aside(scope.shard, [], IGNORE, { version: scope.catalog.version, withoutSnapshot: true }),
      {},
    );
  }

  async one(shard: number, steps: readonly Step[], receiver: Receiver, terms: Terms): Promise<void> {
    this.check(await this.start(shard, steps, receiver, terms), terms);
  }

  /** Runs the jobs at once. The first to fail stops the others, and its error is the statement's. */
  async all(jobs: readonly Job[], terms: Terms): Promise<void> {
    const { channels, transaction } = this.connection;
    if (jobs.length > 1 && transaction?.members.size === 0) await this.join(jobs[0] as Job, terms);
    let failure: Done | undefined;
    const run = async ({ shard, steps, receiver }: Job): Promise<Done> => {
      const done = await this.start(shard, steps, receiver, terms).catch((error) => ({
        status: 0,
        verdict: Verdict.ran,
        error,
      }));
      if (done.error && !failure) {
        failure = done;
        for (const job of jobs) channels.to(job.shard).cancel();
      }
      return done;
    };
    const dones = await Promise.all(jobs.map(run));
    if (failure) {
      this.accepted ||= jobs.length > 1;
      this.check(failure, terms);
    }
    const refused = jobs.filter((_, index) => dones[index]?.verdict === Verdict.stale);
    if (refused.length === jobs.length && dones[0]) this.check(dones[0], terms);
    // A schema change came between the shards. Those that ran cannot be taken back, so the rest go ahead too.
    this.accepted = true;
    if (refused.length > 0) await this.all(refused, terms);
  }

  /** Jobs that lock rows go one shard after another, so that two statements do not each get half of the same rows. */
  async inLockOrder(jobs: readonly Job[], terms: Terms): Promise<void> {
    if (!((terms.effects ?? 0) & Effect.locksRows)) return this.all(jobs, terms);
    for (const job of jobs) await this.all([job], terms);
  }

  /** A new transaction waits its turn on one shard. Waiting there with backends on others could deadlock the pools. */
  private async join({ shard }: Job, { withoutSnapshot }: Terms): Promise<void> {
    const done = await this.start(shard, [], IGNORE, { withoutSnapshot });
    if (done.error || done.verdict !== Verdict.ran) this.check(done, {});
  }
}
