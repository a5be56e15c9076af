import { keyHashSql } from '../../common/keys/hash-sql.ts';
import { queryStep, silentStep } from '../../common/link/steps.ts';
import { ownershipSql, parseSlices, type Slice, type SliceJson } from '../../common/slices.ts';
import { arrayText, quoteName } from '../../common/sql-text.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { Backend } from '../../common/wire/backend-messages.ts';
import { HEADER_SIZE } from '../../common/wire/reader.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import { Effect } from '../planner/effects.ts';
import { eachMessage, TextRows } from '../shards/receivers.ts';
import { IGNORE, type Receiver } from '../shards/shard-channel.ts';
import { requireTableAlike } from './agreement.ts';
import type { Attempt, Terms } from './attempt.ts';
import { CopyStream } from './copy-streams.ts';

export interface ConversionRequest {
  /** Its OID on the home shard. */
  readonly table: number;
  readonly kind: 'sharded' | 'reference';
  /** An array's text. Without it a sharded table goes by its primary key. */
  readonly key: string | null;
  readonly beside: string | null;
  /** Collocates it with the tables whose keys have the same types, as Citus does. */
  readonly useDefault: boolean;
}

interface Conversion {
  /** As SQL. */
  readonly table: string;
  readonly name: string;
  readonly key: readonly string[];
  readonly forcesRowSecurity: boolean;
  readonly collocation: number | null;
  readonly columns: readonly string[];
}

export const BEGIN_CHANGE = silentStep('SELECT tranche.begin_change()');
export const END_CHANGE = 'SELECT tranche.end_change()';
const WRITES: Terms = { effects: Effect.writes };

/** Under these settings every row is read, and as text that any session reads back exactly. */
const EXACT_READING = ['DateStyle = ISO', 'IntervalStyle = postgres', 'extra_float_digits = 3', 'row_security = off'];

function hashOf({ key }: Conversion, row = ''): string {
  return keyHashSql(key.map((column) => row + quoteName(column)));
}

async function copyRows(attempt: Attempt, conversion: Conversion, shard: number, where: string): Promise<void> {
  const { table } = conversion;
  const columns = conversion.columns.map(quoteName).join();
  const stream = new CopyStream(attempt, shard, [queryStep(`COPY ${table} (${columns}) FROM STDIN`)], WRITES);
  if (!(await stream.opened)) throw await stream.ended;
  stream.channel.onCopyCredit = attempt.connection.channels.resume;
  const pipe: Receiver = {
    get holding(): boolean {
      return stream.channel.copyBackedUp;
    },
    output: (messages) => {
      eachMessage(messages, 0, messages.length, (start, end) => {
        if (messages[start] === Backend.copyData) stream.out.bytes(messages, start + HEADER_SIZE, end);
      });
      stream.sendBatch();
    },
  };
  const steps = [
    silentStep('SAVEPOINT "tranche conversion"'),
    ...EXACT_READING.map((setting) => silentStep(`SET LOCAL ${setting}`)),
    queryStep(`COPY (SELECT ${columns} FROM ONLY ${table} WHERE ${where}) TO STDOUT`),
    silentStep('ROLLBACK TO "tranche conversion"'),
    silentStep('RELEASE "tranche conversion"'),
  ];
  await attempt.one(HOME_SHARD, steps, pipe, {}).catch(async (error) => {
    await stream.abort();
    throw error;
  });
  await stream.finish();
}

async function moveRows(
  attempt: Attempt,
  conversion: Conversion,
  slices: readonly Slice[],
  others: readonly number[],
): Promise<void> {
  if (attempt.connection.isolation !== 'read committed') {
    throw unsupported(
      `converting table ${conversion.table}, which has rows, needs READ COMMITTED`,
      'An older snapshot could miss some of them.',
    );
  }
  if (conversion.forcesRowSecurity) {
    throw unsupported(
      `the rows of table ${conversion.table} cannot be moved while it forces row security`,
      'Use NO FORCE ROW LEVEL SECURITY for the conversion, in the same transaction.',
    );
  }
  const owned = (shard: number): string =>
    slices.length > 0 ? ownershipSql(slices, shard, hashOf(conversion)) : 'true';
  for (const shard of others) await copyRows(attempt, conversion, shard, owned(shard));
  if (slices.length === 0) return;
  await attempt.one(
    HOME_SHARD,
    [silentStep(`DELETE FROM ONLY ${conversion.table} WHERE NOT ${owned(HOME_SHARD)}`)],
    IGNORE,
    WRITES,
  );
}

