// What becomes of a group and its data as the chart and the resource come and go. Each test builds on the one before.
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Group, SMALLEST, uids } from './support/group.ts';
import { CHART, installChart } from './support/installation.ts';
import { cluster, eventually, helm, system, useNamespace } from './support/kubectl.ts';

const namespace = useNamespace('lifecycle');
const ledger = new Group(namespace, 'ledger');
const CRD = 'customresourcedefinition/shardgroups.tranche.dev';

test("the chart's values are checked", async () => {
  expect(await helm('lint', '--strict', CHART)).toContain('0 chart(s) failed');
  await expect(helm('template', CHART, '--set', 'replicas=many')).rejects.toThrow('replicas');
  await expect(helm('template', CHART, '--set', 'image.tga=1')).rejects.toThrow('tga');
});

test("a group runs the chart's image", async () => {
  await ledger.apply(SMALLEST);
  await ledger.ready();
  await ledger.sql('CREATE TABLE entries (amount int)', 'INSERT INTO entries VALUES (7)');
  const images = (await ledger.children('pods')).map(({ spec }) => spec.containers[0].image);
  expect(images).toEqual([`tranche:${cluster.imageTag}`, `tranche:${cluster.imageTag}`]);
});

test('helm upgrade updates the CRD', async () => {
  const newer = mkdtempSync(join(tmpdir(), 'tranche-chart-'));
  onTestFinished(() => rmSync(newer, { recursive: true }));
  cpSync(CHART, newer, { recursive: true });
  const file = join(newer, 'templates/shardgroups.yaml');
  writeFileSync(file, readFileSync(file, 'utf8').replace('name: Redundancy', 'name: Standbys'));

  await helm(...installChart(cluster, newer));
  await eventually(async () => expect(await namespace.kubectl('get', 'shardgroups')).toContain('STANDBYS'));
});

test('helm uninstall keeps the CRD, the group and its data, and a new install takes them up', async () => {
  const kept = async () =>
    uids([await system.get(CRD), ...(await namespace.list('shardgroups,pods,persistentvolumeclaims,secrets'))]);
  const before = await kept();
  await helm('uninstall', 'tranche', '--namespace', system.name, '--wait');
  try {
    await eventually(async () => expect(await system.list('pods')).toEqual([]));
    expect(await ledger.sql('INSERT INTO entries VALUES (8)', 'SELECT sum(amount) FROM entries')).toBe('15');
  } finally {
    await helm(...installChart(cluster));
  }
  await ledger.apply({ ...SMALLEST, serviceType: 'NodePort' });
  await ledger.recovered();
  expect(await kept()).toEqual(before);
  expect(await namespace.kubectl('get', 'shardgroups')).toContain('REDUNDANCY');
});

test('deleting a group keeps its volumes and credentials, and applying it again brings the data back', async () => {
  const [before, credentials] = await Promise.all([ledger.children('persistentvolumeclaims'), ledger.credentials()]);
  await namespace.kubectl('delete', ledger.resource);
  await eventually(async () => expect(await ledger.children('pods,deployments,services,configmaps')).toEqual([]));
  expect(uids(await ledger.children('persistentvolumeclaims'))).toEqual(uids(before));

  await ledger.apply(SMALLEST);
  await ledger.ready();
  expect(await ledger.credentials()).toEqual(credentials);
  expect(await ledger.sql('SELECT sum(amount) FROM entries')).toBe('15');
});

test('with deletionPolicy Delete, nothing is left', async () => {
  const [claim] = await ledger.children('persistentvolumeclaims');
  await ledger.apply({ ...SMALLEST, deletionPolicy: 'Delete' });
  await ledger.recovered();
  await namespace.kubectl('delete', ledger.resource);
  await eventually(async () =>
    expect(await ledger.children('pods,deployments,services,configmaps,persistentvolumeclaims,secrets')).toEqual([]),
  );
  await namespace.wait('delete', `persistentvolume/${claim.spec.volumeName}`);
});
