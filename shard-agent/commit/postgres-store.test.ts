import pg from 'pg';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { startPostgres, type TestPostgres } from '../../common/testing/postgres.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { PostgresStore } from './postgres-store.ts';
import { COMMIT_SCHEMA } from './schema.ts';
import type { SqlStatement } from './store.ts';

const PATIENCE = { timeout: 30_000, interval: 20 };

let postgres: TestPostgres;
let store: PostgresStore;
const pools = new Map<string, pg.Pool>();
const clients: pg.Client[] = [];
let serial = 0;

const newGid = () => `tranche:1:0:${++serial}:${serial}.test`;
const address = (user: string, database: string) => ({ host: '127.0.0.1', port: postgres.port, user, database });

async function sql(database: string, text: string, values?: readonly string[]) {
  const pool = pools.get(database) ?? new pg.Pool(address('postgres', database)).on('error', () => {});
  pools.set(database, pool);
  return (await pool.query(text, values && [...values])).rows;
}

async function install(database: string) {
  await sql(database, `CREATE SCHEMA tranche; GRANT USAGE ON SCHEMA tranche TO PUBLIC; ${COMMIT_SCHEMA}`);
}

/** An ordinary role's backend, after `setUp`. */
async function backend(setUp: string, database = 'shop') {
  const client = new pg.Client(address('app', database)).on('error', () => {});
  clients.push(client);
  await client.connect();
  const pid: number = (await client.query('SELECT pg_backend_pid() AS pid')).rows[0].pid;
  for (const text of setUp.split(';;')) await client.query(text);
  const sent: SqlStatement[] = [];
  const run = async (statements: readonly SqlStatement[]) => {
    sent.push(...statements);
    for (const { text, values } of statements) {
      await client.query(text, values && [...values]).catch((error) => {
        throw new SqlError(error.code, error.message, { where: error.where });
      });
    }
  };
  return { client, pid, run, sent };
}

const items = async () => (await sql('shop', 'SELECT id FROM items ORDER BY id')).map((row) => row.id);

beforeAll(async () => {
  postgres = await startPostgres({ max_prepared_transactions: 10 });
  await sql('postgres', 'CREATE ROLE app LOGIN IN ROLE pg_read_all_data, pg_write_all_data');
  await sql('postgres', 'CREATE DATABASE shop OWNER app');
  await install('postgres');
  await install('shop');
  await sql('shop', 'CREATE TABLE items (id int, UNIQUE (id) DEFERRABLE INITIALLY DEFERRED)');
  store = new PostgresStore(sql, 'postgres');
});

afterEach(async () => {
  await Promise.all(clients.splice(0).map((client) => client.end()));
  await sql('shop', 'TRUNCATE items, tranche.decisions');
});

afterAll(async () => {
  await Promise.all([...pools.values()].map((pool) => pool.end()));
  await postgres?.stop();
});

test.for(['READ COMMITTED', 'REPEATABLE READ'])("a decision commits with the lead's rows, in %s", async (level) => {
  const gid = newGid();
  const lead = await backend(`BEGIN ISOLATION LEVEL ${level}; INSERT INTO items VALUES (1)`);
  await store.decide(lead, 'shop', { gid, time: 2 ** 53 - 1, participants: [3, 10] });
  expect(await items()).toEqual([1]);
  expect(await store.decidedTime('shop', gid)).toBe(2 ** 53 - 1);
  expect(await store.decidedTime('shop', newGid())).toBeUndefined();
});

test("a client's search path does not reach into the decision", async () => {
  const lead = await backend(`
    CREATE FUNCTION pg_temp.trap(text, text) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / 0 = 0';
    CREATE SCHEMA own;
    CREATE OPERATOR own.= (FUNCTION = pg_temp.trap, LEFTARG = text, RIGHTARG = text);;
    BEGIN; SET search_path = own, pg_catalog; CREATE TEMPORARY TABLE decisions (); NOTIFY news`);
  const gid = newGid();
  await store.decide(lead, 'shop', { gid, time: 5, participants: [1] });
  expect(await store.decidedTime('shop', gid)).toBe(5);
});

