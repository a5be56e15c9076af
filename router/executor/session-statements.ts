import { Action, RunFlag } from '../../common/link/frames.ts';
import { queryStep, silentStep } from '../../common/link/steps.ts';
import { quoteName } from '../../common/sql-text.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { Backend, writeError } from '../../common/wire/backend-messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { Effect } from '../planner/effects.ts';
import type { Characteristics, SessionPlan, SetConfigPlan } from '../planner/plan.ts';
import { footprintOf } from '../planner/routing.ts';
import { checkSetting } from '../planner/session.ts';
import { type SettingChange, settingSql } from '../session/settings.ts';
import { Relay, TextRows } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import { characteristicsSql } from '../transaction/history.ts';
import type { Transaction } from '../transaction/transaction.ts';
import { throwIfFailed } from '../transaction/work.ts';
import type { Answer, Attempt, Outcome } from './attempt.ts';
import type { Executor } from './executor.ts';
import { type Bound, ownStatement } from './statement.ts';

type Of<Kind extends SessionPlan['kind']> = Extract<SessionPlan, { kind: Kind }>;

export function outsideBlock(what: string): SqlError {
  return new SqlError('25P01', `${what} can only be used in transaction blocks`);
}

/** Runs the statements that act on the session and its transaction, and not on tables. */
export class SessionStatement {
  constructor(
    private readonly executor: Executor,
    private readonly bound: Bound,
    private readonly answer: Answer,
  ) {}

  /** Returns the command tag. */
  run(plan: SessionPlan): Promise<string> {
    switch (plan.kind) {
      case 'begin':
        return this.begin(plan);
      case 'end':
        return this.end(plan);
      case 'savepoint':
        return this.savepoint(plan);
      case 'set-transaction':
        return this.setTransaction(plan.characteristics).then(() => 'SET');
      case 'set-constraints':
        return this.setConstraints();
      case 'set':
        return this.set(plan);
      case 'reset':
        return this.reset(plan);
      case 'show':
        return this.show();
      case 'discard':
        return this.discard(plan);
      case 'deallocate':
        this.executor.client.deallocate(plan.name);
        return Promise.resolve(plan.name === undefined ? 'DEALLOCATE ALL' : 'DEALLOCATE');
      case 'cursor':
        return this.cursor(plan);
    }
  }

  private get text(): string {
    return this.bound.statement.scanned.text;
  }

  private warn(warning: SqlError): void {
    if (this.executor.connection.settings.get('client_min_messages') === 'error') return;
    const out = new Writer(256);
    writeError(out, warning.with({ severity: 'WARNING' }), Backend.notice);
    this.answer.other(out.take());
  }

  private async begin({ tag, characteristics }: Of<'begin'>): Promise<string> {
    const { connection } = this.executor;
    const { transaction } = connection;
    if (!transaction) connection.begin(false, characteristics);
    else {
      if (!transaction.implicit) this.warn(new SqlError('25001', 'there is already a transaction in progress'));
      transaction.implicit = false;
      await this.setTransaction(characteristics);
    }
    return tag;
  }

  private async end({ commit, chain }: Of<'end'>): Promise<string> {
    const { connection } = this.executor;
    const { transaction } = connection;
    const verb = commit ? 'COMMIT' : 'ROLLBACK';
    if (!transaction || transaction.implicit) {
      if (chain) throw outsideBlock(`${verb} AND CHAIN`);
      this.warn(new SqlError('25P01', 'there is no transaction in progress'));
    }
    const commits = commit && !transaction?.failed;
    await (commits ? connection.commit() : connection.rollBack());
    if (chain) connection.begin(false, transaction?.characteristics);
    return commits ? 'COMMIT' : 'ROLLBACK';
  }

  private async savepoint({ verb, name }: Of<'savepoint'>): Promise<string> {
    const { connection, preparer } = this.executor;
    const { transaction } = connection;
    if (!transaction || transaction.implicit) {
      throw outsideBlock(verb === 'SAVEPOINT' ? verb : `${verb}${verb === 'ROLLBACK' ? ' TO' : ''} SAVEPOINT`);
    }
    if (verb === 'RELEASE') await transaction.release(name);
    else if (verb === 'ROLLBACK') {
      await transaction.rollBackTo(name);
      transaction.failed = false;
      if (transaction.schemaChange || connection.channels.pinned) preparer.schemaChanged();
    } else {
      await transaction.importOnMembers();
      await transaction.record({ kind: 'savepoint', name });
    }
    return verb;
  }

  private async setTransaction(characteristics: Characteristics): Promise<void> {
    const { transaction } = this.executor.connection;
    if (!transaction) return this.warn(outsideBlock('SET TRANSACTION'));
    const sql = characteristicsSql(characteristics);
    if (sql === '') return;
    const inSavepoint = transaction.history.lastSavepoint !== undefined;
    if (
      (characteristics.isolation ?? transaction.isolation) !== transaction.isolation &&
      (transaction.hasQueried || inSavepoint)
    ) {
      const when = transaction.hasQueried
        ? 'must be called before any query'
        : 'must not be called in a subtransaction';
      throw new SqlError('25001', `SET TRANSACTION ISOLATION LEVEL ${when}`);
    }
    if (inSavepoint) return transaction.record({ kind: 'statement', sql: `SET TRANSACTION ${sql}` });
    await transaction.everywhere(`SET TRANSACTION ${sql}`);
    transaction.characteristics = { ...transaction.characteristics, ...characteristics };
  }

  private async setConstraints(): Promise<string> {
    const { connection } = this.executor;
    const shard = connection.catalogShard;
    if (!connection.transaction) this.warn(outsideBlock('SET CONSTRAINTS'));
    throwIfFailed(
      await connection.aside(shard, [silentStep(this.text)], IGNORE, { undo: true, withoutSnapshot: true }),
    );
    await connection.transaction?.record({ kind: 'statement', sql: this.text }, shard);
    return 'SET CONSTRAINTS';
  }

