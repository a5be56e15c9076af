import { Action, RunFlag } from '../../common/link/frames.ts';
import { queryStep, silentStep } from '../../common/link/steps.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { Backend, writeError } from '../../common/wire/backend-messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { Effect } from '../planner/effects.ts';
import type { SessionPlan } from '../planner/plan.ts';
import { Relay } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import { throwIfFailed } from '../transaction/work.ts';
import type { Answer } from './attempt.ts';
import type { Executor } from './executor.ts';
import { reset, set, show } from './setting-statements.ts';
import { type Bound, ownStatement } from './statement.ts';
import { begin, end, savepoint, setConstraints, setTransaction } from './transaction-statements.ts';

export type Of<Kind extends SessionPlan['kind']> = Extract<SessionPlan, { kind: Kind }>;

/** Runs the statements that act on the session and its transaction, and not on tables. */
export class SessionStatement {
  constructor(
    readonly executor: Executor,
    readonly bound: Bound,
    readonly answer: Answer,
  ) {}

  /** Returns the command tag. */
  run(plan: SessionPlan): Promise<string> {
    switch (plan.kind) {
      case 'begin':
        return begin(this, plan);
      case 'end':
        return end(this, plan);
      case 'savepoint':
        return savepoint(this, plan);
      case 'set-transaction':
        return setTransaction(this, plan.characteristics).then(() => 'SET');
      case 'set-constraints':
        return setConstraints(this);
      case 'set':
        return set(this, plan);
      case 'reset':
        return reset(this, plan);
      case 'show':
        return show(this);
      case 'discard':
        return this.discard(plan);
      case 'deallocate':
        this.executor.client.deallocate(plan.name);
        return Promise.resolve(plan.name === undefined ? 'DEALLOCATE ALL' : 'DEALLOCATE');
      case 'cursor':
        return this.cursor(plan);
    }
  }

  get text(): string {
    return this.bound.statement.scanned.text;
  }

  warn(warning: SqlError): void {
    if (this.executor.connection.settings.get('client_min_messages') === 'error') return;
    const out = new Writer(256);
    writeError(out, warning.with({ severity: 'WARNING' }), Backend.notice);
    this.answer.other(out.take());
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
      // It takes an open channel to hear that the session's role has been dropped.
      await connection.ask(connection.catalogShard, 'SELECT');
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
