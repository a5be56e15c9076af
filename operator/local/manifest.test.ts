import { expect, test } from 'vitest';
import { chooseManifest, inferManifest, parseManifest, readManifest } from './manifest.ts';

const YAML =
  'apiVersion: tranche.dev/v1alpha1\nkind: ShardGroup\nmetadata:\n  name: shop\nspec:\n  maxACU: 16\n  computeRedundancy: 1\n';
const CLEAN = parseManifest(Buffer.from(YAML));
const parse = (text) => parseManifest(Buffer.from(text));

test.each([
  ['a BOM and CRLF', `\ufeff${YAML.replaceAll('\n', '\r\n')}`],
  ['CR', YAML.replaceAll('\n', '\r')],
  ['UTF-16', Buffer.from(`\ufeff${YAML}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${YAML}`, 'utf16le').swap16()],
  ['other documents', `# shop\n---\nkind: Namespace\n---\n${YAML}---\n`],
  ['JSON indented with tabs', JSON.stringify(CLEAN, null, '\t')],
  ["kubectl's list, with status", JSON.stringify({ kind: 'List', items: [{ ...CLEAN, status: { any: 1 } }] })],
])('reads a manifest with %s', (_, saved) => {
  expect(parse(saved)).toEqual(CLEAN);
  expect(CLEAN.spec).toMatchObject({ maxACU: 16, computeRedundancy: 1 });
});

test.each([
  ['', 'nothing with "kind: ShardGroup"'],
  ['just words', 'nothing with "kind: ShardGroup"'],
  [`${YAML}---\n${YAML}`, '2 ShardGroups'],
  [`${YAML}  maxACU: 8\n`, 'unique at line 8'],
  [`${YAML}\tshards: 2\n`, 'line 8'],
  [`${YAML}  shard: 2\n`, 'spec.shard: unknown field'],
])('refuses %j', (text, words) => {
  expect(() => parse(text)).toThrow(words);
});

test('names a file that is not there', () => {
  expect(() => readManifest('no-such.yaml')).toThrow('no-such.yaml: there is no such file');
});

test('without a manifest, the budget follows the flags', () => {
  expect(chooseManifest(undefined, {}, undefined).spec).toMatchObject({ shards: 2, routers: 2, computeRedundancy: 0 });
  expect(chooseManifest(undefined, { shards: 9 }, undefined).spec).toMatchObject({ shards: 9, maxACU: 6 });
});

test('flags win over a manifest, within its budget', () => {
  expect(chooseManifest(CLEAN, { redundancy: 0 }, undefined).spec.computeRedundancy).toBe(0);
  expect(() => chooseManifest(CLEAN, { shards: 40 }, undefined)).toThrow('spec.maxACU');
});

test('a stored group keeps its shape, and refuses what contradicts it', () => {
  const stored = chooseManifest(undefined, { shards: 3, routers: 1, redundancy: 1 }, undefined);
  expect(chooseManifest(undefined, {}, stored)).toEqual(stored);
  expect(chooseManifest(CLEAN, {}, stored).spec.shards).toBe(3);
  expect(chooseManifest(undefined, { routers: 4, redundancy: 2 }, stored).spec).toMatchObject({
    routers: 4,
    computeRedundancy: 2,
  });
  expect(() => chooseManifest(undefined, { shards: 2 }, stored)).toThrow('has 3 shards, not 2');
  expect(() => chooseManifest(undefined, { redundancy: 0 }, stored)).toThrow('cannot be lowered');
});

test("volumes tell a group's shape", () => {
  expect(inferManifest(['shard-0-0', 'shard-2-1']).spec).toMatchObject({ shards: 3, computeRedundancy: 1 });
});
