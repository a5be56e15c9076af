import type pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPostgres, type TestPostgres } from '../../common/testing/postgres.ts';
import { Random } from '../simulation/random.ts';
import { anomalies } from './support/anomalies.ts';
import { connect, eventually, LOCK_WAITERS, outcome, Rig } from './support/rig.ts';
import { type Line, play, type Request, type Server } from './support/script.ts';

const TABLES = `
  CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v < 1000));
  CREATE TABLE late (id int, v int, UNIQUE (id, v) DEFERRABLE INITIALLY DEFERRED);
  CREATE TABLE shared (id int PRIMARY KEY, v int);
  CREATE TABLE plain (id int PRIMARY KEY, v int)`;
const ALL = 'SELECT id, v FROM t ORDER BY id';

let rig: Rig;
let postgres: TestPostgres;
let watcher: pg.Client;
let oracle: Server;
/** Keys on shards 1, 2 and 0, and then another on each. */
let a: number, b: number, c: number, d: number, e: number, f: number;

beforeAll(async () => {
  [rig, postgres] = await Promise.all([Rig.start(), startPostgres()]);
  watcher = await connect(postgres.url);
  oracle = {
    client: () => connect(postgres.url),
    lockWaiters: (count) => eventually(async () => expect((await watcher.query(LOCK_WAITERS)).rowCount).toBe(count)),
  };
  await watcher.query(TABLES);
  await (await rig.client()).query(`${TABLES}; SELECT create_distributed_table('t', 'id');
    SELECT create_distributed_table('late', 'id'); SELECT create_reference_table('shared')`);
  [a, b, c, d, e, f] = [rig.key(1), rig.key(2), rig.key(0), rig.key(1, 1), rig.key(2, 1), rig.key(0, 1)];
});

afterAll(async () => {
  await watcher?.end();
  await Promise.all([rig?.stop(), postgres?.stop()]);
});

function opening(): string {
  return `DELETE FROM t; DELETE FROM late; DELETE FROM shared; DELETE FROM plain;
    INSERT INTO t VALUES (${a}, 10), (${b}, 20), (${c}, 30); INSERT INTO shared VALUES (1, 0); INSERT INTO plain VALUES (1, 0)`;
}

async function expectAsPostgres(lines: readonly Line[]) {
  const ending = `${ALL}; SELECT * FROM late ORDER BY 1, 2; SELECT * FROM shared; SELECT * FROM plain`;
  const script: Line[] = [[0, opening()], ...lines, [9, ending]];
  const expected = await play(oracle, script);
  expect(await play(rig, script)).toEqual(expected);
  return expected.join('\n');
}

const alone = (...requests: Request[]) => requests.map((request): Line => [1, request]);
const bump = (id: number) => `UPDATE t SET v = v + 1 WHERE id = ${id}`;
const breakCheck = (id: number) => `UPDATE t SET v = 1000 WHERE id = ${id}`;

