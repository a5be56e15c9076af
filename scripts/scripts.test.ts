// Each script runs on a PATH that holds only stubs, which write down how they were called.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, typed } from './setup/commands.js';

const KIND_TOOLS = { docker: 'echo sha256:0123456789abcdef', kind: '', kubectl: '', helm: '' };

function runWith(stubs: Record<string, string>, ...args: string[]) {
  const directory = mkdtempSync(join(tmpdir(), 'tranche-stubs-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const log = join(directory, 'calls');
  writeFileSync(log, '');
  for (const [name, body] of Object.entries(stubs)) {
    writeFileSync(join(directory, name), `#!/bin/sh\necho ${name} "$@" >> ${typed([log])}\n${body}\n`, { mode: 0o755 });
  }
  const env = { PATH: directory, XDG_CACHE_HOME: directory };
  const { status, stderr } = spawnSync(process.execPath, args, { cwd: ROOT, env, encoding: 'utf8' });
  return { status, stderr, calls: readFileSync(log, 'utf8').split('\n').filter(Boolean) };
}

test('npm run kind builds, makes the cluster, loads the image and installs it, in that cluster only', () => {
  const { status, calls } = runWith(KIND_TOOLS, 'scripts/kind.js');
  expect(status).toBe(0);
  expect(calls.filter((call) => !/inspect|docker tag|get clusters/.test(call))).toEqual([
    expect.stringMatching(/^docker build/),
    expect.stringMatching(/^kind create cluster .*e2e\/kubernetes\/kind.yaml/),
    expect.stringMatching(/^kind load docker-image tranche:dev-0123456789ab /),
    expect.stringMatching(/^kubectl --context kind-tranche wait/),
    expect.stringMatching(/^helm upgrade --install .*--kube-context kind-tranche .*image.tag=dev-0123456789ab /),
  ]);
});

test('npm run kind keeps a cluster that exists', () => {
  const { status, calls } = runWith({ ...KIND_TOOLS, kind: 'echo tranche' }, 'scripts/kind.js');
  expect(status).toBe(0);
  expect(calls.join('\n')).not.toMatch(/kind (create|delete)/);
});

test('a step that fails is named, and is the last', () => {
  const { status, stderr, calls } = runWith({ ...KIND_TOOLS, docker: 'exit 7' }, 'scripts/kind.js');
  expect([status, calls.length]).toEqual([1, 1]);
  expect(stderr).toContain('docker build --tag tranche:dev . failed: exit 7');
});

test('without micromamba, the command to run is named', () => {
  const { status, stderr } = runWith({ docker: '' }, 'scripts/kind.js');
  expect(status).toBe(1);
  expect(stderr).toContain('\n  conda install -c conda-forge kubernetes-kind kubernetes-client=1.34 kubernetes-helm\n');
});

test.each([
  { uid: 0, status: 0, says: 'installing nftables, bubblewrap with apt-get', calls: 2 },
  { uid: 1000, status: 1, says: 'sudo apt-get install --yes --no-install-recommends nftables bubblewrap', calls: 0 },
])('user $uid, lacking Debian packages, is told "$says"', ({ uid, status, says, calls }) => {
  const script = `
    process.getuid = () => ${uid};
    (await import('./scripts/setup/sources.js')).installFromDebian(['nftables', 'bubblewrap']);`;
  const result = runWith({ 'apt-get': '' }, '--input-type=module', '--eval', script);
  expect(result.stderr).toContain(says);
  expect([result.status, result.calls.length]).toEqual([status, calls]);
});
