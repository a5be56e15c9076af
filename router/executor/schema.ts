import { RunFlag } from '../../common/link/frames.ts';
import { queryStep, silentStep } from '../../common/link/steps.ts';
import { tableId } from '../../common/link/table-ids.ts';
import { arrayText } from '../../common/sql-text.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import { Effect } from '../planner/effects.ts';
import type { EveryShardPlan, SchemaPlan } from '../planner/plan.ts';
import { wordsOf } from '../planner/words.ts';
import type { Settings } from '../session/settings.ts';
import { NO_RESULTS, Relay, TextRows } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import type { Transaction } from '../transaction/transaction.ts';
import { requireTableAlike } from './agreement.ts';
import type { Attempt, Outcome } from './attempt.ts';
import { BEGIN_CHANGE, type ConversionRequest, convert, END_CHANGE } from './conversion.ts';
import { givingWay } from './giving-way.ts';
import { jobsFor } from './scan.ts';

/** What the home shard's event triggers and conversion functions saw a statement do. */
interface Note {
  readonly temporary?: boolean | null;
  readonly permanent?: boolean | null;
  /** The session's temporary tables and types, as the statement found them. */
  readonly temporaryNames?: string[];
  readonly created?: number;
  readonly convert?: number;
  readonly kind?: ConversionRequest['kind'];
  readonly key?: string[];
  readonly beside?: string | null;
  readonly useDefault?: boolean;
}

/** `{a,b}` as PostgreSQL writes an array, or `a, b` as people do. */
function keyArray(setting: string): string | null {
  const text = setting.trim();
  if (text === '' || text.startsWith('{')) return text || null;
  return `{${text}}`;
}

function requestOf(note: Note, settings: Settings): ConversionRequest | undefined {
  if (note.convert !== undefined) {
    const { convert: table, kind = 'sharded', key, beside = null, useDefault = false } = note;
    return { table, kind, key: key ? arrayText(key) : null, beside, useDefault };
  }
  const setting = (name: string): string => settings.get(`tranche.create_table_${name}`) ?? '';
  const kind = setting('mode').toLowerCase();
  if (note.created === undefined || (kind !== 'sharded' && kind !== 'reference')) return undefined;
  const beside = kind === 'sharded' ? setting('collocate_with') || null : null;
  return { table: note.created, kind, key: keyArray(setting('shard_key')), beside, useDefault: false };
}

/** Only the home shard has the session's temporary objects. Elsewhere their names would mean other objects, or none. */
function refuseTemporaryNames(sql: string, temporary: readonly string[]): void {
  const words = temporary.length > 0 ? (wordsOf(sql) ?? temporary) : [];
  const used = words.find(
    (word, index) => word === 'pg_temp' || (temporary.includes(word) && words[index - 1] !== '.'),
  );
  if (used === undefined) return;
  throw unsupported(
    `a statement that names the temporary object "${used}" cannot also change the permanent schema`,
    'Use a statement for each, and fill a new table with INSERT … SELECT.',
  );
}

export function runSchema(attempt: Attempt, plan: SchemaPlan): Promise<Outcome> {
  const transaction = attempt.connection.begin(true, { isolation: 'read committed' });
  return givingWay(attempt, transaction, (each) => changeSchema(each, plan, transaction));
}

