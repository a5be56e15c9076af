import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseRecord } from './record.ts';
import { STANDBY_GRACE_MS } from './sync-set.ts';
import { specOf, World } from './testing/world.ts';

const kinds = (steps) => steps.map((step) => step.kind);
const group = (computeRedundancy, more = {}) => new World({ maxACU: 16, computeRedundancy, ...more });

describe('a new group', () => {
  test('is recorded before anything runs, and ordered once its members answer', () => {
    const world = group(0);
    expect(kinds(world.pass())).toEqual(['record', 'deploy']);
    expect(kinds(world.pass())).toEqual(['deploy', 'order', 'order']);
    expect(kinds(world.pass())).toEqual(['record', 'deploy', 'order', 'order']);
    expect(kinds(world.pass())).toEqual(['deploy']);
    expect(world.condition('Ready')).toMatch(/^True/);
  });

  test('lets no shard serve until all have data, and names the one that it waits for', () => {
    const world = group(0);
    world.pass();
    world.member('shard-1-0').downMs = 1;
    world.settle();
    expect(world.member('shard-0-0').systemId).not.toBeNull();
    expect(world.member('shard-0-0').orders.assignment.systemId).toBeNull();
    expect(world.condition('Available')).toBe('False Starting: shard-1-0 does not answer yet');
  });

  test('spreads primaries over the zones, and the members of a shard too', () => {
    const { members } = group(1, { shards: 3 }).settle().status;
    expect(members.map(({ role, zone }) => `${role} ${zone}`)).toEqual([
      ...['primary a', 'standby b'],
      ...['primary b', 'standby c'],
      ...['primary c', 'standby a'],
    ]);
  });

  test.each([[[]], [['a']], [['a', 'b']]])('runs in the zones %j, and says that they are too few', (zones) => {
    const world = group(2);
    world.zones = zones;
    world.settle();
    expect(world.shard(0).members.map(({ zone }) => zone)).toEqual([...zones, null, null, null].slice(0, 3));
    expect(world.condition('Ready')).toMatch(/^True/);
    expect(world.condition('ZonesSpread')).toMatch(/^False TooFewZones/);
  });
});

describe('a running group', () => {
  test('keeps the same record and status while nothing changes', () => {
    const world = group(2).settle();
    const { record, status } = world;
    expect(kinds(world.pass())).toEqual(['deploy']);
    expect(world.record).toBe(record);
    expect(world.status).toEqual(status);
  });

  test('passes on changed parameters, over those from its size', () => {
    const world = group(0).settle();
    expect(world.member('shard-0-0').orders.parameters.shared_buffers).toBe('2048MB');
    world.spec = specOf({ maxACU: 16, parameters: { Shared_Buffers: '1GB', max_connections: 300 } });
    expect(kinds(world.pass())).toEqual(['deploy', 'order', 'order']);
    expect(world.condition('SpecApplied')).toMatch(/^False Applying/);
    expect(world.settle().condition('SpecApplied')).toMatch(/^True/);
    expect(world.member('shard-1-0').orders.parameters).toMatchObject({
      shared_buffers: '1GB',
      max_connections: '300',
    });
  });

  test('keeps its shards when the budget changes', () => {
    const world = group(0).settle();
    world.spec = specOf({ maxACU: 2000 });
    expect(world.settle().status.shards).toBe(2);
  });

  test('gains standbys, and says that it keeps them', () => {
    const world = group(0).settle();
    world.spec = specOf({ maxACU: 16, computeRedundancy: 1 });
    expect(world.settle().shard(1)).toMatchObject({ syncSet: ['shard-1-1'], protected: true });
    world.spec = specOf({ maxACU: 16 });
    expect(world.settle().condition('SpecApplied')).toMatch(/^False StandbysKept/);
  });

  test('does not initialise a primary that has lost its volume', () => {
    const world = group(1).settle();
    world.members.delete('shard-1-0');
    expect(world.settle().member('shard-1-0').systemId).toBeNull();
    expect(world.condition('Available')).toMatch(/^False/);
  });
});

