import { describeStep, silentStep } from '../../common/link/steps.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { retryable } from '../../common/transactions/errors.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Description, PlanCache, Prepared } from '../catalog/scopes.ts';
import { Effect } from '../planner/effects.ts';
import type { CatalogPlan, Mode, SessionPlan } from '../planner/plan.ts';
import { Described, type Results } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import type { Connection } from '../transaction/connection.ts';
import { throwIfFailed } from '../transaction/work.ts';
import { type Answer, Attempt, type Outcome } from './attempt.ts';
import type { CopySource } from './copy-in.ts';
import { Spool } from './cursors.ts';
import { dispatch } from './dispatch.ts';
import { Preparer } from './preparer.ts';
import { Replan } from './replan.ts';
import { SessionStatement } from './session-statements.ts';
import { supplied } from './stand-ins.ts';
import { type Bound, ownStatement, type Statement } from './statement.ts';
import { requirePortableBinary } from './types.ts';

const MAX_ATTEMPTS = 50;
const ATTEMPTS_BEFORE_LULL = 3;
const MODES: readonly Mode[] = ['route', 'spread', 'evaluate'];
const NO_DESCRIPTION: Description = { types: [], columns: undefined };

/** What statements need of the client's connection. */
export interface ClientPorts {
  readonly copySource: CopySource;
  /** Forgets one prepared statement, or all. */
  deallocate(name: string | undefined): void;
}

/** Whether more statements may follow before the transaction would end: in a pipeline, or in the same string. */
export type Company = 'alone' | 'pipeline' | 'string';

function streamsRows(plan: CatalogPlan): boolean {
  if (plan.kind === 'route') return plan.isSelect;
  return plan.kind === 'combine' || (plan.kind === 'scan' && plan.merge === 'concatenate');
}

function endsFailure(plan: SessionPlan | undefined): boolean {
  return plan?.kind === 'end' || (plan?.kind === 'savepoint' && plan.verb === 'ROLLBACK');
}

/** Runs one session's statements. */
export class Executor {
  readonly connection: Connection;
  readonly preparer: Preparer;
  readonly client: ClientPorts;
  private readonly cache: PlanCache;

  constructor(connection: Connection, cache: PlanCache, client: ClientPorts) {
    this.connection = connection;
    this.cache = cache;
    this.preparer = new Preparer(connection, cache);
    this.client = client;
  }

  /** Throws if the statement is malformed, or may not run in a failed transaction. */
  sessionPlan(statement: Statement): SessionPlan | undefined {
    const plan = this.preparer.cached(statement, 'route') ? undefined : this.preparer.sessionPlan(statement);
    if (this.connection.transaction?.failed && !endsFailure(plan)) throw transactionAborted();
    return plan;
  }

  prepare(statement: Statement): Promise<Prepared> {
    return this.retrying(
      async () => this.preparer.cached(statement, 'route') ?? this.preparer.prepare(statement, 'route'),
    );
  }

  /** With `fresh` it asks PostgreSQL even if it knows, since a client keeps what it is told. */
  async describe(statement: Statement, fresh: boolean): Promise<Description> {
    const plan = this.sessionPlan(statement);
    const { text } = statement.scanned;
    if (plan) return this.describeSessionStatement(plan, statement);
    return this.retrying(async () => {
      const known = this.preparer.cached(statement, 'route');
      const prepared = known ?? (await this.preparer.prepare(statement, 'route'));
      if (prepared.description && !(fresh && known)) return prepared.description;
      const description = await this.preparer.describe(text, statement.types, prepared.scope);
      prepared.description ??= description;
      return description;
    });
  }

  async execute(bound: Bound, answer: Answer, limit: number, company: Company): Promise<Outcome> {
    const { connection } = this;
    const plan = this.sessionPlan(bound.statement);
    if (plan) {
      const standsAlone =
        plan.kind === 'begin' || plan.kind === 'end' || (plan.kind === 'discard' && company === 'pipeline');
      if (company !== 'alone' && !standsAlone) connection.begin(true);
      const spool = limit === 0 ? undefined : new Spool(answer);
      const tag = await new SessionStatement(this, bound, spool ?? answer).run(plan);
      return spool ? spool.finish({ tag }, limit) : { tag };
    }
    if (connection.transaction?.awaitsSnapshot && (await this.lockedWithoutPlanning(bound.statement)))
      return { tag: 'LOCK TABLE' };
    const ownsTransaction = !connection.transaction;
    for (let attempts = 1; ; attempts++) {
      try {
        return await this.attempt(bound, answer, limit, company);
      } catch (error) {
        if (!(error instanceof Replan)) throw error;
        if (answer.hasRows || attempts === MAX_ATTEMPTS || (error.leftTraces && !ownsTransaction))
          throw changedMeanwhile();
        this.makeRoom(attempts);
        if (ownsTransaction) await connection.rollBack();
        else connection.transaction?.forgetUnusedSnapshot();
      }
    }
  }

