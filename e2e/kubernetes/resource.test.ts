import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { ACCEPTED, REFUSED } from '../../crds/testing/manifests.ts';
import { Group, SMALLEST } from './support/group.ts';
import { useNamespace } from './support/kubectl.ts';

const namespace = useNamespace('resource');
const DRY_RUN = '--dry-run=server';

test('accepts what is valid', async () => {
  const output = await namespace.apply(ACCEPTED, DRY_RUN);
  expect(output.match(/created/g)).toHaveLength(ACCEPTED.length);
});

describe('a bad manifest is refused', () => {
  let refusals: string[];

  // In one call, which names the file in each refusal, because kubectl is slow to start.
  beforeAll(async () => {
    const directory = mkdtempSync(join(tmpdir(), 'tranche-manifests-'));
    for (const [index, [, manifest]] of REFUSED.entries())
      writeFileSync(join(directory, `${index}.json`), JSON.stringify(manifest));
    const output = await namespace.kubectl('apply', '-f', directory, DRY_RUN).catch(String);
    refusals = output.split('Error from server');
    rmSync(directory, { recursive: true });
  });

  test.each(REFUSED.map(([words], index) => [words, index]))('naming %s', (words, index) => {
    expect(refusals.filter((text) => text.includes(`/${index}.json`))).toEqual([expect.stringContaining(`${words}`)]);
  });
});

test('fills in defaults', async () => {
  const { spec } = JSON.parse(await new Group(namespace, 'plain').apply({ maxACU: 16 }, DRY_RUN, '--output=json'));
  expect(spec).toMatchObject({
    computeRedundancy: 0,
    storage: { size: '10Gi' },
    serviceType: 'ClusterIP',
    deletionPolicy: 'Retain',
  });
});

test('refuses a change that cannot be made', async () => {
  const group = new Group(namespace, 'fixed');
  await group.apply({ ...SMALLEST, nodeSelector: { runs: 'nowhere' } });
  const change = (spec) => namespace.patch(group.resource, { spec });
  await expect(change({ shards: 2 })).rejects.toThrow('spec.shards');
  await expect(change({ storage: { size: '9Gi' } })).rejects.toThrow('spec.storage.size');
  await expect(change({ storage: { className: 'other' } })).rejects.toThrow('spec.storage.className');
  await expect(change({ maxACU: 4 })).resolves.toContain('patched');
});

test('kubectl explain describes every field of the spec', async () => {
  const text = await namespace.kubectl('explain', 'shardgroup.spec');
  const fields = [...text.matchAll(/^ {2}(\w+)\t</gm)].map(([, name]) => name);
  expect(fields).toEqual(
    'computeRedundancy deletionPolicy image maxACU minACU nodeSelector parameters routers serviceType shards storage tolerations'.split(
      ' ',
    ),
  );
  expect(text).not.toContain('<no description>');
  expect(text).toMatch(/maxACU\t<integer> -required-\s+The budget/);
});
