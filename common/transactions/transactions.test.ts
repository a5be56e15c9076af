import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Access, accumulate } from './footprint.ts';
import { formatGid, formatId, isYounger, parseGid } from './names.ts';

test('an accumulated footprint stays short, and covers all that went into it', () => {
  const access = (tables: number) => fc.record({ table: fc.nat(tables), key: fc.nat(), write: fc.boolean() });
  const lists = fc.constantFrom(3, 1000).chain((tables) => fc.array(access(tables), { maxLength: 900, size: 'max' }));
  const property = fc.property(lists, (added) => {
    const kept: Access[] = [];
    for (const each of added) accumulate(kept, each);
    const covered = ({ table, key, write }: Access) =>
      kept.some((wide) => (wide.table ?? table) === table && (wide.key ?? key) === key && (wide.write || !write));
    return kept.length <= 256 && added.every(covered);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a gid names its lead and transaction, and one of another version is refused', () => {
  const parts = { lead: 12, time: 9_000_000_000_000, transaction: formatId(42, 'ab12') };
  expect(parseGid(formatGid(parts))).toEqual(parts);
  expect(() => parseGid('tranche:2:0:1:1.a')).toThrow('not named as this version of Tranche names them');
});

test('age is by time and then by router', () => {
  expect(isYounger(formatId(100, 'a'), formatId(99, 'z'))).toBe(true);
  expect(isYounger(formatId(100, 'a'), formatId(100, 'b'))).toBe(false);
});
