import { type ChildProcess, execFile, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import pg from 'pg';
import type { LocalStatus } from '../../operator/local/local-status.ts';

export const TRANCHE = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export interface DevProcess {
  readonly child: ChildProcess;
  /** Fails, with what the command said, if it ends without printing one. */
  readonly url: Promise<string>;
  readonly ended: Promise<{ code: number | null; stdout: string; stderr: string }>;
}

/** Runs `tranche dev` with exactly these arguments. */
export function spawnDev(
  args: readonly string[],
  options: SpawnOptions = {},
  program = TRANCHE,
  node = process.execPath,
): DevProcess {
  const child = spawn(node, [program, 'dev', ...args], { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  child.stderr.setEncoding('utf8').on('data', (text) => {
    output.stderr += text;
  });
  // A test run that ends early must not leave a group behind.
  const abandon = (): void => void child.kill('SIGKILL');
  process.once('exit', abandon);
  const ended = once(child, 'close').then(([code]) => {
    process.off('exit', abandon);
    return { code, ...output };
  });
  const url = new Promise<string>((resolve, reject) => {
    child.stdout.setEncoding('utf8').on('data', (text) => {
      output.stdout += text;
      if (output.stdout.includes('\n')) resolve(output.stdout.trim());
    });
    ended.then(({ code, stderr }) => reject(new Error(`tranche dev ended with ${code}:\n${stderr}`)), reject);
  });
  url.catch(() => {});
  return { child, url, ended };
}

export async function devStatus(dir: string): Promise<LocalStatus> {
  const { stdout } = await promisify(execFile)(process.execPath, [TRANCHE, 'status', '--dir', dir, '--json']);
  return JSON.parse(stdout);
}

export interface DevGroupOptions {
  readonly shards?: number;
  readonly routers?: number;
  readonly redundancy?: number;
  /** A manifest's path. */
  readonly file?: string;
}

export interface DevGroup {
  /** The first router's. The URLs stay the same across `restart`. */
  readonly url: string;
  readonly routerUrls: readonly string[];
  readonly dir: string;
  readonly process: DevProcess;
  status(): Promise<LocalStatus>;
  /** Runs SQL on a shard's primary, or on a member by name, as the superuser and past the routers. */
  queryShard<Row extends pg.QueryResultRow>(
    shard: number | string,
    sql: string,
    values?: unknown[],
    database?: string,
  ): Promise<Row[]>;
  /** Stops every process, runs `meanwhile`, and starts the group again from its directory. */
  restart(meanwhile?: () => unknown): Promise<void>;
  /** Stops the group and removes its directory. */
  stop(): Promise<void>;
}

/** Starts the built `tranche dev` on a temporary directory and free ports, and waits until it is ready. */
export async function startDevGroup(options: DevGroupOptions = {}): Promise<DevGroup> {
  const dir = await mkdtemp(join(tmpdir(), 'tranche-e2e-'));
  const flags = Object.entries(options).flatMap(([name, value]) => [`--${name}`, String(value)]);
  let running = spawnDev(['--dir', dir, '--port', '0', ...flags]);
  const url = await running.url.catch(async (error) => {
    await rm(dir, { recursive: true, force: true });
    throw error;
  });
  let addresses = await devStatus(dir);
  const halt = async (): Promise<void> => {
    running.child.kill('SIGINT');
    await running.ended;
  };
  return {
    url,
    routerUrls: addresses.routers.map((router) => router.url),
    dir,
    get process() {
      return running;
    },
    status: () => devStatus(dir),
    async queryShard(shard, sql, values = [], database = 'app') {
      const member = addresses.shards
        .flatMap(({ id, members }) =>
          members.filter(({ name, role }) => name === shard || (id === shard && role === 'primary')),
        )
        .at(0);
      if (!member) throw new Error(`the group has no ${shard}`);
      const client = new pg.Client({ host: member.socketDir, port: member.postgresPort, user: 'postgres', database });
      client.on('error', () => {});
      await client.connect();
      try {
        return (await client.query(sql, values)).rows;
      } finally {
        await client.end();
      }
    },
    async restart(meanwhile) {
      await halt();
      await meanwhile?.();
      running = spawnDev(['--dir', dir, '--port', new URL(url).port]);
      await running.url;
      addresses = await devStatus(dir);
    },
    async stop() {
      await halt();
      await rm(dir, { recursive: true, force: true });
    },
  };
}
