import { expect, test } from 'vitest';
import { LineMap, lineIn } from './line-map.ts';

test("gives the client's line, under a header and across quoted line breaks", () => {
  const lines = new LineMap(1);
  lines.add(4, 1);
  lines.add(9, 3);
  lines.add(10, 1);
  const translated = [1, 2, 3, 5, 6].map((line) => lineIn(lines.translate(`COPY t, line ${line}`)));
  expect(translated).toEqual([1, 4, 7, 9, 10]);
});

test('changes only the place, and not the data or the frames above it', () => {
  const lines = new LineMap(0);
  lines.add(7, 1);
  expect(lines.translate('function f() line 1\nCOPY t, line 1, column a: "x, line 1"')).toBe(
    'function f() line 1\nCOPY t, line 7, column a: "x, line 1"',
  );
});

test('names no line rather than a wrong one', () => {
  const lines = new LineMap(0);
  for (let row = 1; row <= 1_100_000; row++) lines.add(2 * row, 1);
  expect(lines.translate('COPY t, line 1099999')).toBe('COPY t, line 2199998');
  for (const line of [1, 5, 1_100_001]) expect(lines.translate(`COPY t, line ${line}: "x"`)).toBe('COPY t: "x"');
});
