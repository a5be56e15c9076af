import { expect, test } from 'vitest';
import { syncStandbyNames } from './configuration.ts';
import { StandbyWatch } from './standbys.ts';

const assigned = (syncSet) => ({ primary: 'p', members: [{ name: 'p' }, { name: 'a' }, { name: 'b' }], syncSet });
const sender = (name, flushed, confirmsCommits = true) => ({ name, flushed, confirmsCommits, streaming: true });
const sample = (syncSet, flushed, ...senders) => ({ syncStandbyNames: syncStandbyNames(syncSet), flushed, senders });

test("times a standby's absence from when it was last seen", () => {
  const watch = new StandbyWatch();
  const absences = (now, ...senders) =>
    watch.observe(sample([], 0n, ...senders), assigned([]), now).standbys.map(({ absentMs }) => absentMs);
  expect(absences(1000)).toEqual([1, 1]);
  expect(absences(3000, sender('a', 0n, false))).toEqual([0, 2000]);
  expect(absences(3500, { ...sender('a', 0n, false), streaming: false })).toEqual([500, 2500]);
});

test('a smaller set settles once the leaver no longer counts and the other has flushed as far', () => {
  const watch = new StandbyWatch();
  const observe = (...given) => watch.observe(sample(...given), assigned(['b']), 0);
  expect(observe(['a', 'b'], 90n, sender('b', 90n))).toBeNull();
  expect(observe(['b'], 95n, sender('a', 95n), sender('b', 95n))).toBeNull();
  expect(observe(['b'], 100n, sender('a', 100n, false), sender('b', 99n)).settled).toBe(false);
  expect(observe(['b'], 200n, sender('b', 100n)).settled).toBe(true);
});