test('a client can neither forge, read, change nor remove a decision', async () => {
  const gid = newGid();
  const lead = await backend('BEGIN');
  await store.decide(lead, 'shop', { gid, time: 5, participants: [1] });
  const token = lead.sent.find((statement) => statement.values)?.values?.at(-1);
  const { client } = lead;
  const decide = (...values: unknown[]) => client.query('SELECT tranche.decide($1, $2, $3, $4)', values);
  await expect(decide(newGid(), 5, '{1}', token)).rejects.toMatchObject({ code: '42501' });
  await expect(decide(gid, 6, '{1}', token)).rejects.toMatchObject({ code: '42501' });
  await expect(decide(gid, 5, '{1}', token)).rejects.toMatchObject({ code: '23505' });
  await expect(client.query(`INSERT INTO tranche.decisions VALUES ('x', 1, '{}')`)).rejects.toMatchObject({
    code: '42501',
  });
  await expect(client.query('TRUNCATE tranche.decisions')).rejects.toMatchObject({ code: '42501' });
  for (const text of ['TABLE tranche.decisions', 'TABLE tranche.commit_state', 'DELETE FROM tranche.decisions']) {
    expect((await client.query(text)).rowCount).toBe(0);
  }
  expect(await sql('shop', 'SELECT gid FROM tranche.decisions')).toEqual([{ gid }]);
});

test("a failed decision's error does not show the token", async () => {
  const lead = await backend('SET log_parameter_max_length_on_error = -1;; BEGIN READ ONLY');
  const error = await store.decide(lead, 'shop', { gid: newGid(), time: 5, participants: [1] }).catch((error) => error);
  expect(error.code).toBe('25006');
  expect(JSON.stringify(error)).not.toContain(lead.sent.find((statement) => statement.values)?.values?.at(-1));
});

const endings = {
  commit: (client: Awaited<ReturnType<typeof backend>>) => store.commit(client),
  prepare: (client: Awaited<ReturnType<typeof backend>>) => store.prepare(client, newGid()),
  decide: (client: Awaited<ReturnType<typeof backend>>) =>
    store.decide(client, 'shop', { gid: newGid(), time: 1, participants: [1] }),
};

test.for(Object.entries(endings))('%s reports a deferred violation, and a failed transaction', async ([, end]) => {
  const client = await backend('BEGIN; INSERT INTO items VALUES (1), (1)');
  await expect(end(client)).rejects.toMatchObject({ code: '23505' });
  await expect(end(client)).rejects.toMatchObject({ code: '25P02' });
  await store.rollback(client);
  expect(await store.participants('shop')).toEqual([]);
});