  /** Has PostgreSQL check the statement and spell out the values, which is all that other backends need. */
  private async set({ names, local }: Of<'set'>): Promise<string> {
    const { connection } = this.executor;
    const shard = connection.catalogShard;
    const undo = names.map((name) => connection.settings.declare(name));
    const shown = new TextRows();
    const steps = [silentStep(this.text), ...names.map((name) => queryStep(`SHOW ${quoteName(name)}`))];
    const { error } = await connection.aside(shard, steps, shown, { undo: true, withoutSnapshot: true });
    if (error) for (const undeclare of undo) undeclare();
    if (error) throw error;
    const changes = names.map((name, index) => ({ name, value: shown.rows[index]?.[0] ?? '', local }));
    await this.change(changes, local, shard);
    return 'SET';
  }

  private async reset({ name, local, tag }: Of<'reset'>): Promise<string> {
    const { connection } = this.executor;
    const changes = connection.settings.resets(name, local);
    if (name !== undefined && connection.settings.get(name) === undefined) {
      const steps = changes.map((change) => silentStep(settingSql(change)));
      throwIfFailed(
        await connection.aside(connection.catalogShard, steps, IGNORE, { undo: true, withoutSnapshot: true }),
      );
    }
    await this.change(changes, local);
    return tag;
  }

  private async change(changes: readonly SettingChange[], local: boolean, ranOn?: number): Promise<void> {
    const { transaction, settings } = this.executor.connection;
    if (transaction) await recordChanges(transaction, changes, ranOn);
    else if (local) this.warn(outsideBlock('SET LOCAL'));
    else settings.keep(changes);
  }

  private async show(): Promise<string> {
    const { connection } = this.executor;
    const relay = new Relay(this.answer);
    const step = { ...queryStep(this.text, [], Action.describe), binding: this.bound.encoded };
    this.answer.expect(undefined, false);
    throwIfFailed(await connection.aside(connection.catalogShard, [step], relay, { withoutSnapshot: true }));
    return relay.tag;
  }

  private async discard({ what }: Of<'discard'>): Promise<string> {
    const { connection, client, preparer } = this.executor;
    const { channels, settings } = connection;
    if (what === 'ALL') {
      if (connection.transaction) throw new SqlError('25001', 'DISCARD ALL cannot run inside a transaction block');
      // Its advisory locks must be gone by the time that the client hears of it.
      if (channels.pinned) await connection.ask(HOME_SHARD, 'SELECT pg_catalog.pg_advisory_unlock_all()');
      channels.close();
      client.deallocate(undefined);
      settings.keep([...settings.resets(undefined, false), ...settings.resets('session_authorization', false)]);
    } else if (what !== 'PLANS') {
      const { transaction } = connection;
      if (transaction?.awaitsSnapshot) await transaction.takeSnapshot([HOME_SHARD]);
      const work = { steps: [silentStep(this.text)], effects: Effect.writes, flags: RunFlag.sequences };
      throwIfFailed(await connection.run(HOME_SHARD, work, IGNORE));
    }
    preparer.schemaChanged();
    return `DISCARD ${what}`;
  }

  /** A cursor that the router did not see declared was opened by a function, or WITH HOLD, on the home shard. */
  private async cursor({ name, closes }: Of<'cursor'>): Promise<string> {
    const { connection } = this.executor;
    const { transaction } = connection;
    if (name === undefined) await transaction?.everywhere(this.text, HOME_SHARD);
    const cursor = name === undefined ? undefined : transaction?.cursors.get(name);
    const shard = cursor?.shard ?? HOME_SHARD;
    const needsOids = cursor && shard !== HOME_SHARD && !closes;
    this.answer.expect(needsOids ? await this.executor.prepare(ownStatement(cursor.query)) : undefined, false);
    const relay = new Relay(this.answer);
    const steps = [{ ...queryStep(this.text, [], Action.describe), binding: this.bound.encoded }];
    const isMember = transaction?.members.has(shard);
    throwIfFailed(await (isMember ? connection.run(shard, { steps }, relay) : connection.aside(shard, steps, relay)));
    if (closes && name !== undefined) transaction?.cursors.delete(name);
    return relay.tag;
  }
}

async function recordChanges(
  transaction: Transaction,
  changes: readonly SettingChange[],
  ranOn: number | undefined,
): Promise<void> {
  for (const change of changes) await transaction.record({ kind: 'setting', change }, ranOn);
}

/** Runs in a transaction, so that the backend is still the session's when the router learns what was set. */
export async function runSetConfig(attempt: Attempt, { sql, reach }: SetConfigPlan): Promise<Outcome> {
  const { connection, answer } = attempt;
  const transaction = connection.begin(true);
  await attempt.enter([]);
  const relay = new Relay(answer);
  const noted = new TextRows();
  const terms = { effects: reach.effects, footprint: footprintOf(reach) };
  answer.expect(attempt.prepared, true);
  await attempt.one(HOME_SHARD, [attempt.step(sql, attempt.resolvedTypes)], relay, terms);
  await attempt.one(HOME_SHARD, [queryStep('SELECT tranche.take_notes()')], noted, {});
  const notes = JSON.parse(noted.value) as (SettingChange & { readonly reset: boolean })[];
  for (const { name: givenName, value, local, reset } of notes) {
    const name = givenName.toLowerCase();
    checkSetting(name, value ?? undefined);
    connection.settings.declare(name);
    await recordChanges(
      transaction,
      reset ? connection.settings.resets(name, local) : [{ name, value, local }],
      undefined,
    );
  }
  return { tag: relay.tag };
}