describe.each(['READ COMMITTED', 'REPEATABLE READ'])('under %s, with the rows on different shards', (level) => {
  test.each(Object.keys(anomalies(0, 0, 0, 0)))('%s ends as on PostgreSQL', async (name) => {
    const begins = [1, 2, 3].map((session): Line => [session, `BEGIN ISOLATION LEVEL ${level}`]);
    await expectAsPostgres([...begins, ...(anomalies(a, b, d, e)[name] ?? [])]);
  });

  test('random savepoints, errors, strings and pipelines end as on PostgreSQL', async () => {
    for (let seed = 1; seed <= Number(process.env.SCRIPT_RUNS ?? 8); seed++) {
      const random = new Random(seed);
      const key = () => random.pick([a, b, c, d, e, f]);
      const savepoint = () => random.pick(['x', 'y']);
      const makers = [
        ...[() => 'BEGIN', () => 'BEGIN', () => 'COMMIT', () => 'COMMIT AND CHAIN', () => 'ROLLBACK'],
        ...[() => `SAVEPOINT ${savepoint()}`, () => `SAVEPOINT ${savepoint()}`, () => `RELEASE ${savepoint()}`],
        ...[() => `ROLLBACK TO ${savepoint()}`, () => `ROLLBACK TO ${savepoint()}`],
        ...[() => bump(key()), () => bump(key()), () => bump(key()), () => breakCheck(key())],
        ...[() => ALL, () => 'SELECT sum(v), count(*) FROM t', () => `SELECT v FROM t WHERE id = ${key()}`],
        () => 'UPDATE t SET v = v + 2',
        () => `DELETE FROM t WHERE v % 7 = ${random.below(7)}`,
        () => `INSERT INTO t VALUES (${key()}, 1), (${key()}, 2)`,
        () => `INSERT INTO late VALUES (${key()}, ${random.below(2)})`,
        () => `UPDATE ${random.pick(['shared', 'plain'])} SET v = v + 1`,
        () => `SET ${random.pick(['', 'LOCAL'])} lock_timeout = '${10 + random.below(9)}s'`,
        () => `SELECT current_setting('lock_timeout') FROM t WHERE id = ${key()}`,
      ];
      const request = (): Request => {
        const statements = Array.from({ length: 1 + random.below(4) }, () => random.pick(makers)());
        return random.pick<Request>([statements[0] as string, statements.join('; '), statements]);
      };
      const requests = Array.from({ length: 40 }, request);
      await expectAsPostgres(
        alone(`SET default_transaction_isolation = '${level}'; SET client_min_messages = error`, ...requests, 'COMMIT'),
      );
    }
  });

  test('a shard that joins inside savepoints rolls back with them', async () => {
    await expectAsPostgres(
      alone(
        ...[`BEGIN ISOLATION LEVEL ${level}`, bump(a), 'SAVEPOINT x', bump(a), 'SAVEPOINT y', bump(b), 'RELEASE y'],
        ...[breakCheck(c), ALL, 'ROLLBACK TO y', 'ROLLBACK TO x', ALL, bump(c), 'COMMIT'],
      ),
    );
  });
});

test('a string or a pipeline is one transaction', async () => {
  const failing = [bump(a), bump(b), breakCheck(c), bump(a)];
  const split = [bump(a), bump(b), 'COMMIT', bump(c), 'BEGIN', bump(a), 'ROLLBACK', bump(b), 'SELECT 1 / 0'];
  await expectAsPostgres(alone(failing, ALL, failing.join(';'), ALL, split, ALL, split.join(';')));
});

test('a deferred constraint that fails on any shard undoes the others', async () => {
  const failingOn = (id: number) => [
    'BEGIN',
    bump(a),
    bump(b),
    bump(c),
    `INSERT INTO late VALUES (${id}, 1), (${id}, 1)`,
  ];
  expect(await expectAsPostgres(alone(...[a, b, c].flatMap((id) => [...failingOn(id), 'COMMIT'])))).toContain('23505');
});

test('a transaction that is made read-only after writing to two shards is refused whole', async () => {
  const script = alone(
    opening(),
    `BEGIN; ${bump(a)}; ${bump(b)}; SET TRANSACTION READ ONLY`,
    'COMMIT',
    'SELECT sum(v) FROM t',
  );
  expect((await play(rig, script)).slice(2)).toEqual([
    expect.stringMatching(/25006 \[I]$/),
    expect.stringContaining('(60)'),
  ]);
});

test('an error that speaks of snapshots keeps its code', async () => {
  await expectAsPostgres(
    alone('BEGIN ISOLATION LEVEL REPEATABLE READ', `SELECT ('snapshot' || v)::int FROM t WHERE id = ${a}`),
  );
});

