import { existsSync } from 'node:fs';
import pg from 'pg';
import { expect, test } from 'vitest';
import { startPostgres } from './postgres.ts';

test('a server takes its settings and leaves nothing behind', async () => {
  const postgres = await startPostgres({ work_mem: '7MB' });
  const client = new pg.Client(postgres.url);
  await client.connect();
  const { rows } = await client.query("select current_setting('work_mem') as memory, upper('é') as upper");
  await client.end();
  await postgres.stop();
  expect(rows).toEqual([{ memory: '7MB', upper: 'É' }]);
  expect(existsSync(postgres.socketDir)).toBe(false);
  await expect(new pg.Client(postgres.url).connect()).rejects.toThrow('ECONNREFUSED');
});

test("a failed start reports PostgreSQL's reason", async () => {
  await expect(startPostgres({ no_such_setting: 1 })).rejects.toThrow('no_such_setting');
});
