import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmod, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { freePort, startPostgres } from '../common/testing/postgres.ts';

const TRANCHE = fileURLToPath(new URL('../cli/main.js', import.meta.url));
const NOBODY = 65534;

export interface Peer {
  readonly url: string;
  stop(): Promise<void>;
}

/** Resolves to the first line that matches, and keeps reading so that the program never blocks. */
function lineFrom(child: ChildProcess, stream: Readable, pattern: RegExp): Promise<string> {
  return new Promise((resolve, reject) => {
    createInterface(stream).on('line', (line) => pattern.test(line) && resolve(line));
    child.on('error', reject).on('exit', (code) => reject(new Error(`${child.spawnfile} ended with status ${code}`)));
  });
}

function stopper(child: ChildProcess, directory: string): Peer['stop'] {
  const ended = once(child, 'exit');
  return async () => {
    child.kill('SIGTERM');
    await ended;
    await rm(directory, { recursive: true, force: true });
  };
}

export function startPlain(): Promise<Peer> {
  return startPostgres({ fsync: 'on', shared_buffers: '512MB' });
}

export async function startPgBouncer(postgres: Peer, poolSize: number): Promise<Peer> {
  const directory = await mkdtemp(join(tmpdir(), 'tranche-bench-'));
  const port = await freePort();
  const file = join(directory, 'pgbouncer.ini');
  const settings = [
    '[databases]',
    `postgres = host=127.0.0.1 port=${new URL(postgres.url).port} user=postgres`,
    '[pgbouncer]',
    ...['listen_addr = 127.0.0.1', `listen_port = ${port}`, 'unix_socket_dir =', 'auth_type = any'],
    ...['pool_mode = transaction', `default_pool_size = ${poolSize}`, 'log_connections = 0', 'log_disconnections = 0'],
  ];
  await writeFile(file, settings.join('\n'));
  await chmod(directory, 0o755);
  // It refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  const child = spawn('pgbouncer', [file], { ...user, cwd: directory, stdio: ['ignore', 'ignore', 'pipe'] });
  await lineFrom(child, child.stderr, /process up/);
  return { url: `postgres://postgres@127.0.0.1:${port}/postgres`, stop: stopper(child, directory) };
}

export async function startTranche(shards: number): Promise<Peer> {
  const directory = await mkdtemp(join(tmpdir(), 'tranche-bench-'));
  const flags = ['--dir', directory, '--port', '0', '--shards', String(shards), '--routers', '1'];
  const child = spawn(process.execPath, [TRANCHE, 'dev', ...flags], { stdio: ['ignore', 'pipe', 'ignore'] });
  return { url: await lineFrom(child, child.stdout, /^postgres:/), stop: stopper(child, directory) };
}
