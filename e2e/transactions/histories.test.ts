import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type pg from 'pg';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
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
import { ACCOUNTS, codeOf, OPENING_BALANCE, outcome, Rig, TOTAL, value } from './support/rig.ts';

const ROUNDS = Number(process.env.HISTORY_ROUNDS ?? 40);
const LATE_TOUCH_MS = 1000 * Number(process.env.LATE_TOUCH_SECONDS ?? 3);
const REPEATABLE_READ = 'BEGIN ISOLATION LEVEL REPEATABLE READ';

let rig: Rig;

// Every history here is recorded under wall clocks that are wrong and that jump.
beforeAll(async () => {
  const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url));
  vi.stubEnv('NODE_OPTIONS', `--require ${JSON.stringify(beside('support/wrong-clock.cjs'))}`);
  rig = await Rig.start({ file: beside('support/few-connections.yaml') }).finally(() => vi.unstubAllEnvs());
});
afterEach(() => rig.reset());
afterAll(() => rig?.stop());

const balanceOf = (id: number) => `SELECT balance FROM accounts WHERE id = ${id}`;
const sumOn = (shard: number) => `${SUM} WHERE id IN (${rig.keys[shard]})`;
const distinct = (values: unknown[]) => [...new Set(values)];

/** On a busy machine a shard can be too slow for a snapshot, so that one error gets a second try. */
async function sumShardByShard(
  client: pg.Client,
  first: number,
  afterFirst?: () => unknown,
  tries = 2,
): Promise<number> {
  await client.query(REPEATABLE_READ);
  try {
    let sum = Number(await value(client, sumOn(first)));
    await afterFirst?.();
    for (const step of [1, 2]) sum += Number(await value(client, sumOn((first + step) % 3)));
    await client.query('COMMIT');
    return sum;
  } catch (error) {
    if (tries === 1 || !String(error).includes("does not have this transaction's snapshot")) throw error;
    await client.query('ROLLBACK');
    return sumShardByShard(client, first, afterFirst, tries - 1);
  }
}

test('bank: every way to sum gives the total', async () => {
  const sums: unknown[] = [];
  const afterWriting: Action = async (client, random) => {
    await client.query(`BEGIN; ${move(1 + random.below(ACCOUNTS), 7)}`);
    sums.push(await value(client, 'SELECT sum(balance) - 7 FROM accounts').then(Number));
    await client.query('ROLLBACK');
  };
  const shardByShard: Action = async (client, random) => {
    sums.push(await sumShardByShard(client, random.below(3)));
  };
  const rowByRow: Action = async (client) => {
    const { rows } = await client.query('SELECT balance FROM accounts');
    sums.push(rows.reduce((sum, { balance }) => sum + balance, 0));
  };
  const inTwoSteps = `SELECT ((${SUM} WHERE id % 2 = 0) + (${SUM} WHERE id % 2 = 1))::int`;
  const readers = [
    summing(sums),
    summing(sums, inTwoSteps),
    rowByRow,
    afterWriting,
    shardByShard,
    summingInBlock(sums, inTwoSteps),
  ];
  expect(await new Load(rig, [...times(4, transfer), ...readers]).finish(ROUNDS)).toEqual([]);
  expect(distinct(sums)).toEqual([TOTAL]);
});

test('REPEATABLE READ has its snapshot on a shard that it first touches late', async () => {
  const load = new Load(rig, times(2, transfer));
  await load.advance(5);
  const sum = await sumShardByShard(await rig.client(), 1, async () => {
    await Promise.all([sleep(LATE_TOUCH_MS), load.advance(ROUNDS)]);
    await rig.onShards('VACUUM accounts');
  });
  expect(await load.stop()).toEqual([]);
  expect(sum).toBe(TOTAL);
});

test('monotonic reads: what was acknowledged or seen is seen by every later read', async () => {
  const ids = [0, 1, 2].map((shard) => rig.key(shard));
  const missed: string[] = [];
  let known = OPENING_BALANCE;
  let written = OPENING_BALANCE;
  const writer: Action = async (client) => {
    await inTransaction(
      client,
      ids.map((id) => move(id, 1)),
    );
    known = Math.max(known, ++written);
  };
  const reader: Action = async (client, random) => {
    const sql = random.pick([...ids.map(balanceOf), `SELECT min(balance) FROM accounts WHERE id IN (${ids})`]);
    const before = known;
    const seen = Number(await value(client, sql));
    if (seen < before) missed.push(`${sql} gave ${seen} after ${before}`);
    known = Math.max(known, seen);
  };
  expect(await new Load(rig, [writer, ...times(4, reader)]).finish(4 * ROUNDS)).toEqual([]);
  expect(missed).toEqual([]);
});

test('long fork: all readers see independent writes in one order', async () => {
  const ids = [0, 1, 2].map((shard) => rig.key(shard));
  const sql = `SELECT balance FROM accounts WHERE id IN (${ids}) ORDER BY id`;
  const snapshots: number[][] = [];
  const reader =
    (begin?: string): Action =>
    async (client) => {
      if (begin) await client.query(begin);
      snapshots.push((await client.query(sql)).rows.map(({ balance }) => balance));
      if (begin) await client.query('COMMIT');
    };
  const writers = ids.map(
    (id): Action =>
      (client) =>
        client.query(move(id, 1)),
  );
  const readers = [reader(), reader(), reader('BEGIN'), reader('BEGIN'), reader(REPEATABLE_READ)];
  expect(await new Load(rig, [...writers, ...readers]).finish(2 * ROUNDS)).toEqual([]);
  const size = (snapshot: number[]) => snapshot.reduce((sum, count) => sum + count);
  snapshots.sort((x, y) => size(x) - size(y));
  const forks = snapshots.filter((snapshot, at) =>
    snapshots[at - 1]?.some((count, key) => count > Number(snapshot[key])),
  );
  expect(forks).toEqual([]);
});

