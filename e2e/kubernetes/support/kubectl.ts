import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, inject, vi } from 'vitest';
import { SYSTEM_NAMESPACE } from './installation.ts';

export const cluster = inject('cluster');

/** Below a test's own limit, so that a failure is told by what was waited for. */
const PATIENCE_SECONDS = 180;
/** A file's tests build on each other, so after one failure the rest are likely to wait in vain. */
const PATIENCE_AFTER_FAILURE_SECONDS = 30;
let hasFailed = false;
const patience = () => (hasFailed ? PATIENCE_AFTER_FAILURE_SECONDS : PATIENCE_SECONDS);

/** Rejects with standard error alone, so that a test cannot mistake its own arguments for an answer. */
async function execute([program, ...args]: readonly string[], input = '') {
  const running = promisify(execFile)(program, args, { maxBuffer: 2 ** 26 });
  running.child.stdin.on('error', () => {}).end(input);
  const { stdout } = await running.catch((error) =>
    Promise.reject(new Error(error.stderr || error.stdout || error.message)),
  );
  return stdout;
}

export const helm = (...args: string[]) => execute([...cluster.enter, 'helm', ...args]);

/** Runs a program where the cluster's Services can be reached. */
export const client = (...command: string[]) => execute([...cluster.enterNetwork, ...command]);

/** Tries until the assertions hold. */
export const eventually = <T>(check: () => Promise<T>) =>
  vi.waitFor(check, { timeout: patience() * 1000, interval: 1000 });

/** kubectl, in one namespace. */
export class Namespace {
  constructor(readonly name: string) {}

  kubectl(...args: string[]) {
    return execute([...cluster.enter, 'kubectl', '--namespace', this.name, ...args]);
  }

  apply(objects: object | object[], ...flags: string[]) {
    const documents = [objects].flat().map((object) => JSON.stringify(object));
    return execute(
      [...cluster.enter, 'kubectl', '--namespace', this.name, 'apply', '-f', '-', ...flags],
      documents.join('\n'),
    );
  }

  patch(object: string, change: object) {
    return this.kubectl('patch', object, '--type=merge', '--patch', JSON.stringify(change));
  }

  async get(...what: string[]) {
    return JSON.parse(await this.kubectl('get', ...what, '--output=json'));
  }

  async list(kinds: string, selector = '') {
    return (await this.get(kinds, `--selector=${selector}`)).items;
  }

  wait(condition: string, ...what: string[]) {
    return this.kubectl('wait', `--for=${condition}`, ...what, `--timeout=${patience()}s`);
  }

  async describe() {
    const pods = (await this.kubectl('get', 'pods', '--output=name')).split('\n').filter(Boolean);
    const parts = [
      await this.kubectl('get', 'shardgroups,pods', '--output=wide').catch(String),
      await this.kubectl('events', '--types=Warning').catch(String),
    ];
    for (const pod of pods) parts.push(`${pod}:\n${await this.kubectl('logs', '--tail=30', pod).catch(String)}`);
    return parts.join('\n');
  }
}

export const system = new Namespace(SYSTEM_NAMESPACE);

/** A namespace for one file's tests, which admits only pods that meet the restricted Pod Security Standard. */
export function useNamespace(name: string, level = 'restricted') {
  const namespace = new Namespace(name);
  const labels = { 'pod-security.kubernetes.io/enforce': level };
  beforeAll(() => namespace.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } }));
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail' || hasFailed) return;
    hasFailed = true;
    console.error(await namespace.describe(), await system.describe());
  });
  afterAll(() => namespace.kubectl('delete', 'namespace', name, '--wait=false'));
  return namespace;
}