/** A shard never stores a row that it does not own, and a copy of a reference table notes how it changes. */
function guards(conversion: Conversion, slices: readonly Slice[], shard: number): string[] {
  const { table, key } = conversion;
  if (key.length === 0) {
    const transitions = {
      INSERT: 'NEW TABLE added',
      UPDATE: 'NEW TABLE added OLD TABLE removed',
      DELETE: 'OLD TABLE removed',
    };
    return Object.entries(transitions).map(
      ([event, tables]) =>
        `CREATE TRIGGER tranche_digest_${event} AFTER ${event} ON ${table} REFERENCING ${tables} EXECUTE FUNCTION tranche.digest_changes()`,
    );
  }
  const changed = key.map(quoteName).map((column) => `OLD.${column} OPERATOR(pg_catalog.<>) NEW.${column}`);
  const trigger = (name: string, event: string, when: string): string =>
    `CREATE TRIGGER ${name} AFTER ${event} ON ${table} FOR EACH ROW WHEN (${when}) EXECUTE FUNCTION tranche.refuse_row()`;
  return [
    `ALTER TABLE ${table} ${key.map((column) => `ALTER ${quoteName(column)} SET NOT NULL`).join()}`,
    trigger('tranche_owned_rows', 'INSERT', `NOT ${ownershipSql(slices, shard, hashOf(conversion, 'NEW.'))}`),
    trigger('tranche_fixed_key', 'UPDATE', changed.join(' OR ')),
  ];
}

/** Makes a standard table sharded or a reference table, in the open transaction. Returns its name. */
export async function convert(attempt: Attempt, request: ConversionRequest): Promise<string> {
  const { kind, useDefault } = request;
  const { shards } = attempt.prepared.scope.catalog;
  const planned = new TextRows();
  const values = [String(request.table), kind, request.key, request.beside, String(useDefault)];
  await attempt.one(
    HOME_SHARD,
    [queryStep('SELECT tranche.plan_conversion($1, $2, $3, $4, $5)', values)],
    planned,
    WRITES,
  );
  const conversion = JSON.parse(planned.value) as Conversion;

  const { table, key, collocation } = conversion;
  const begin = queryStep('SELECT tranche.begin_conversion($1, $2, $3, $4, $5), pg_catalog.pg_relation_size($1)', [
    ...[table, kind, arrayText(key)],
    ...[collocation === null ? null : String(collocation), String(useDefault)],
  ]);
  const jobs = shards.map((shard) => ({ shard, steps: [BEGIN_CHANGE, begin], receiver: new TextRows() }));
  await attempt.all(jobs, WRITES);
  const begun = jobs.map(({ receiver }) => JSON.parse(receiver.value) as { triggers: unknown; slices: SliceJson[] });
  const slices = parseSlices(begun[0]?.slices ?? []);
  const [home, ...others] = jobs.map(({ shard, receiver }) => ({ shard, hasPages: receiver.rows[0]?.[1] !== '0' }));
  // A standard table's rows are the home shard's. A trigger that DDL fired on every shard may have left others.
  const clearing = [silentStep(`DELETE FROM ONLY ${table}`)];
  await attempt.all(
    others.filter(({ hasPages }) => hasPages).map(({ shard }) => ({ shard, steps: clearing, receiver: IGNORE })),
    WRITES,
  );
  if (home?.hasPages)
    await moveRows(
      attempt,
      conversion,
      slices,
      others.map(({ shard }) => shard),
    );

  const ending = (shard: number, index: number) => [
    ...guards(conversion, slices, shard).map((sql) => silentStep(sql)),
    silentStep('SELECT tranche.end_conversion($1, $2)', [table, JSON.stringify(begun[index]?.triggers ?? {})]),
    silentStep(END_CHANGE),
  ];
  await attempt.all(
    shards.map((shard, index) => ({ shard, steps: ending(shard, index), receiver: IGNORE })),
    WRITES,
  );
  await requireTableAlike(attempt, table);
  return conversion.name;
}
