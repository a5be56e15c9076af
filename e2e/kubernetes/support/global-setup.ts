// One cluster, with the chart installed, for the whole suite.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { run } from '../../../scripts/setup/commands.js';
import { startKind } from '../../../scripts/setup/kind.js';
import { chosenCluster, setUpKind } from '../../../scripts/setup/kubernetes.js';
import { launchBareCluster } from '../bare/launch.ts';
import { type Cluster, installChart, SYSTEM_NAMESPACE } from './installation.ts';

const KIND_NAME = 'tranche-test';

async function bare(): Promise<[Cluster, () => unknown]> {
  const { enter, stop } = await launchBareCluster();
  return [{ enter, enterNetwork: enter, imageTag: 'test', maxACU: 16 }, stop];
}

function kind(): [Cluster, () => unknown] {
  setUpKind();
  // Not the user's own, whose current context may be a cluster that matters.
  const directory = mkdtempSync(join(tmpdir(), 'tranche-kind-'));
  process.env.KUBECONFIG = join(directory, 'kubeconfig');
  const remove = (): void => run(['kind', 'delete', 'cluster', '--name', KIND_NAME]);
  remove();
  const imageTag = startKind(KIND_NAME);
  run(['kubectl', 'run', 'client', `--image=tranche:${imageTag}`, '--command', '--', 'sleep', 'infinity']);
  run(['kubectl', 'wait', '--for=condition=Ready', 'pod/client', '--timeout=5m']);
  const enter = ['env', `KUBECONFIG=${process.env.KUBECONFIG}`, `PATH=${process.env.PATH}`];
  // Every node claims the one machine's memory, which has to hold the group's requests.
  const cluster = { enter, enterNetwork: [...enter, 'kubectl', 'exec', 'client', '--'], imageTag, maxACU: 4 };
  const stop = (): void => {
    remove();
    rmSync(directory, { recursive: true });
  };
  return [cluster, stop];
}

export default async function setUp(project: TestProject): Promise<() => unknown> {
  const [cluster, stop] = chosenCluster() === 'kind' ? kind() : await bare();
  try {
    run([...cluster.enter, 'kubectl', 'create', 'namespace', SYSTEM_NAMESPACE]);
    run([
      ...cluster.enter,
      'kubectl',
      'label',
      'namespace',
      SYSTEM_NAMESPACE,
      'pod-security.kubernetes.io/enforce=restricted',
    ]);
    run([...cluster.enter, 'helm', ...installChart(cluster)]);
  } catch (error) {
    await stop();
    throw error;
  }
  project.provide('cluster', cluster);
  return stop;
}
