import { expect, test } from 'vitest';
import { COPY_DONE, copyData, extended, query, SYNC } from './support/messages.ts';
import type { Servers } from './support/servers.ts';

const CANCELLED = expect.stringMatching(/^E ERROR 57014/);

export function testCancel(servers: Servers): void {
  const router = (index: number): string => servers.group.routerUrls[index] as string;

  test.each([
    'SELECT pg_sleep(600)',
    'SELECT pg_sleep(600) FROM items',
    'SELECT pg_sleep(600) FROM items WHERE id = 3',
    'SELECT max(length(pg_sleep(600)::text)) FROM items',
    'UPDATE items SET name = pg_sleep(600)::text',
    'COPY (SELECT pg_sleep(600) FROM items) TO STDOUT',
  ])('stops, through either router: %s', async (sql) => {
    await servers.expectSameOnItems([]);
    const client = await servers.connect();
    for (const index of [0, 1]) {
      client.send(...(index === 0 ? [query(sql)] : [extended(sql), SYNC]));
      await servers.awaitSleepers(true);
      await client.cancel(router(index));
      expect((await client.until('Z')).slice(-2)).toEqual([CANCELLED, 'Z I']);
      await servers.awaitSleepers(false);
    }
    expect(await client.rows("SELECT count(*) FROM items WHERE name LIKE 'item%'")).toEqual(['8']);
  });

  test('stops a COPY that is waiting for data', async () => {
    const client = await servers.connect();
    await client.send(query('BEGIN; COPY pairs FROM STDIN'), copyData('1\t1\n')).until('G');
    await client.cancel(router(1));
    expect(await client.send(COPY_DONE).until('Z')).toEqual([CANCELLED, 'Z E']);
  });

  test.each([0, 1])('stops a long string of short statements, through router %i', async (index) => {
    const client = await servers.connect();
    client.send(query(`BEGIN; ${'SAVEPOINT s; RELEASE s; SELECT 1 FROM items WHERE id = 1;'.repeat(20_000)}`));
    await client.until('D');
    await client.cancel(router(index));
    expect((await client.until('Z')).slice(-2)).toEqual([CANCELLED, 'Z E']);
  });

  test('does nothing with a wrong key, or to an idle session', async () => {
    const [holder, waiter] = [await servers.connect(), await servers.connect()];
    await holder.rows('BEGIN; SELECT FROM items FOR UPDATE');
    waiter.send(query('SELECT pg_sleep(0.5); SELECT FROM items FOR UPDATE'));
    const nearMiss = Buffer.from(waiter.cancelKey.map((byte, index) => (index === 7 ? ~byte : byte)));
    for (const key of [nearMiss, waiter.cancelKey.subarray(0, 4), holder.cancelKey])
      await waiter.cancel(router(0), key);
    expect(await holder.query('SELECT 1; COMMIT')).toContain('C COMMIT');
    expect((await waiter.until('Z')).slice(-2)).toEqual(['C SELECT 8', 'Z I']);
  });

  test("never hits another client's statement, or its own client's next", async () => {
    const [hasty, bystander] = [await servers.connect(), await servers.connect()];
    let isOver = false;
    const standingBy = (async () => {
      while (!isOver) await bystander.rows('SELECT pg_sleep(0.002)');
    })();
    for (let round = 0; round < 100; round++) {
      await Promise.all([hasty.query(`SELECT pg_sleep(${(round % 5) / 1000})`), hasty.cancel(router(round % 2))]);
      await hasty.rows('SELECT pg_sleep(0.001)');
    }
    isOver = true;
    await expect(standingBy).resolves.toBeUndefined();
  });
}
