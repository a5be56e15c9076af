import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import {
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { type DevGroup, devStatus, spawnDev, startDevGroup, TRANCHE } from './support/dev-group.ts';
import { processTree, signalAll, stillRunning } from './support/processes.ts';

const PACKAGE = join(TRANCHE, '../../..');
const SMALL = ['--port', '0', '--shards', '1', '--routers', '1'];
const NOBODY = 65534;

const run = promisify(execFile);
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 200 });
const manifest = (spec) =>
  JSON.stringify({ apiVersion: 'tranche.dev/v1alpha1', kind: 'ShardGroup', metadata: { name: 'shop' }, spec });
const primaryOf = (status, shard) => status.shards[shard].members.find(({ role }) => role === 'primary');

/** Only its owner can enter it. */
function scratch(parent = tmpdir()) {
  const directory = mkdtempSync(join(parent, 'tranche-e2e-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

function dev(...how) {
  const started = spawnDev(...how);
  const stop = () => {
    started.child.kill('SIGINT');
    return started.ended;
  };
  onTestFinished(stop);
  return { ...started, stop };
}

async function expectRefusal(args, words) {
  const { url, ended } = dev(args);
  await expect(url).rejects.toThrow(words);
  expect(await ended).toMatchObject({ code: 1, stdout: '' });
}

async function query(url, sql) {
  const client = new pg.Client(url);
  client.on('error', () => {});
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

describe('the default group', () => {
  let group: DevGroup;
  const count = async () => (await query(group.url, 'SELECT count(*)::int AS n FROM notes'))[0].n;
  const recovered = () =>
    eventually(async () => {
      expect((await group.status()).ready).toBe(true);
      expect(await count()).toBe(1000);
    });

  beforeAll(async () => {
    group = await startDevGroup();
    await query(group.url, 'CREATE TABLE notes (id int PRIMARY KEY)');
    await query(group.url, 'INSERT INTO notes SELECT generate_series(1, 1000)');
  });
  afterAll(() => group?.stop());

  test('has two routers on consecutive ports, whose URLs work in psql and node-postgres', async () => {
    const [first, second] = group.routerUrls.map((url) => Number(new URL(url).port));
    expect(second).toBe(first + 1);
    expect(group.routerUrls).toEqual([
      group.url,
      expect.stringMatching(/^postgres:\/\/app:\w{32}@127.0.0.1:\d+\/app$/),
    ]);
    for (const url of group.routerUrls) {
      expect((await run('psql', ['-XAtc', 'SELECT current_user, current_database()', url])).stdout).toBe('app|app\n');
      expect(await query(url, 'SELECT count(*)::int AS n FROM notes')).toEqual([{ n: 1000 }]);
    }
  });

  test("has a certificate that its authority's file verifies", async () => {
    const authority = encodeURIComponent(join(group.dir, 'credentials/endpoint/ca.crt'));
    const url = `${group.url}?sslmode=verify-full&sslrootcert=${authority}`;
    expect((await run('psql', ['-XAtc', 'SELECT 1', url])).stdout).toBe('1\n');
  });

  test('shows its processes and rows', async () => {
    await eventually(async () => expect((await group.status()).shards.map(({ rows }) => rows)).toEqual([1000, 0]));
    const { shards, routers } = await group.status();
    const members = shards.flatMap((shard) => shard.members);
    expect(members.map(({ role, zone }) => `${role} ${zone}`)).toEqual(['primary zone-a', 'primary zone-b']);
    const pids = [...routers.map(({ pid }) => pid), ...members.flatMap(({ pid, postgresPid }) => [pid, postgresPid])];
    expect(new Set(stillRunning(pids)).size).toBe(6);
    const { stdout } = await run(process.execPath, [TRANCHE, 'status', '--dir', group.dir]);
    expect(stdout).toMatch(/^Group dev is ready\n[\s\S]*0 +shard-0-0 +primary +zone-a +yes +\d+ +\d+ +1000\n/);
  });

  test('sets every shard up alike, and closed to TCP', async () => {
    const sql = `SELECT rolsuper, rolcreatedb, rolcreaterole, rolpassword, pg_encoding_to_char(encoding) AS encoding,
      datcollate, current_setting('data_checksums') AS checksums
      FROM pg_authid JOIN pg_database ON datdba = pg_authid.oid WHERE rolname = 'app' AND datname = 'app'`;
    const [first] = await group.queryShard(0, sql);
    expect(first).toMatchObject({ rolsuper: false, rolcreatedb: true, rolcreaterole: true });
    expect(first).toMatchObject({ encoding: 'UTF8', datcollate: 'C.UTF-8', checksums: 'on' });
    expect(await group.queryShard(1, sql)).toEqual([first]);

    const { postgresPort, socketDir } = primaryOf(await group.status(), 0);
    expect(statSync(socketDir).mode & 0o777).toBe(0o700);
    await expect(query(`postgres://postgres@127.0.0.1:${postgresPort}/app`, 'SELECT 1')).rejects.toThrow('pg_hba.conf');
  });

  test('refuses a second tranche dev on its directory, and its ports to another', async () => {
    await expectRefusal(['--dir', group.dir], 'already running');
    await expectRefusal(['--dir', scratch(), '--port', new URL(group.url).port], 'is in use');
    expect(await count()).toBe(1000);
  });

  test.each([
    ['a router', (status) => status.routers[0].pid],
    ['an agent', (status) => primaryOf(status, 0).pid],
    ['PostgreSQL', (status) => primaryOf(status, 0).postgresPid],
  ])('starts %s again after kill -9, and leaves nothing of the old one', async (_, pidOf) => {
    const victim = pidOf(await group.status());
    const tree = processTree(victim);
    process.kill(victim, 'SIGKILL');
    await eventually(() => expect(stillRunning(tree)).toEqual([]));
    await recovered();
  });

  test('stops on Ctrl-C with nothing left, having printed only its URL, and keeps its data', async () => {
    const { child, ended } = group.process;
    const tree = processTree(child.pid);
    const { socketDir } = primaryOf(await group.status(), 0);
    await group.restart(async () => {
      expect(await ended).toMatchObject({ code: 0, stdout: `${group.url}\n` });
      expect(stillRunning(tree)).toEqual([]);
      expect(existsSync(socketDir)).toBe(false);
      await expect(group.status()).rejects.toThrow('no group is running');
      await expectRefusal(['--dir', group.dir, '--shards', '3'], 'has 2 shards, not 3');
    });
    expect(await count()).toBe(1000);
  });

  test('leaves nothing running after kill -9 of tranche dev', async () => {
    const tree = processTree(group.process.child.pid);
    group.process.child.kill('SIGKILL');
    await eventually(() => expect(stillRunning(tree)).toEqual([]));
    await group.restart();
    expect(await count()).toBe(1000);
  });

  test('never starts an empty shard in place of a lost one', async () => {
    const volume = join(group.dir, 'members/shard-1-0');
    const aside = join(group.dir, 'aside');
    await group.restart(async () => {
      renameSync(volume, aside);
      await expectRefusal(['--dir', group.dir], 'the data of shard 1 is gone');
      rmSync(join(group.dir, 'record.json'));
      rmSync(volume, { recursive: true });
      await expectRefusal(['--dir', group.dir], 'no volume holds shard 1 of 2');
      renameSync(aside, volume);
    });
    expect(await count()).toBe(1000);
  });

  test('keeps its password out of its logs', () => {
    const logs = readdirSync(join(group.dir, 'logs')).map((name) =>
      readFileSync(join(group.dir, 'logs', name), 'utf8'),
    );
    expect(logs).toHaveLength(5);
    expect(logs.join()).not.toMatch(new RegExp(`${new URL(group.url).password}|SCRAM-SHA-256\\$`));
  });

  test('comes back from its volumes alone, with a new password', async () => {
    await group.restart(() => {
      for (const name of readdirSync(group.dir))
        if (name !== 'members') rmSync(join(group.dir, name), { recursive: true });
    });
    expect(await query((await group.status()).url, 'SELECT count(*)::int AS n FROM notes')).toEqual([{ n: 1000 }]);
    await expect(count()).rejects.toThrow('password authentication failed');
  });
});

describe('a group with standbys', () => {
  let group: DevGroup;
  const SENDERS = 'SELECT application_name, sync_state, ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)';
  const onStandby = async () => (await group.queryShard('shard-0-1', 'SELECT count(*)::int AS n FROM notes'))[0].n;
  const protectedAgain = () =>
    eventually(async () => {
      expect((await group.status()).ready).toBe(true);
      expect(await group.queryShard(0, SENDERS)).toEqual([
        { application_name: 'shard-0-1', sync_state: 'quorum', ssl: true },
      ]);
    });

  beforeAll(async () => {
    group = await startDevGroup({ shards: 1, routers: 1, redundancy: 1 });
    await query(group.url, 'CREATE TABLE notes (id int)');
    await query(group.url, 'INSERT INTO notes VALUES (1)');
  });
  afterAll(() => group?.stop());

  test('replicates synchronously to another zone', async () => {
    const [{ members }] = (await group.status()).shards;
    expect(members.map(({ role, zone }) => `${role} ${zone}`)).toEqual(['primary zone-a', 'standby zone-b']);
    await protectedAgain();
    await eventually(async () => expect(await onStandby()).toBe(1));
  });

  test('clones a standby again when its volume is lost', async () => {
    await group.restart(() => rmSync(join(group.dir, 'members/shard-0-1'), { recursive: true }));
    await protectedAgain();
    expect(await onStandby()).toBe(1);
  });

  test('holds a commit until the record says that the standby has gone, and takes the standby back', async () => {
    const frozen = processTree((await group.status()).shards[0].members[1].pid);
    signalAll(frozen, 'SIGSTOP');
    try {
      await query(group.url, 'INSERT INTO notes VALUES (2)');
      expect(await group.queryShard(0, 'SHOW synchronous_standby_names')).toEqual([{ synchronous_standby_names: '' }]);
      expect((await group.status()).conditions).toContainEqual(
        expect.objectContaining({ type: 'Degraded', status: 'True' }),
      );
    } finally {
      signalAll(frozen, 'SIGCONT');
    }
    await protectedAgain();
    await eventually(async () => expect(await onStandby()).toBe(2));
  });
});

describe('starting', () => {
  const settings = async (dir) => {
    const { socketDir, postgresPort } = primaryOf(await devStatus(dir), 0);
    const sql = "SELECT current_setting('app.note') AS note, current_setting('max_prepared_transactions') AS prepared";
    return query({ host: socketDir, port: postgresPort, user: 'postgres' }, sql);
  };

  test("applies a manifest's parameters as data, and survives ones that PostgreSQL refuses", async () => {
    const dir = scratch();
    const file = join(dir, 'shardgroup.yaml');
    const note = "it's \\ # été'; fsync = 'off";
    const save = (parameters) =>
      writeFileSync(file, `\ufeff${manifest({ maxACU: 2, shards: 1, routers: 1, parameters })}\r\n`);
    save({ 'app.note': note, max_connections: 120 });
    const first = dev(['--dir', dir, '--port', '0', '-f', file]);
    await first.url;
    expect(await settings(dir)).toEqual([{ note, prepared: '120' }]);
    await first.stop();

    save({ work_mem: 'plenty' });
    await expectRefusal(['--dir', dir, '-f', file], 'spec.parameters: invalid value for parameter "work_mem"');
    save({ shared_preload_libraries: 'no_such_library' });
    await expectRefusal(['--dir', dir, '-f', file], /spec.parameters: .*no_such_library/);
    const unchanged = dev(['--dir', dir]);
    await unchanged.url;
    expect(await settings(dir)).toEqual([{ note, prepared: '120' }]);
    await unchanged.stop();

    save({ 'app.note': 'new', max_connections: 150 });
    await dev(['--dir', dir, '-f', file]).url;
    expect(await settings(dir)).toEqual([{ note: 'new', prepared: '150' }]);
  });

  test('finishes a first start that was killed half way', async () => {
    const dir = scratch();
    const first = dev(['--dir', dir, ...SMALL]);
    await vi.waitFor(() => expect(readdirSync(join(dir, 'members/shard-0-0')).join()).toMatch(/staging|pgdata/), {
      timeout: 90_000,
      interval: 5,
    });
    const [, ...children] = processTree(first.child.pid);
    first.child.kill('SIGKILL');
    signalAll(children, 'SIGKILL');
    expect(await query(await dev(['--dir', dir]).url, 'SELECT 1 AS one')).toEqual([{ one: 1 }]);
    expect(readdirSync(join(dir, 'members/shard-0-0')).join()).not.toMatch(/staging/);
  });

  test("works from a private directory with a long, odd name, whatever the user's PG variables", async () => {
    const home = scratch();
    const cwd = join(home, `it's "my" $HOME, é ${'long '.repeat(30)}`);
    mkdirSync(cwd);
    for (const name of ['dist', 'package.json']) cpSync(join(PACKAGE, name), join(home, name), { recursive: true });
    symlinkSync(join(PACKAGE, 'node_modules'), join(home, 'node_modules'));
    const env = { ...process.env, TMPDIR: cwd, PGOPTIONS: '-c no_such=1', PGSSLMODE: 'require', LC_ALL: 'xx_XX' };
    const url = await dev([...SMALL, '--redundancy', '1'], { cwd, env }, join(home, 'dist/cli/main.js')).url;
    expect(await query(url, 'SELECT 1 AS one')).toEqual([{ one: 1 }]);
    expect((await devStatus(join(cwd, '.tranche'))).ready).toBe(true);
    expect(statSync(home).mode & 0o777).toBe(0o700);
  });

  test('works as an ordinary user', async () => {
    const home = scratch('/tmp');
    let how = [];
    if (process.getuid() === 0) {
      // Root's own Node and checkout may be closed to others.
      const needed = [
        process.execPath,
        ...['dist', 'package.json', 'node_modules/'].map((name) => join(PACKAGE, name)),
      ];
      execFileSync('cp', ['-R', ...needed, home]);
      execFileSync('chmod', ['-R', 'a+rX', home]);
      chownSync(home, NOBODY, NOBODY);
      how = [{ uid: NOBODY, gid: NOBODY, cwd: home }, join(home, 'dist/cli/main.js'), join(home, 'node')];
    }
    const url = await dev(['--dir', join(home, 'group'), ...SMALL], ...how).url;
    expect(await query(url, 'SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });

  test('leaves a directory of other files alone', async () => {
    const dir = scratch();
    writeFileSync(join(dir, 'thesis.txt'), 'years of work');
    await expectRefusal(['--dir', dir], 'holds other files (such as thesis.txt)');
    await expectRefusal(['--dir', join(dir, 'thesis.txt')], 'is not a directory');
    expect(readdirSync(dir)).toEqual(['thesis.txt']);
  });

  test('names a port that is taken, a bad flag, a bad field and an unknown version', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    const { port } = server.address();
    const dir = scratch();
    await expectRefusal(['--dir', dir, '--port', String(port)], `port ${port} is in use`);
    await expectRefusal(['--dir', dir, '--redundancy', '3'], /--redundancy.*from 0 to 2/);
    writeFileSync(join(dir, 'bad.json'), manifest({ maxACU: 1 }));
    await expectRefusal(
      ['--dir', dir, '-f', join(dir, 'bad.json')],
      'bad.json: the ShardGroup is invalid: spec.maxACU',
    );
    writeFileSync(join(dir, 'group.json'), '{"version": 2}');
    await expectRefusal(['--dir', dir], 'has version 2');
  });
});
