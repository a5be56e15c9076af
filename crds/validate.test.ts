import { expect, test } from 'vitest';
import { startingMembers } from './members.ts';
import { ACCEPTED, manifest, REFUSED } from './testing/manifests.ts';
import { parseShardGroup } from './validate.ts';

test('applies defaults to a copy', () => {
  const given = manifest({ maxACU: 16 });
  expect(parseShardGroup(given).spec).toEqual({
    maxACU: 16,
    computeRedundancy: 0,
    storage: { size: '10Gi' },
    parameters: {},
    serviceType: 'ClusterIP',
    nodeSelector: {},
    tolerations: [],
    deletionPolicy: 'Retain',
  });
  expect(given.spec).toEqual({ maxACU: 16 });
});

test.each(ACCEPTED)('accepts %j', (given) => {
  expect(parseShardGroup(given).metadata.name).toBe(given.metadata.name);
});

test.each(REFUSED)('names %s in %j', (words, given) => {
  expect(() => parseShardGroup(given)).toThrow(words);
});

test.each([null, 'text', [], { ...manifest({ maxACU: 2 }), apiVersion: 'tranche.dev/v2' }])('refuses %j', (given) => {
  expect(() => parseShardGroup(given)).toThrow(/manifest: must be of type object|apiVersion: must be tranche/);
});

test.each([
  [2, 2, 2],
  [400, 2, 2],
  [401, 3, 2],
  [1200, 8, 4],
  [6144, 16, 8],
])('a budget of %i starts %i shards and %i routers', (maxACU, shards, routers) => {
  expect(startingMembers({ maxACU })).toEqual({ shards, routers });
});