test("a setting made in a transaction is its session's alone, and goes if the commit fails", async () => {
  const show = `SELECT current_setting('lock_timeout') FROM t WHERE id = ${c}`;
  const set = (seconds: number) => `BEGIN; ${show}; SET lock_timeout = '${seconds}s'`;
  const fail = `INSERT INTO late VALUES (${a}, 1), (${a}, 1); COMMIT`;
  await expectAsPostgres([
    [2, show],
    [1, `BEGIN; ${bump(c)}; SET lock_timeout = '11s'; COMMIT`],
    [2, show],
    ...alone(`${set(12)}; ${fail}`, show, 'LISTEN pinned', `${set(13)}; ${fail}`, show),
  ]);
});

test('an error frees the locks on every shard at once', async () => {
  await expectAsPostgres([
    [1, `BEGIN; ${bump(a)}; SAVEPOINT x; ${bump(b)}`],
    [2, bump(b), 'waits'],
    [1, breakCheck(c)],
    [2, bump(a), 'waits'],
    [1, 'ROLLBACK TO x; COMMIT'],
    [2, ALL],
  ]);
});

test.each(['ALTER TABLE t ALTER v SET DEFAULT 1', 'TRUNCATE t', 'BEGIN; LOCK t; COMMIT'])(
  '%s waits for a transaction that goes on to another shard',
  async (change) => {
    await expectAsPostgres([
      [1, `BEGIN; ${bump(a)}`],
      [2, change, 'waits'],
      [1, bump(c)],
      [1, 'COMMIT'],
      [2, ALL],
    ]);
  },
);

test('a schema change waits for a transaction whose next statement has yet to be planned', async () => {
  await expectAsPostgres([
    [1, `BEGIN; ${bump(a)}`],
    [2, 'ALTER TABLE t ALTER v SET DEFAULT 2', 'waits'],
    [1, `SELECT v AS never_planned FROM t WHERE id = ${a}`],
    [1, 'COMMIT'],
  ]);
});

describe('a deadlock has one victim', () => {
  /** Each session runs its first statement, and then all run their second. */
  async function deadlock(pairs: readonly (readonly [string, string])[]) {
    await play(rig, [[0, opening()]]);
    const clients = await Promise.all(pairs.map((_, number) => rig.client(number)));
    for (const [number, client] of clients.entries()) await client.query(`BEGIN; ${pairs[number]?.[0]}`);
    const outcomes = clients.map(async (client, number) => {
      const result = await outcome(client.query(pairs[number]?.[1] as string));
      // The victim says nothing more: the others must not need its ROLLBACK.
      if (result === 'ok') await client.query('ROLLBACK');
      return result;
    });
    return Promise.all(outcomes);
  }

  test('on two shards', async () => {
    expect(
      await deadlock([
        [bump(a), bump(b)],
        [bump(b), bump(a)],
      ]),
    ).toEqual(['ok', '40P01']);
  });

  test('on three shards', async () => {
    expect(
      await deadlock([
        [bump(a), bump(b)],
        [bump(b), bump(c)],
        [bump(c), bump(a)],
      ]),
    ).toEqual(['ok', 'ok', '40P01']);
  });

  test('between UPDATEs of every shard', async () => {
    const all = 'UPDATE t SET v = v + 1';
    expect(
      await deadlock([
        [bump(a), all],
        [bump(b), all],
      ]),
    ).toEqual(['ok', '40P01']);
  });

  test('between deferred constraints', async () => {
    const insert = (id: number) => `INSERT INTO late VALUES (${id}, 1)`;
    const outcomes = await deadlock([
      [insert(a), `${insert(b)}; COMMIT`],
      [insert(b), `${insert(a)}; COMMIT`],
    ]);
    expect(outcomes).toEqual(['ok', '40P01']);
  });

  test('through a reference table', async () => {
    const shared = 'UPDATE shared SET v = v + 1';
    expect(
      await deadlock([
        [shared, bump(b)],
        [bump(b), shared],
      ]),
    ).toEqual(['ok', '40P01']);
  });

  test('through a schema change', async () => {
    const outcomes = await deadlock([
      ['LOCK plain', 'TRUNCATE t'],
      [bump(a), 'SELECT * FROM plain'],
    ]);
    expect(outcomes.toSorted()).toEqual(['40P01', 'ok']);
  });
});
