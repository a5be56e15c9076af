import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ROOT } from '../../../scripts/setup/commands.js';
import { BECOME_ROOT, setUpBareCluster } from '../../../scripts/setup/kubernetes.js';
import { setUpPostgres } from '../../../scripts/setup/postgres.js';
import { CACHE } from '../../../scripts/setup/sources.js';

export interface BareCluster {
  /** Put before a command, runs it inside the cluster: kubectl and helm find the API server, and Services resolve. */
  readonly enter: readonly string[];
  stop(): Promise<void>;
}

const START_LIMIT_MS = 300_000;

/** Starts a cluster that ends with this process at the latest. */
export async function launchBareCluster(): Promise<BareCluster> {
  const postgresPrograms = setUpPostgres();
  setUpBareCluster();
  // Always empty from outside: each cluster mounts a file system of its own here.
  const directory = join(CACHE, 'cluster');
  mkdirSync(directory, { recursive: true });
  const namespaces = [...BECOME_ROOT, '--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
  const main = [process.execPath, '--import', 'tsx', fileURLToPath(new URL('main.ts', import.meta.url))];
  // A shell comes first because it reaps orphans, and a container cannot end while one of its processes is a zombie.
  const child = spawn(
    'unshare',
    [...namespaces, 'sh', '-c', '"$@"; exit', 'cluster', ...main, directory, postgresPrograms],
    {
      cwd: ROOT,
      stdio: ['pipe', 'pipe', 'inherit'],
      // In a process group of its own, or Ctrl-C would end its parts one by one.
      detached: true,
    },
  );
  const ended = once(child, 'exit');
  const stop = async (): Promise<void> => {
    child.stdin.destroy();
    await ended;
  };
  try {
    await Promise.race([
      once(child.stdout, 'data', { signal: AbortSignal.timeout(START_LIMIT_MS) }),
      ended.then(() => Promise.reject(new Error('the cluster ended while it was starting'))),
    ]);
  } catch (error) {
    await stop();
    throw error;
  }
  const user = BECOME_ROOT.length > 0 ? ['--user'] : [];
  return {
    enter: [
      ...[
        'nsenter',
        `--target=${child.pid}`,
        ...user,
        '--net',
        '--mount',
        `--pid=/proc/${child.pid}/ns/pid_for_children`,
      ],
      ...['env', `--chdir=${ROOT}`],
      `PATH=${process.env.PATH}`,
      `KUBECONFIG=${join(directory, 'kubeconfig')}`,
      `KUBECACHEDIR=${join(directory, 'kubectl-cache')}`,
    ],
    stop,
  };
}
