import { Action } from '../../common/link/frames.ts';
import { queryStep, silentStep } from '../../common/link/steps.ts';
import { quoteName } from '../../common/sql-text.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import type { SetConfigPlan } from '../planner/plan.ts';
import { footprintOf } from '../planner/routing.ts';
import { checkSetting } from '../planner/session.ts';
import { type SettingChange, settingSql } from '../session/settings.ts';
import { Relay, TextRows } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import { TRIAL } from '../transaction/connection.ts';
import type { Transaction } from '../transaction/transaction.ts';
import type { Attempt, Outcome } from './attempt.ts';
import type { Of, SessionStatement } from './session-statements.ts';
import { outsideBlock } from './transaction-statements.ts';

/** Has PostgreSQL check the statement and spell out the values, which is all that other backends need. */
export async function set(statement: SessionStatement, { names, local }: Of<'set'>): Promise<string> {
  const { connection } = statement.executor;
  const shard = connection.catalogShard;
  const undo = names.map((name) => connection.settings.declare(name));
  const shown = new TextRows();
  const steps = [silentStep(statement.text), ...names.map((name) => queryStep(`SHOW ${quoteName(name)}`))];
  await connection.insist(undefined, steps, shown, { ...TRIAL, soils: !local }).catch((error) => {
    for (const undeclare of undo) undeclare();
    throw error;
  });
  const changes = names.flatMap((name, index) => connection.settings.sets(name, shown.rows[index]?.[0] ?? '', local));
  await change(statement, changes, local, shard);
  return 'SET';
}

export async function reset(statement: SessionStatement, { name, local, tag }: Of<'reset'>): Promise<string> {
  const { connection } = statement.executor;
  const changes = connection.settings.resets(name, local);
  if (name !== undefined && !connection.settings.wasSet(name)) {
    const steps = changes.map((change) => silentStep(settingSql(change)));
    await connection.insist(undefined, steps, IGNORE, TRIAL);
  }
  await change(statement, changes, local);
  return tag;
}

async function change(
  statement: SessionStatement,
  changes: readonly SettingChange[],
  local: boolean,
  ranOn?: number,
): Promise<void> {
  const { transaction, settings } = statement.executor.connection;
  if (transaction) await recordChanges(transaction, changes, ranOn);
  else if (local) statement.warn(outsideBlock('SET LOCAL'));
  else settings.keep(changes);
}

export async function show(statement: SessionStatement): Promise<string> {
  const { connection } = statement.executor;
  const relay = new Relay(statement.answer);
  const step = { ...queryStep(statement.text, [], Action.describe), binding: statement.bound.encoded };
  statement.answer.expect(undefined, false);
  await connection.insist(undefined, [step], relay, { withoutSnapshot: true });
  return relay.tag;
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
      reset ? connection.settings.resets(name, local) : connection.settings.sets(name, value, local),
      undefined,
    );
  }
  return { tag: relay.tag };
}