  /** Runs a SELECT of the router's own making, for its rows. Its notices go to `answer`. */
  async evaluate(bound: Bound, answer: Answer, rows: Results['rows']): Promise<void> {
    const collector = {
      wantsColumns: false,
      hasRows: false,
      expect: (): void => {},
      columns: (): void => {},
      other: (message: Buffer): void => answer.other(message),
      rows: (buffer: Buffer, from: number, to: number): void => {
        collector.hasRows = true;
        rows(buffer, from, to);
      },
    };
    await this.execute(bound, collector, 0, 'pipeline').catch(withoutPosition);
  }

  /** Makes the plans in turn, from the cheapest, until one can run with the statement's values. */
  private async attempt(bound: Bound, answer: Answer, limit: number, company: Company): Promise<Outcome> {
    const { connection, preparer } = this;
    for (const mode of MODES) {
      const prepared = preparer.cached(bound.statement, mode) ?? (await preparer.prepare(bound.statement, mode));
      const { plan, description } = prepared;
      if (description && description.types.length > bound.binding.values.length) {
        throw new SqlError('42P02', `there is no parameter $${bound.binding.values.length + 1}`);
      }
      if (company === 'string' || (company === 'pipeline' && !(plan.kind === 'every-shard' && !plan.locks)))
        connection.begin(true);
      if (bound.binding.resultFormats.length > 0) await requirePortableBinary(connection, bound.binding, prepared);
      const spool = limit !== 0 && !streamsRows(plan) && description?.columns ? new Spool(answer) : undefined;
      const attempt = new Attempt(this, bound, prepared, spool ?? answer, streamsRows(plan) ? limit : 0);
      const next = dispatch(attempt);
      if (next instanceof Promise) return spool ? spool.finish(await next, limit) : next;
      if (next)
        return this.attempt(await supplied(attempt, next, this.cache), answer, limit, company).catch(withoutPosition);
    }
    throw new Error('no plan could run');
  }

  /** Planning would take the snapshot that REPEATABLE READ must take only after its first LOCKs. */
  private async lockedWithoutPlanning(statement: Statement): Promise<boolean> {
    const { transaction, channels } = this.connection;
    if (!transaction?.members.has(HOME_SHARD) || channels.pinned || !('LockStmt' in this.preparer.treeOf(statement)))
      return false;
    const work = { steps: [silentStep(statement.scanned.text)], effects: Effect.locksRows, withoutSnapshot: true };
    for (const shard of channels.shards.ids) throwIfFailed(await transaction.run(shard, work, IGNORE));
    return true;
  }

  private async describeSessionStatement(plan: SessionPlan, { scanned, types }: Statement): Promise<Description> {
    if (plan.kind !== 'show' && plan.kind !== 'cursor') return { ...NO_DESCRIPTION, types };
    const { connection } = this;
    const cursor = plan.kind === 'cursor' ? connection.transaction?.cursors.get(plan.name ?? '') : undefined;
    const described = new Described();
    const shard = plan.kind === 'show' ? connection.catalogShard : (cursor?.shard ?? HOME_SHARD);
    throwIfFailed(
      await connection.aside(shard, [describeStep(scanned.text, types)], described, { withoutSnapshot: true }),
    );
    if (!cursor || !described.columns || shard === HOME_SHARD) return described;
    return { types, columns: (await this.prepare(ownStatement(cursor.query))).description?.columns };
  }

  private async retrying<Result>(work: () => Promise<Result>): Promise<Result> {
    for (let attempts = 1; ; attempts++) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof Replan)) throw error;
        if (attempts === MAX_ATTEMPTS) throw changedMeanwhile();
        this.makeRoom(attempts);
      }
    }
  }

  /** Schema changes that follow each other without a break would leave no time to plan between them. */
  private makeRoom(attempts: number): void {
    const { channels, settings } = this.connection;
    if (attempts >= ATTEMPTS_BEFORE_LULL) channels.shards.lull(settings.identity.database);
  }
}

function withoutPosition(error: unknown): never {
  throw error instanceof SqlError ? error.with({ position: undefined }) : error;
}

export function transactionAborted(): SqlError {
  return new SqlError('25P02', 'current transaction is aborted, commands ignored until end of transaction block');
}

function changedMeanwhile(): SqlError {
  return retryable('could not serialize access: the schema changed, or a commit stalled, while this statement ran');
}
