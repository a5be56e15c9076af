import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// The lock is a listening unix socket. The kernel ends it with its process, and it means the same in every
// container on a machine; a process id in a file does neither.
const LOCK_NAME = /^lock-[0-9a-f]{8}\.sock$/;
const MAX_SOCKET_DIRECTORY_BYTES = 80;

export interface DirectoryLock {
  release(): void;
}

export function isLockFile(name: string): boolean {
  return LOCK_NAME.test(name);
}

/** Null if another process still holds the lock after `waitMs`. `onVisit` gets those who call `visitHolder`. */
export async function lockDirectory(
  directory: string,
  waitMs: number,
  onVisit: (visitor: Socket) => void = (visitor) => visitor.end(),
): Promise<DirectoryLock | null> {
  const deadline = performance.now() + waitMs;
  do {
    const lock = await claim(directory, onVisit);
    if (lock) return lock;
    await sleep(20 + Math.random() * 100);
  } while (performance.now() < deadline);
  return null;
}

export function visitHolder(directory: string): Promise<Socket | null> {
  return withShortPath(directory, async (path) => {
    for (const name of readdirSync(path).filter(isLockFile)) {
      const socket = await tryConnect(join(path, name));
      if (socket) return socket;
    }
    return null;
  });
}

/** Each claimant listens first and looks for others second, so of any two at least one sees the other. */
function claim(directory: string, onVisit: (visitor: Socket) => void): Promise<DirectoryLock | null> {
  return withShortPath(directory, async (path) => {
    const own = `lock-${randomBytes(4).toString('hex')}.sock`;
    const server = createServer((visitor) => onVisit(visitor.on('error', () => {})));
    await once(server.listen(join(path, own)).unref(), 'listening');
    chmodSync(join(path, own), 0o600);
    const release = (): void => {
      server.close();
      rmSync(join(directory, own), { force: true });
    };
    const others = readdirSync(path).filter((name) => isLockFile(name) && name !== own);
    for (const name of others) {
      const socket = await tryConnect(join(path, name));
      if (!socket) continue;
      socket.destroy();
      release();
      return null;
    }
    for (const name of others) rmSync(join(path, name), { force: true });
    return { release };
  });
}

async function tryConnect(path: string): Promise<Socket | null> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return socket;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ECONNREFUSED' || code === 'ECONNRESET' || code === 'ENOENT') return null;
    throw error;
  }
}

/** A socket's path is limited to about 100 bytes, so a deep directory is reached through a passing link. */
async function withShortPath<Result>(directory: string, use: (path: string) => Promise<Result>): Promise<Result> {
  if (Buffer.byteLength(directory) <= MAX_SOCKET_DIRECTORY_BYTES) return use(directory);
  const parent = mkdtempSync('/tmp/tranche-');
  try {
    symlinkSync(resolve(directory), join(parent, 'to'));
    return await use(join(parent, 'to'));
  } finally {
    rmSync(parent, { recursive: true });
  }
}
