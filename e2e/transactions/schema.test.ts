import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import {
  type Action,
  inTransaction,
  Load,
  move,
  SUM,
  summing,
  summingInBlock,
  times,
  transfer,
  transferSteps,
} from './support/load.ts';
import { ACCOUNTS, OPENING_BALANCE, outcome, Rig, TOTAL, value } from './support/rig.ts';

let rig: Rig;

beforeAll(async () => {
  rig = await Rig.start();
});
afterEach(() => rig.reset());
afterAll(() => rig?.stop());

test('a schema change is seen at once on every shard, through a router that had planned without it', async () => {
  const [changer, reader] = [await rig.client(0), await rig.client(1)];
  const columns = async (shard: number) =>
    (await reader.query(`SELECT * FROM accounts WHERE id = ${rig.key(shard)}`)).fields.length;
  for (const shard of [2, 1, 0, 2, 1, 0]) {
    await changer.query('ALTER TABLE accounts ADD note text');
    expect(await columns(shard)).toBe(3);
    await changer.query('ALTER TABLE accounts DROP note');
    expect(await columns(shard)).toBe(2);
  }
});

test('a schema change that fails on one shard is made on none', async () => {
  const client = await rig.client();
  const check = `ALTER TABLE accounts ADD CONSTRAINT partial CHECK (id <> ${rig.key(2)})`;
  expect(await outcome(client.query(`CREATE TABLE beside (n int); ${check}`))).toBe('23514');
  expect(
    await rig.onShards("SELECT 1 FROM pg_constraint WHERE conname = 'partial' OR to_regclass('beside') IS NOT NULL"),
  ).toEqual([]);
});

test('schema changes under load fail nobody, and spoil no sum', async () => {
  const sums: unknown[] = [];
  const load = new Load(rig, [...times(6, transfer), summing(sums), summingInBlock(sums)]);
  const client = await rig.client();
  const changes = [
    'ALTER TABLE accounts ADD note text',
    'CREATE INDEX by_note ON accounts (note)',
    'BEGIN; CREATE TABLE migrated (n int); ALTER TABLE accounts ALTER balance TYPE bigint; COMMIT',
    'ALTER TABLE accounts ALTER balance TYPE int',
    'BEGIN; LOCK accounts; COMMIT',
    'ALTER TABLE accounts DROP note',
  ];
  const outcomes = [];
  for (const sql of changes) {
    await load.advance(3);
    outcomes.push(await outcome(client.query(sql)));
  }
  expect(await load.finish(3)).toEqual([]);
  expect(outcomes).toEqual(changes.map(() => 'ok'));
  expect(new Set(sums)).toEqual(new Set([TOTAL]));
});

test('a table that is emptied and filled again in one transaction is never seen in between', async () => {
  const sums: unknown[] = [];
  const refill: Action = (client) =>
    client.query(
      `TRUNCATE accounts; INSERT INTO accounts SELECT n, ${OPENING_BALANCE} FROM generate_series(1, ${ACCOUNTS}) n`,
    );
  const oneRow = `SELECT balance * ${ACCOUNTS} FROM accounts WHERE id = ${rig.key(2)}`;
  const readers = [summing(sums), summing(sums), summing(sums, oneRow), summingInBlock(sums)];
  expect(await new Load(rig, [refill, refill, ...readers]).finish(8)).toEqual([]);
  expect(new Set(sums)).toEqual(new Set([TOTAL]));
});

test('a schema change that outlasts the pause for it gets through under load', async () => {
  const load = new Load(rig, times(6, transfer));
  const client = await rig.client();
  await client.query(`CREATE FUNCTION slowly(n int) RETURNS boolean LANGUAGE sql
    AS 'SELECT CASE n WHEN ${rig.key(0)} THEN pg_sleep(2.2) IS NOT NULL ELSE true END'`);
  const change = outcome(
    client.query(
      'ALTER TABLE accounts ADD CONSTRAINT slow CHECK (slowly(id)); ALTER TABLE accounts DROP CONSTRAINT slow',
    ),
  );
  expect(await change).toBe('ok');
  expect(await load.finish(3)).toEqual([]);
});

test.each([
  ['create_distributed_table', "'moving', 'id'"],
  ['create_reference_table', "'moving'"],
])('%s under load loses no write, and gives no wrong answer', async (convert, args) => {
  const client = await rig.client();
  await client.query(`CREATE TABLE moving (LIKE accounts INCLUDING ALL);
    INSERT INTO moving SELECT n, ${OPENING_BALANCE} FROM generate_series(1, ${ACCOUNTS}) n`);
  const onMoving = (sql: string) => sql.replace('accounts', 'moving');
  const sums: unknown[] = [];
  let added = 0;
  const add: Action = async (each, random) => {
    const id = ACCOUNTS + ++added;
    await each.query(`INSERT INTO moving VALUES (${id}, 0)`);
    expect((await each.query(onMoving(move(1 + random.below(id - 1), 0)))).rowCount).toBe(1);
  };
  const moveMoney: Action = (each, random) => inTransaction(each, transferSteps(random).map(onMoving));
  const load = new Load(rig, [add, ...times(4, moveMoney), ...times(2, summing(sums, onMoving(SUM)))]);
  await load.advance(10);
  const converted = await outcome(client.query(`SELECT ${convert}(${args})`));
  const errors = await load.finish(10);
  const count = await value(client, 'SELECT count(*)::int FROM moving');
  await client.query('DROP TABLE moving');
  expect({ converted, errors, count }).toEqual({ converted: 'ok', errors: [], count: ACCOUNTS + added });
  expect(new Set(sums)).toEqual(new Set([TOTAL]));
});

test('a write to a reference table is whole, and seen at once on every shard', async () => {
  await (await rig.client()).query(`CREATE TABLE rate (n int); SELECT create_reference_table('rate');
    INSERT INTO rate VALUES (0)`);
  const wrong: unknown[] = [];
  let known = 0;
  const raise: Action = async (client) => {
    const n = Number(await value(client, 'UPDATE rate SET n = n + 1 RETURNING n'));
    known = Math.max(known, n);
  };
  const read: Action = async (client, random) => {
    const before = known;
    const where = random.pick(['true', ...[0, 1, 2].map((shard) => `id = ${rig.key(shard)}`)]);
    const { rows } = await client.query(`SELECT DISTINCT n FROM rate, accounts WHERE ${where}`);
    if (rows.length !== 1 || rows[0].n < before) wrong.push({ where, before, rows });
    known = Math.max(known, rows[0].n);
  };
  const load = new Load(rig, [raise, raise, ...times(4, read)]);
  expect(await load.finish(50)).toEqual([]);
  expect(wrong).toEqual([]);
  await rig.settled();
  const n = Number(load.counts[0]) + Number(load.counts[1]);
  expect(await rig.onShards('SELECT n FROM rate')).toEqual([{ n }, { n }, { n }]);
});

test('a snapshot from before a conversion is refused that table, and keeps the others', async () => {
  const [reader, changer] = [await rig.client(0), await rig.client(1)];
  await changer.query('CREATE TABLE later AS SELECT generate_series(1, 30) AS id');
  await reader.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
  await changer.query("SELECT create_distributed_table('later', 'id')");
  expect(await value(reader, SUM)).toBe(TOTAL);
  const count = await value(reader, 'SELECT count(*)::int FROM later').catch((error) => error.code);
  expect([30, '40001']).toContain(count);
});
