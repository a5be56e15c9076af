import fc from 'fast-check';
import { test } from 'vitest';
import {
  bind,
  COPY_DONE,
  closePortal,
  closeStatement,
  copyData,
  describePortal,
  describeStatement,
  execute,
  extended,
  FLUSH,
  int32,
  join,
  parse,
  query,
  SYNC,
} from './support/messages.ts';
import type { Servers } from './support/servers.ts';

const SEED = Number(process.env.PROTOCOL_SEED ?? 1);
const RUNS = Number(process.env.PROTOCOL_RUNS ?? 120);

/** Each takes one integer. A part of its rows, and its error, are the same in whatever order the shards answer. */
const STATEMENTS = [
  'SELECT * FROM items WHERE id = $1',
  'SELECT 1 FROM items WHERE id > $1',
  'SELECT id, price FROM items WHERE id <> $1 ORDER BY id',
  'SELECT count(*) FROM items WHERE id >= $1',
  'SELECT generate_series(1, $1)',
  'INSERT INTO items (id) VALUES ($1)',
  'UPDATE items SET price = price + 1 WHERE id = $1 RETURNING price',
  "UPDATE items SET name = 'changed' WHERE id > $1 RETURNING name",
  'DELETE FROM items WHERE id = $1',
];

const COMMANDS = [
  ...['BEGIN', 'BEGIN', 'COMMIT', 'COMMIT', 'ROLLBACK', 'COMMIT AND CHAIN'],
  ...['SAVEPOINT s', 'ROLLBACK TO s', 'RELEASE s', 'DEALLOCATE ALL', 'SELEC', 'SELECT nothing FROM items', ''],
  ...[
    "SET application_name = 'set'",
    "SELECT set_config('TimeZone', 'Asia/Tokyo', true)",
    'RESET ALL',
    'SHOW TimeZone',
  ],
  "SELECT set_config('DateStyle', 'ISO, DMY', false)",
];

/** PostgreSQL leaves a failed query's own unnamed portal behind, which only changes the error for using it. */
const simple = (sql: string): Buffer => join(query(sql), closePortal());

const id = fc.integer({ min: 1, max: 12 });
const value = fc.oneof(id.map(String), id.map(int32));
const statement = fc.constantFrom('', 'a');
const portal = fc.constantFrom('', 'p');
const limit = fc.constantFrom(0, 1, 3);
const results = fc.constantFrom([], [1]);
const prepared = fc.constantFrom(...STATEMENTS);
const command = fc.constantFrom(...COMMANDS);
const spelt = fc.oneof(
  command,
  fc.tuple(prepared, id).map(([sql, number]) => sql.replace('$1', String(number))),
);

const binding = fc
  .record({ value, statement, portal, results })
  .map(({ value, ...options }) => ({ message: bind([value], options), ...options }));

const step = fc.oneof(
  { weight: 5, arbitrary: fc.constant(SYNC) },
  { weight: 3, arbitrary: fc.array(spelt, { minLength: 1, maxLength: 3 }).map((all) => simple(all.join('; '))) },
  fc.constant(query('ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ')),
  { weight: 3, arbitrary: command.map((sql) => extended(sql)) },
  { weight: 3, arbitrary: fc.tuple(prepared, value, results).map(([sql, one, as]) => extended(sql, [one], as)) },
  {
    weight: 4,
    arbitrary: fc
      .tuple(prepared, binding, limit)
      .map(([sql, { message, statement, portal }, rows]) =>
        join(closeStatement(statement), parse(sql, statement), message, execute(portal, rows)),
      ),
  },
  { weight: 3, arbitrary: fc.tuple(portal, limit).map(([name, rows]) => execute(name, rows)) },
  { weight: 2, arbitrary: binding.map(({ message }) => message) },
  fc.tuple(prepared, statement).map(([sql, name]) => parse(sql, name)),
  fc.oneof(statement.map(describeStatement), portal.map(describePortal)),
  fc.oneof(statement.map(closeStatement), portal.map(closePortal), fc.constant(FLUSH)),
  id.map((first) => join(query('COPY pairs FROM STDIN'), copyData(`${first}\t\\N\n${first + 1}\t\\N\n`), COPY_DONE)),
);

/** Readable in a failure's report. */
const printable = step.map((bytes) => Object.assign(Buffer.from(bytes), { [fc.toStringMethod]: () => spell(bytes) }));

function spell(bytes: Buffer): string {
  return `\n${bytes.toString('latin1').replace(/[^ -~]+/g, '·')}`;
}

export function testRandomScripts(servers: Servers): void {
  test(`random scripts get PostgreSQL's replies (PROTOCOL_SEED=${SEED})`, () =>
    fc.assert(
      fc.asyncProperty(fc.array(printable, { maxLength: 30, size: 'max' }), fc.boolean(), (script, singly) =>
        servers.expectSameOnItems([...script, SYNC], { singly }),
      ),
      { seed: SEED, numRuns: RUNS },
    ));
}
