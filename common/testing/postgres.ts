import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chown, mkdtemp, rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findPostgres } from '../postgres-programs.ts';

const run = promisify(execFile);
const START_ATTEMPTS = 5;

export type TestPostgres = { url: string; port: number; socketDir: string; stop(): Promise<void> };

type RunAs = { cwd: string; uid?: number; gid?: number };

/** Starts a throwaway plain PostgreSQL on loopback that trusts its superuser, `postgres`. */
export async function startPostgres(settings: Record<string, string | number | boolean> = {}): Promise<TestPostgres> {
  const programs = findPostgres().binDir;
  const socketDir = await mkdtemp(join(tmpdir(), 'tranche-pg-'));
  const removeFiles = (): Promise<void> => rm(socketDir, { recursive: true, force: true });
  try {
    const runAs = await prepareOwner(socketDir);
    const data = join(socketDir, 'data');
    const layout = ['--username=postgres', '--auth=trust', '--encoding=UTF8', '--locale=C.UTF-8', '--no-sync'];
    await run(join(programs, 'initdb'), [...layout, data], runAs);
    for (let attempt = 1; ; attempt++) {
      const port = await freePort();
      const all = { fsync: 'off', timezone: 'UTC', ...settings, port, listen_addresses: '127.0.0.1' };
      const options = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
      try {
        const stopServer = await serve(join(programs, 'postgres'), ['-D', data, '-k', socketDir, ...options], runAs);
        const stop = (): Promise<void> => stopServer().then(removeFiles);
        return { url: `postgres://postgres@127.0.0.1:${port}/postgres`, port, socketDir, stop };
      } catch (error) {
        // Another process can take the port between our finding it free and PostgreSQL's binding it.
        if (attempt === START_ATTEMPTS || !String(error).includes('could not bind')) throw error;
      }
    }
  } catch (error) {
    await removeFiles();
    throw error;
  }
}

/** PostgreSQL refuses to run as root, so root runs it as `nobody`. */
async function prepareOwner(directory: string): Promise<RunAs> {
  if (process.getuid?.() !== 0) return { cwd: directory };
  const nobody = 65534;
  await chown(directory, nobody, nobody);
  return { cwd: directory, uid: nobody, gid: nobody };
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Resolves, once the server accepts connections, to the function that stops it. */
async function serve(program: string, args: string[], runAs: RunAs): Promise<() => Promise<void>> {
  const server = spawn(program, args, { ...runAs, env: { LC_ALL: 'C' }, stdio: ['ignore', 'ignore', 'pipe'] });
  const quit = (): boolean => server.kill('SIGQUIT');
  process.once('exit', quit);
  const closed = once(server, 'close').finally(() => process.off('exit', quit));
  let log = '';
  await new Promise<void>((resolve, reject) => {
    server.stderr.on('data', function awaitReady(chunk: Buffer) {
      log += chunk;
      if (!log.includes('ready to accept connections')) return;
      server.stderr.off('data', awaitReady).resume();
      resolve();
    });
    closed.then(() => reject(new Error(`PostgreSQL did not start:\n${log}`)), reject);
  });
  return async () => {
    quit();
    await closed;
  };
}
