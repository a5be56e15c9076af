import fc from 'fast-check';
import { expect, test } from 'vitest';
import { startingMembers } from '../../crds/members.ts';
import { sizedParameters, sizeGroup } from './sizing.ts';
import { specOf } from './testing/world.ts';

test('shares the budget between routers and primaries', () => {
  const size = { acu: 4, cpuMillis: 1000, memoryMiB: 8192, memoryLimitMiB: 8192 };
  expect(sizeGroup(specOf({ maxACU: 16 }), 2)).toEqual({
    routerCount: 2,
    router: size,
    member: size,
    allocatedACU: 16,
  });
});

test('gives the shards what a router cannot use', () => {
  expect(sizeGroup(specOf({ maxACU: 216 }), 2)).toMatchObject({ router: { acu: 8 }, member: { acu: 100 } });
});

test('reserves minACU, and may grow to maxACU', () => {
  expect(sizeGroup(specOf({ maxACU: 16, minACU: 4 }), 2)).toMatchObject({
    member: { memoryMiB: 2048, memoryLimitMiB: 8192 },
    allocatedACU: 4,
  });
});

test('never passes the budget', () => {
  const property = fc.property(fc.integer({ min: 2, max: 6144 }), (maxACU) => {
    const spec = specOf({ maxACU });
    expect(sizeGroup(spec, startingMembers(spec).shards).allocatedACU).toBeLessThanOrEqual(maxACU);
  });
  fc.assert(property, { seed: 1 });
});

test('sizes PostgreSQL for the memory that there is', () => {
  const { member } = sizeGroup(specOf({ maxACU: 6144 }), 16);
  expect(sizedParameters(member, 1024).shared_buffers).toBe('256MB');
});
