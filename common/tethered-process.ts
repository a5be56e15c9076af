import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  /** Why the program could not be started. */
  readonly error?: Error;
}

export interface TetheredProcess {
  readonly child: ChildProcess;
  readonly exited: Promise<Exit>;
  /** Sends `signal`, and SIGKILL if the process is still there after `graceMs`. */
  stop(signal: NodeJS.Signals, graceMs: number): Promise<void>;
}

// Reads a process id, then waits for a second line. End of input in its place means that the parent has died.
const WATCHDOG = `
read -r pid || exit 0
read -r _ && exit 0
kill -s "$0" -- "-$pid"
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.5; kill -s 0 -- "-$pid" || exit 0; done
kill -s KILL -- "-$pid"`;

/**
 * Starts a process that cannot outlive this one: even after `kill -9`, a watchdog sends it `orphanSignal`.
 * It has a process group of its own, so Ctrl-C reaches only the parent, which chooses the order of stopping.
 */
export function spawnTethered(
  command: string,
  args: readonly string[],
  options: SpawnOptions,
  orphanSignal: 'TERM' | 'QUIT',
): TetheredProcess {
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, orphanSignal], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // A watchdog that has been killed only matters if this process is killed too.
  watchdog.stdin.on('error', () => {});
  const child = spawn(command, args, { ...options, detached: true });
  if (child.pid) watchdog.stdin.write(`${child.pid}\n`);
  const released = new Promise((resolve) => watchdog.once('exit', resolve).once('error', resolve));
  const exited = new Promise<Exit>((resolve) => {
    child.once('exit', (code, signal) => resolve({ code, signal }));
    child.on('error', (error) => resolve({ code: null, signal: null, error }));
  }).finally(() => watchdog.stdin.end(child.pid ? '\n' : ''));
  return {
    child,
    exited,
    async stop(signal, graceMs) {
      child.kill(signal);
      const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
      await exited;
      clearTimeout(timer);
      await released;
    },
  };
}

export function describeExit({ code, signal, error }: Exit): string {
  if (error) return `could not be started (${error.message})`;
  return signal ? `was ended by ${signal}` : `exited with status ${code}`;
}