describe('the sync set', () => {
  test('protects a shard only once a standby has caught up', () => {
    const world = group(1);
    world.caughtUp = false;
    expect(world.settle().shard(0)).toMatchObject({ syncSet: ['shard-0-1'], protected: false });
    expect(world.condition('Degraded')).toMatch(/^True Unprotected/);
    world.caughtUp = true;
    expect(world.settle().shard(0).protected).toBe(true);
  });

  test('waits out a short absence, and gives up protection before the last standby leaves', () => {
    const world = group(1, { shards: 1 }).settle();
    world.member('shard-0-1').downMs = STANDBY_GRACE_MS - 1;
    expect(kinds(world.pass())).toEqual(['deploy']);

    world.member('shard-0-1').downMs = STANDBY_GRACE_MS;
    world.pass(1);
    expect(world.shard(0)).toMatchObject({ syncSet: ['shard-0-1'], leaving: ['shard-0-1'], protected: false });
    expect(world.member('shard-0-0').orders.assignment.syncSet).toEqual(['shard-0-1']);

    expect(world.settle().shard(0)).toMatchObject({ syncSet: [], leaving: [] });
    expect(world.condition('Available')).toMatch(/^True/);
    expect(world.condition('Degraded')).toMatch(/^True/);
    expect(world.events.slice(-2)).toEqual(['StandbyLeft', 'ShardUnprotected']);
  });

  test('keeps a leaver in the record until the other standby has what it confirmed', () => {
    const world = group(2, { shards: 1 }).settle();
    world.caughtUp = false;
    world.member('shard-0-1').downMs = STANDBY_GRACE_MS;
    expect(world.settle().shard(0)).toMatchObject({ syncSet: ['shard-0-1', 'shard-0-2'], protected: true });
    expect(world.member('shard-0-0').orders.assignment.syncSet).toEqual(['shard-0-2']);
    world.caughtUp = true;
    expect(world.settle().shard(0)).toMatchObject({ syncSet: ['shard-0-2'], protected: true });
  });
});

describe('a group without its record', () => {
  test('takes up its volumes, whatever the spec says of their number', () => {
    const world = group(1, { shards: 3 }).settle();
    const { groupId, shards } = world.record;
    world.record = null;
    world.spec = specOf({ maxACU: 16, computeRedundancy: 1, shards: 2 });
    expect(world.settle().record).toEqual({
      version: 1,
      groupId,
      shards: shards.map((shard) => ({ ...shard, revision: expect.any(Number) })),
    });
    expect(world.condition('SpecApplied')).toBe('False ShardsDiffer: the volumes hold 3 shards, not 2');
  });

  test('waits for every volume', () => {
    const world = group(1).settle();
    world.record = null;
    world.member('shard-1-1').downMs = 1;
    expect(world.settle().record).toBeNull();
    expect(world.condition('Ready')).toMatch(/^False ReadingVolumes.*shard-1-1$/);
  });

  test.each([0, 1])('makes no volume in place of lost shard %i', (id) => {
    const world = group(0).settle();
    world.record = null;
    world.members.delete(`shard-${id}-0`);
    expect(world.pass()[0].layout.shards.map(({ members }) => members.length)).toEqual([id, 1 - id]);
    expect(world.condition('Ready')).toContain(`ShardDataLost: no volume holds shard ${id} of 2`);
  });

  test('refuses volumes of two groups, and data of none', () => {
    const world = group(0).settle();
    const member = world.member('shard-1-0');
    world.record = null;
    member.orders = { ...member.orders, assignment: { ...member.orders.assignment, groupId: 'other' } };
    expect(world.settle().condition('Ready')).toMatch(/^False MixedVolumes/);
    member.orders = null;
    expect(world.settle().condition('Ready')).toMatch(/^False UnknownData/);
  });

  test('catches up when an old copy of the record is put back', () => {
    const world = group(1);
    world.pass();
    const old = world.record;
    const { systemId, revision } = world.settle().shard(0);
    world.record = old;
    expect(world.settle().shard(0)).toMatchObject({ systemId, protected: true });
    expect(world.shard(0).revision).toBeGreaterThan(revision);
  });
});

test('refuses a record of another version', () => {
  expect(() => parseRecord('{"version":2}')).toThrow('version 2');
});

test('stays safe through crashes, outages and a lost record, and recovers', () => {
  const turn = fc.record({
    limit: fc.integer({ min: 0, max: 9 }),
    flip: fc.option(fc.nat(5), { freq: 2 }),
    caughtUp: fc.boolean(),
    loseRecord: fc.nat(15).map((n) => n === 0),
  });
  const property = fc.property(fc.array(turn, { minLength: 40, maxLength: 60 }), (turns) => {
    const world = group(2);
    const served = new Map();
    for (const { limit, flip, caughtUp, loseRecord } of turns) {
      const member = [...world.members.values()][flip];
      if (member) member.downMs = member.downMs ? 0 : STANDBY_GRACE_MS;
      if (loseRecord) world.record = null;
      world.caughtUp = caughtUp;
      world.pass(limit);
      for (const shard of world.record?.shards ?? []) {
        const told = world.members.get(shard.primary)?.orders?.assignment;
        expect(shard.syncSet).toEqual(expect.arrayContaining(told?.syncSet ?? []));
        if (shard.protected) expect(told.syncSet).not.toEqual([]);
        if (served.has(shard.id)) expect(shard.systemId).toBe(served.get(shard.id));
        if (told?.systemId) served.set(shard.id, told.systemId);
      }
    }
    for (const member of world.members.values()) member.downMs = 0;
    world.caughtUp = true;
    expect(world.settle().condition('Ready')).toMatch(/^True/);
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});