test('every step waits for the standby, whatever the client set', async () => {
  const finished = newGid();
  await store.prepare(await backend('BEGIN; INSERT INTO items VALUES (3)'), finished);
  const careless = (id: number) => backend(`SET synchronous_commit = off;; BEGIN; INSERT INTO items VALUES (${id})`);
  const [participant, lead] = [await careless(1), await careless(2)];
  const waiting = async () =>
    (await sql('postgres', `SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)).length;
  const nameStandby = async (name: string) => {
    await sql('postgres', `ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
    await sql('postgres', 'SELECT pg_reload_conf()');
  };
  await nameStandby('absent');
  const steps: Promise<unknown>[] = [];
  // The setting takes hold some time after the reload.
  await vi.waitFor(async () => {
    steps.push(store.awaitStandby());
    expect(await waiting()).toBe(1);
  }, PATIENCE);
  const prepared = newGid();
  steps.push(store.prepare(participant, prepared), endings.decide(lead), store.finish('shop', finished, 'COMMIT'));
  await vi.waitFor(async () => expect(await waiting()).toBe(4), PATIENCE);
  await nameStandby('');
  await Promise.all(steps);
  await store.finish('shop', prepared, 'ROLLBACK');
  expect(await items()).toEqual([2, 3]);
});

test('a new agent ends open transactions, and finds the prepared ones and the ceiling', async () => {
  const gid = newGid();
  await store.prepare(await backend('BEGIN; INSERT INTO items VALUES (1)'), gid);
  const open = await backend('BEGIN; INSERT INTO items VALUES (2)');
  await backend(`BEGIN; PREPARE TRANSACTION 'not ours'`);
  await store.raiseCeiling(77);
  await store.raiseCeiling(5);
  expect(await store.isRunning(open.pid)).toBe(true);

  const successor = new PostgresStore(sql, 'postgres');
  expect(await successor.takeOver()).toEqual({ ceiling: 77, prepared: [{ database: 'shop', gid }] });
  expect(await store.isRunning(open.pid)).toBe(false);
  await successor.finish('shop', gid, 'COMMIT');
  await successor.finish('shop', gid, 'COMMIT');
  await successor.finish('shop', 'not ours', 'ROLLBACK');
  expect(await items()).toEqual([1]);
});

test('an unknown format is refused', async () => {
  await sql('postgres', 'UPDATE tranche.commit_state SET version = 2');
  await expect(store.takeOver()).rejects.toThrow('keeps its commits in format 2');
  await sql('postgres', 'UPDATE tranche.commit_state SET version = 1');
});

test('a database that takes the name of a dropped one has its own key', async () => {
  for (let round = 0; round < 2; round++) {
    await sql('postgres', 'CREATE DATABASE brief');
    expect(await store.participants('brief')).toEqual([]);
    await install('brief');
    await store.decide(await backend('BEGIN', 'brief'), 'brief', { gid: newGid(), time: 1, participants: [1] });
    expect((await store.databases()).sort()).toEqual(['brief', 'postgres', 'shop']);
    await sql('postgres', 'DROP DATABASE brief WITH (FORCE)');
    await pools.get('brief')?.end();
    pools.delete('brief');
    store.forgetDatabase('brief');
  }
});

test('only decisions from before the mark, that every participant has finished, are deleted', async () => {
  const decide = async (participants: number[], setUp = backend('BEGIN')) => {
    const gid = newGid();
    await store.decide(await setUp, 'shop', { gid, time: 1, participants });
    return gid;
  };
  const openAtMark = backend('BEGIN; INSERT INTO items VALUES (1)');
  await openAtMark;
  await decide([1, 2]);
  const [unfinished, unanswered] = [await decide([1]), await decide([1, 3])];
  const mark = await store.mark();
  const recent = await decide([1], openAtMark);
  expect((await store.participants('shop')).sort()).toEqual([1, 2, 3]);
  await store.deleteDecisions('shop', mark, [1, 2], [unfinished]);
  const left = (await sql('shop', 'SELECT gid FROM tranche.decisions')).map((row) => row.gid);
  expect(new Set(left)).toEqual(new Set([unfinished, unanswered, recent]));
});

test('lock waits name the backend that holds the row, or its gid once it is prepared, savepoints included', async () => {
  await sql('shop', 'INSERT INTO items VALUES (1)');
  const holder = await backend('BEGIN; SAVEPOINT s; UPDATE items SET id = 2');
  const waiter = await backend('BEGIN');
  expect(await store.lockWaits()).toEqual([]);
  const blocked = waiter.client.query('UPDATE items SET id = 3');
  const edge = { pid: waiter.pid, holder: holder.pid, since: expect.stringMatching(/^\d{4}-/) };
  await vi.waitFor(async () => expect(await store.lockWaits()).toEqual([edge]), PATIENCE);
  const gid = newGid();
  await store.prepare(holder, gid);
  // The waiter wakes as the subtransaction ends, and then waits for its parent.
  await vi.waitFor(async () => expect(await store.lockWaits()).toEqual([{ ...edge, holder: gid }]), PATIENCE);
  await store.finish('shop', gid, 'ROLLBACK');
  await blocked;
});
