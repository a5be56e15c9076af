import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stillRunning } from '../support/processes.ts';
import {
  bind,
  COPY_DONE,
  copyData,
  execute,
  extended,
  int32,
  join,
  message,
  parse,
  query,
  SYNC,
} from './support/messages.ts';
import { RawClient } from './support/raw-client.ts';
import type { Servers } from './support/servers.ts';

const MIB = 2 ** 20;
/** Far below what each test offers, and above what a garbage collector leaves lying. */
const GROWTH_LIMIT_MIB = 200;
const ENDLESS = "SELECT repeat('x', 10000), generate_series(1, 1000000000) FROM items";

export function testRoughClients(servers: Servers): void {
  /** Returns a function that gives the most that a router or an agent has grown by since. */
  async function watchMemory(): Promise<() => number> {
    const { routers, shards } = await servers.group.status();
    const pids = [...routers, ...shards.flatMap(({ members }) => members)].map(({ pid }) => pid).join();
    const sizes = (): number[] =>
      execFileSync('ps', ['-o', 'rss=', '-p', pids], { encoding: 'utf8' }).trim().split(/\s+/).map(Number);
    const before = sizes();
    return () => Math.max(...sizes().map((size, index) => size - (before[index] as number))) / 1024;
  }

  async function waitEvents(): Promise<string[]> {
    const sql = "SELECT wait_event FROM pg_stat_activity WHERE state <> 'idle' AND usename = 'app'";
    const rows = await Promise.all([0, 1].map((shard) => servers.group.queryShard(shard, sql)));
    return rows.flat().map((row) => row.wait_event);
  }

  const eventually = <Value>(read: () => Promise<Value>) => expect.poll(read, { timeout: 60_000, interval: 50 });

  /** Writes until the other end has taken nothing for a while, or 1 GiB has gone. Returns the MiB written. */
  async function flood({ socket }: RawClient, bytes: Buffer): Promise<number> {
    let written = 0;
    for (; written < 1024 * MIB; written += bytes.length) {
      const taken = new Promise((resolve) => socket.write(bytes, () => resolve(true)));
      if (!(await Promise.race([taken, sleep(500, false)]))) break;
    }
    return written / MIB;
  }

  test.each([
    ['an unknown type', message('z'), '08P01'],
    ['an unknown type after an error', join(parse('SELEC'), message('p')), '08P01'],
    ['a length below 4', join('Q', int32(3)), '08P01'],
    ['a negative length', join('Q', int32(-1)), '08P01'],
    ['a length of 1 GiB', join('Q', int32(1 << 30)), '54000'],
  ])('%s ends that connection, and its transaction', async (_, bytes, code) => {
    await servers.expectSameOnItems([]);
    const [rough, other] = [await servers.connect(), await servers.connect()];
    await rough.rows('BEGIN; DELETE FROM items');
    expect((await rough.send(bytes).until()).at(-1)).toMatch(new RegExp(`^E FATAL ${code}`));
    expect(await other.rows('SELECT 1 FROM items FOR UPDATE')).toHaveLength(8);
  });

  test('damaged messages are never an internal error, and disturb nobody', async () => {
    const other = await servers.connect();
    await other.rows('BEGIN; SELECT count(*) FROM items');
    const sound = [
      join(extended('SELECT * FROM items WHERE id = $1 AND name <> $2', [int32(1), 'a'], [1]), SYNC),
      join(query('COPY pairs FROM STDIN CSV'), copyData('1,\n"2",\n'), COPY_DONE, query("SELECT 'a', $$b$$")),
      join(parse('SELECT id FROM items WHERE id > $1', 's', [23]), bind(['1'], { statement: 's' }), execute('', 2)),
    ];
    const damage = fc.array(fc.tuple(fc.nat(), fc.constantFrom(0, 1, 2, 0x27, 0x7f, 0x80, 0xff)), {
      minLength: 1,
      maxLength: 2,
    });
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(...sound), damage, async (script, changes) => {
        const bytes = Buffer.from(script);
        for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
        const client = await RawClient.logIn(servers.group.url);
        client.socket.end(join(query('BEGIN'), bytes));
        expect((await client.until()).join('\n')).not.toContain('internal error');
      }),
      { seed: 1, numRuns: 200 },
    );
    expect(await other.query('COMMIT')).toEqual(['C COMMIT', 'Z I']);
  });

  test('refuses too long a query, and too many prepared statements, and goes on', async () => {
    const client = await servers.connect();
    const tooMuch = [expect.stringMatching(/^E ERROR 54000/), 'Z I'];
    expect(await client.query('SELECT 1;'.repeat(2 * MIB))).toEqual(tooMuch);
    const long = `--${'x'.repeat(15 * MIB)}`;
    client.send(...['a', 'b', 'c', 'd', 'e'].map((name) => parse(long, name)), SYNC);
    expect(await client.until('Z')).toEqual(['1', '1', '1', '1', ...tooMuch]);
    await client.rows('DEALLOCATE a');
    expect(await client.send(parse(long, 'e'), SYNC).until('Z')).toEqual(['1', 'Z I']);
  });

  test.each([ENDLESS, `${ENDLESS} WHERE id = 3`, `COPY (${ENDLESS}) TO STDOUT`])(
    'a client that reads nothing holds back its own statement only: %s',
    async (sql) => {
      const growth = await watchMemory();
      const [slow, other] = [await servers.connect(), await servers.connect()];
      slow.socket.pause();
      slow.send(query(sql));
      await eventually(waitEvents).toContain('ClientWrite');
      expect(await flood(slow, join(...Array(1000).fill(query(sql))))).toBeLessThan(GROWTH_LIMIT_MIB);
      expect(await other.rows('SELECT count(*) FROM items')).toEqual(['8']);
      expect(growth()).toBeLessThan(GROWTH_LIMIT_MIB);
      slow.socket.resetAndDestroy();
      await eventually(waitEvents).toEqual([]);
    },
  );

  test('a slow reader gets every row', async () => {
    const client = await servers.connect();
    client.socket.pause();
    client.send(query("SELECT repeat('x', 5000), generate_series(1, 1000) FROM items"));
    await eventually(waitEvents).toContain('ClientWrite');
    client.socket.resume();
    const replies = await client.until('Z');
    expect([replies.length, replies.at(-2)]).toEqual([8003, 'C SELECT 8000']);
  });

  test('COPY takes data no faster than a shard does', async () => {
    const growth = await watchMemory();
    const [holder, loader] = [await servers.connect(), await servers.connect()];
    await holder.rows('DELETE FROM sharded');
    await holder.rows('BEGIN; INSERT INTO sharded VALUES (1)');
    await loader.send(query('COPY sharded FROM STDIN')).until('G');
    expect(await flood(loader, copyData(`1\t${'x'.repeat(1000)}\t1\n`.repeat(1000)))).toBeLessThan(GROWTH_LIMIT_MIB);
    expect(growth()).toBeLessThan(GROWTH_LIMIT_MIB);
    loader.socket.resetAndDestroy();
    await holder.rows('ROLLBACK');
    await eventually(waitEvents).toEqual([]);
  });

  test("stops a vanished client's statement, and frees its locks", async () => {
    const [gone, other] = [await servers.connect(), await servers.connect()];
    gone.send(query('DELETE FROM items; SELECT pg_sleep(600)'));
    await servers.awaitSleepers(true);
    gone.socket.destroy();
    expect(await other.rows('SELECT 1 FROM items FOR UPDATE')).toHaveLength(8);
  });

  test('a listener that reads nothing holds back its own backend, and gets every notification in the end', async () => {
    const [listener, sender] = [await servers.connect(), await servers.connect()];
    await listener.rows('LISTEN flood');
    listener.socket.pause();
    await sender.rows("SELECT count(pg_notify('flood', lpad(n::text, 7000))) FROM generate_series(1, 4000) n");
    const sql = "SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite'";
    await eventually(() => servers.group.queryShard(0, sql)).toHaveLength(1);
    listener.socket.resume();
    for (let number = 1; number <= 4000; number++) {
      expect((await listener.until('A')).map((line) => line.replace(/= +/, '='))).toEqual([`A flood=${number}`]);
    }
  });

  test('a router that is stopping lets a transaction end, and does not wait for a client that reads nothing', async () => {
    const { url, pid } = (await servers.group.status()).routers[1] as { url: string; pid: number };
    const [idle, busy, slow] = [
      await servers.connect({}, url),
      await servers.connect({}, url),
      await servers.connect({}, url),
    ];
    await busy.rows('BEGIN; UPDATE items SET name = name');
    slow.send(query(ENDLESS)).socket.pause();
    await eventually(waitEvents).toContain('ClientWrite');
    process.kill(pid, 'SIGTERM');
    const stopping = expect.stringMatching(/^E FATAL 57P01/);
    expect(await idle.until()).toEqual([stopping]);
    expect(await busy.send(query('COMMIT')).until()).toEqual(['C COMMIT', 'Z I', stopping]);
    await eventually(async () => stillRunning([pid])).toEqual([]);
    await eventually(async () => (await servers.connect({}, url).catch(() => undefined))?.greeting.at(-1)).toBe('Z I');
  });

  test('keeps thousands of idle clients on a few backends', async () => {
    await servers.expectSameOnItems([]);
    const growth = await watchMemory();
    const clients: RawClient[] = [];
    const connectMany = async (): Promise<void> => {
      for (let count = 0; count < 250; count++) clients.push(await servers.connect());
    };
    await Promise.all(Array.from({ length: 8 }, connectMany));
    expect(growth()).toBeLessThan(GROWTH_LIMIT_MIB);
    const point = (client: RawClient, index: number): Promise<string[]> =>
      client.rows(`SELECT id FROM items WHERE id = ${1 + (index % 8)}`);
    expect(await Promise.all(clients.map(point))).toEqual(clients.map((_, index) => [String(1 + (index % 8))]));
  });
}
