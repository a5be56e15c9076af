import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect } from 'vitest';
import { findPostgres } from '../common/postgres-programs.ts';
import { type DevGroup, startDevGroup } from './support/dev-group.ts';
import { testPgbench } from './support/pgbench.ts';

const { binDir } = findPostgres();
let group: DevGroup;

async function processIds() {
  const { routers, shards } = await group.status();
  const members = shards.flatMap((shard) => shard.members);
  return [...routers.map(({ pid }) => pid), ...members.flatMap(({ pid, postgresPid }) => [pid, postgresPid])];
}

beforeAll(async () => {
  group = await startDevGroup({ redundancy: 1 });
});

afterAll(() => group?.stop());

testPgbench({
  client: async (program, args) => (await promisify(execFile)(join(binDir, program), [...args, group.url])).stdout,
  async restartEverything() {
    const before = await processIds();
    await group.restart();
    expect((await processIds()).filter((pid) => before.includes(pid))).toEqual([]);
  },
});