async function changeSchema(attempt: Attempt, plan: SchemaPlan, transaction: Transaction): Promise<Outcome> {
  const { connection, answer, executor } = attempt;
  const { shards } = attempt.prepared.scope.catalog;
  // It needs no place in the gate: its table locks order it, and its commit counts as writing everything.
  const terms = { effects: plan.effects | Effect.writes, flags: RunFlag.changesSchema };
  const relay = new Relay(answer);
  const { statement } = attempt.bound;
  if (plan.probe) {
    const trial = [
      plan.probe,
      'SELECT tranche.check_schema(true)',
      'ROLLBACK TO "tranche probe"',
      'RELEASE "tranche probe"',
    ];
    const steps = [silentStep('SAVEPOINT "tranche probe"'), BEGIN_CHANGE, ...trial.map((sql) => silentStep(sql))];
    await attempt.one(HOME_SHARD, steps, IGNORE, terms);
  }
  answer.expect(attempt.prepared, false);
  await attempt.one(HOME_SHARD, [BEGIN_CHANGE, attempt.step(statement.scanned.text, statement.types)], relay, {
    ...terms,
    verbatim: true,
  });
  const noted = new TextRows();
  await attempt.one(HOME_SHARD, [queryStep(END_CHANGE)], noted, terms);
  const notes = JSON.parse(noted.value) as Note[];
  executor.preparer.schemaChanged();
  if (notes.some(({ temporary }) => temporary) && !notes.some(({ permanent }) => permanent)) {
    await attempt.one(HOME_SHARD, [], IGNORE, { effects: Effect.pins });
    return { tag: relay.tag };
  }

  if (plan.elsewhere !== undefined)
    refuseTemporaryNames(
      plan.elsewhere,
      notes.flatMap((note) => note.temporaryNames ?? []),
    );
  const mayHaveDropped = transaction.schemaChange !== undefined && !attempt.prepared.scope.catalog.distributed;
  const change = { moved: [], converted: false, logins: false, ...transaction.schemaChange };
  change.moved = [...change.moved, ...plan.moved.map(tableId)];
  change.logins ||= plan.logins;
  transaction.schemaChange = change;
  const others = shards.filter((shard) => shard !== HOME_SHARD);
  const jobs = plan.elsewhere === undefined ? [] : await jobsFor(attempt, others, plan.elsewhere, () => NO_RESULTS);
  await attempt.all(
    jobs.map((job) => ({ ...job, steps: [BEGIN_CHANGE, ...job.steps, silentStep(END_CHANGE)] })),
    terms,
  );
  if (plan.altered) await requireTableAlike(attempt, plan.altered);
  for (const note of notes) {
    const request = requestOf(note, connection.settings);
    const name = request && (await convert(attempt, request));
    // Nobody else can have planned with a new table, unless with one of its name that this transaction dropped.
    if (name === undefined || (note.convert === undefined && !mayHaveDropped)) continue;
    change.moved = [...change.moved, tableId(name)];
    change.converted ||= note.convert !== undefined;
  }
  await attempt.one(HOME_SHARD, [silentStep('SELECT tranche.check_schema(false)')], IGNORE, terms);
  return { tag: relay.tag };
}

export function runOnEveryShard(attempt: Attempt, plan: EveryShardPlan): Promise<Outcome> {
  const { transaction } = attempt.connection;
  const run = (each: Attempt): Promise<Outcome> => runEverywhere(each, plan);
  // Giving way takes a snapshot, which at the other levels must come after the transaction's first locks.
  return plan.locks && transaction?.isolation === 'read committed'
    ? givingWay(attempt, transaction, run)
    : run(attempt);
}

async function runEverywhere(attempt: Attempt, { locks, homeOnly }: EveryShardPlan): Promise<Outcome> {
  const shards = homeOnly ? [HOME_SHARD] : attempt.prepared.scope.catalog.shards;
  const { transaction } = attempt.connection;
  if (transaction) transaction.version = attempt.prepared.scope.catalog.version;
  // A shard that joined inside a savepoint could not import the transaction's snapshot later.
  if (!locks || transaction?.history.lastSavepoint !== undefined) await attempt.enter([]);
  const { text } = attempt.bound.statement.scanned;
  const jobs = await jobsFor(attempt, shards, text, () => attempt.answer);
  const terms = { effects: locks ? Effect.locksRows : Effect.writes, withoutSnapshot: locks, verbatim: true };
  // Locks are taken on the home shard first, as for DDL, so that two sessions do not each get half of them.
  if (locks) await attempt.all(jobs.slice(0, 1), terms);
  await attempt.all(locks ? jobs.slice(1) : jobs, terms);
  return { tag: jobs[0]?.receiver.tag ?? '' };
}