test.each([
  [REPEATABLE_READ, '', ['40001']],
  ['BEGIN', 'FOR UPDATE', []],
])('lost update: %s %s counts every acknowledged increment', async (begin, lock, conflicts) => {
  const ids = [rig.key(1), rig.key(2)];
  let acknowledged = 0;
  const increment: Action = async (client) => {
    await client.query(begin);
    for (const id of ids) {
      const seen = Number(await value(client, `${balanceOf(id)} ${lock}`));
      await client.query(`UPDATE accounts SET balance = ${seen + 1} WHERE id = ${id}`);
    }
    await client.query('COMMIT');
    acknowledged++;
  };
  const load = new Load(rig, times(4, increment));
  await load.advance(ROUNDS / 4, true);
  expect(distinct((await load.stop()).map(({ code }) => code))).toEqual(conflicts);
  const client = await rig.client();
  for (const id of ids) expect(await value(client, balanceOf(id))).toBe(OPENING_BALANCE + acknowledged);
});

test('UPDATE and DELETE of several shards see whole transactions', async () => {
  await (await rig.client()).query(
    `CREATE TABLE marks (id int, n int); SELECT create_distributed_table('marks', 'id')`,
  );
  const counts: number[] = [];
  const insert: Action = (client) =>
    client.query(`INSERT INTO marks VALUES ${[0, 1, 2].map((shard) => `(${rig.key(shard)}, 0)`)}`);
  const change: Action = async (client, random) => {
    const sql = random.pick(['UPDATE marks SET n = n + 1', 'DELETE FROM marks']);
    counts.push(Number((await client.query(sql)).rowCount));
  };
  expect(await new Load(rig, [insert, insert, change, change]).finish(ROUNDS)).toEqual([]);
  expect(counts.some((count) => count > 0)).toBe(true);
  expect(counts.filter((count) => count % 3 !== 0)).toEqual([]);
});

test('statements that outlast a fence do not fail beside commits on several shards', async () => {
  const client = await rig.client();
  await client.query(`CREATE TABLE log (n int); CREATE FUNCTION slow() RETURNS bigint LANGUAGE sql
    AS 'SELECT pg_sleep(1.5); SELECT count(*) FROM log'`);
  const logged: Action = (each, random) =>
    inTransaction(each, [...transferSteps(random), 'INSERT INTO log VALUES (1)']);
  const load = new Load(rig, times(3, logged));
  await load.advance(3);
  const update = `UPDATE accounts SET balance = 0 WHERE id IN (${rig.keys[1]}) AND (SELECT pg_sleep(1.5) IS NULL)`;
  const outcomes = [outcome(client.query('SELECT slow()')), outcome((await rig.client(1)).query(update))];
  expect(await Promise.all(outcomes)).toEqual(['ok', 'ok']);
  expect(await load.stop()).toEqual([]);
});

test('an error on one shard ends a read whose other shards have much to send', async () => {
  const client = await rig.client();
  const outputs = `repeat('x', 200000), 1 / (id - ${rig.key(1)})`;
  const read = `SELECT ${outputs} FROM accounts`;
  for (const sql of [read, `SELECT 1; ${read}`, `UPDATE accounts SET balance = 0 RETURNING ${outputs}`]) {
    expect(await client.query(sql).catch(codeOf)).toBe('22012');
    expect(await value(client, SUM)).toBe(TOTAL);
  }
});

test('a read whose rows are held for another shard does not hang beside a schema change', async () => {
  const [reader, changer, blocker] = [await rig.client(0), await rig.client(1), await rig.client(0)];
  const wide = "SELECT balance, repeat('x', 200000) FROM accounts";
  await reader.query(wide);
  // The change waits on the home shard, where the read then queues behind it, having locked the other shards.
  await blocker.query(`BEGIN; ${balanceOf(rig.key(0))}`);
  const change = outcome(changer.query('ALTER TABLE accounts ALTER balance SET DEFAULT 0'));
  await rig.lockWaiters(1);
  const reading = reader.query(wide);
  await rig.lockWaiters(2);
  await blocker.query('COMMIT');
  expect(await change).toBe('ok');
  expect((await reading).rows).toHaveLength(ACCOUNTS);
});

test('far more clients than backends all get their turn', async () => {
  const sums: unknown[] = [];
  const load = new Load(rig, [...times(140, transfer), ...times(70, summingInBlock(sums))]);
  expect(distinct((await load.finish(2)).map(({ message }) => message))).toEqual([]);
  expect(distinct(sums)).toEqual([TOTAL]);
});

test("a transaction has one time, which is never a router's", async () => {
  const client = await rig.client();
  const { rows } = await client.query('SELECT DISTINCT now() FROM accounts');
  expect(rows).toHaveLength(1);
  for (let round = 0; round < 5; round++) {
    const before = Date.now();
    const now = Number(await value(client, 'SELECT max(now()) FROM accounts'));
    expect(now).toBeGreaterThanOrEqual(before);
    expect(now).toBeLessThanOrEqual(Date.now());
  }
});
