import { describe, expect, test } from 'vitest';
import { NO_PARAMETERS, textBinding } from '../../common/wire/frontend-messages.ts';
import { scanStatements } from '../scanner/scanner.ts';
import type { CombinePlan, RoutePlan, ScanPlan } from './plan.ts';
import { routeOf, shardsOf } from './routing.ts';
import { planOf } from './testing/catalog.ts';

function summary(sql: string): string {
  const made = planOf(sql);
  if (made.kind === 'route') return `route to ${made.to}`;
  return made.kind === 'scan' ? made.merge : made.kind;
}

test.each([
  ['SELECT 1', 'route to any'],
  ['SELECT * FROM lookup', 'route to any'],
  ['SELECT * FROM lookup FOR UPDATE', 'route to home'],
  ['SELECT * FROM plain JOIN lookup USING (k)', 'route to home'],
  ['SELECT * FROM no_such_table', 'route to home'],
  ['SELECT from_plain()', 'route to home'],
  ['SELECT * FROM parent WHERE k = 1', 'route to pins'],
  ['SELECT from_lookup() FROM parent WHERE k = $1', 'route to pins'],
  ['SELECT * FROM parent p LEFT JOIN child c USING (k) WHERE p.k IN (1, 2)', 'route to pins'],
  ['SELECT * FROM parent p JOIN stranger s ON s.k = p.k WHERE s.k = 1', 'route to pins'],
  ['SELECT * FROM totals WHERE k = 1', 'route to pins'],
  ['SELECT (SELECT count(*) FROM child c WHERE c.k = p.k) FROM parent p WHERE k = 1', 'route to pins'],
  ['INSERT INTO child SELECT * FROM parent WHERE k = 1', 'route to pins'],
  ['INSERT INTO child VALUES (1), (2)', 'route to pins'],
  ['SELECT * FROM parent WHERE k = 1 OR a = 1', 'concatenate'],
  ['SELECT * FROM parent p LEFT JOIN child c ON c.k = p.k AND p.k = 1', 'concatenate'],
  ['SELECT * FROM parent JOIN lookup USING (a) WHERE parent.k IN (SELECT k FROM child)', 'concatenate'],
  ['SELECT k, array_agg(a) FROM child GROUP BY k', 'concatenate'],
  ['SELECT * FROM totals', 'concatenate'],
  ['SELECT count(*), sum(a) FROM parent JOIN child USING (k, a)', 'add'],
  ['SELECT * FROM (SELECT * FROM parent LIMIT 5) p WHERE k = 1', 'combine'],
  ['SELECT * FROM lookup l LEFT JOIN parent p ON p.a = l.k', 'combine'],
  ['SELECT * FROM parent JOIN stranger USING (k)', 'combine'],
  ['SELECT * FROM parent, (SELECT random()) once', 'combine'],
  ['SELECT from_plain() FROM parent WHERE k = 1', 'combine'],
  ['UPDATE child c SET a = p.a FROM parent p WHERE p.k = c.k', 'scatter'],
  ['INSERT INTO child SELECT * FROM parent', 'scatter'],
  ['INSERT INTO child SELECT a FROM parent', 'evaluated-insert'],
  ["INSERT INTO child VALUES (1, nextval('s'))", 'evaluated-insert'],
  ['INSERT INTO lookup VALUES (1, random())', 'evaluated-insert'],
  ['DELETE FROM lookup WHERE k = 1', 'reference-write'],
  ['TRUNCATE plain', 'route to home'],
  ['TRUNCATE plain, parent', 'schema'],
])('%s: %s', (sql, expected) => expect(summary(sql)).toBe(expected));

test.each([
  ['SELECT from_parent()', /uses the sharded table "parent"/],
  ['DELETE FROM parent p USING stranger s WHERE s.k = p.k', /other shards/],
  ['UPDATE lookup SET a = random()', /each copy/],
])('%s is refused', (sql, cause) => expect(() => planOf(sql)).toThrow(cause));

test.each([
  [
    'SELECT a, avg(b) FROM parent WHERE b > 0 GROUP BY a',
    ['SELECT a AS c1, sum(b * 1) AS c2, count(b) AS c3 FROM parent WHERE b > 0 GROUP BY 1'],
  ],
  ['SELECT k FROM parent ORDER BY a DESC LIMIT 3', ['SELECT k AS c1, a AS c2 FROM parent ORDER BY a DESC LIMIT 3']],
  [
    'SELECT * FROM parent JOIN plain USING (a) WHERE a IN (1, 2) AND parent.k = $1',
    ['SELECT * FROM parent WHERE k IN ($1) AND a IN (1, 2)', 'SELECT * FROM plain WHERE a IN (1, 2)'],
  ],
  ['SELECT p.b FROM parent p JOIN stranger USING (a)', ['SELECT a, b FROM parent', 'SELECT a FROM stranger']],
  ['SELECT count(DISTINCT a) FROM parent', ['SELECT a AS c1 FROM parent']],
  [
    'SELECT (SELECT max(a) FROM parent), (SELECT count(*) FROM plain)',
    ['SELECT max(a) AS c1 FROM parent', 'SELECT count(*) FROM plain'],
  ],
])('the shards do their part of %s', (sql, inputs) => {
  expect((planOf(sql) as CombinePlan).inputs.map(({ sql }) => sql.replace(/tranche_inputrows\d+_/g, 'c'))).toEqual(
    inputs,
  );
});

describe('one plan serves its shape', () => {
  // The keys 1 and 2 belong to different shards.
  const argumentsOf = (sql: string) => ({
    literals: scanStatements(sql)[0].literals,
    binding: NO_PARAMETERS,
    types: [],
  });

  test('by taking its keys from each statement', () => {
    const { reach } = planOf("SELECT 'é' FROM parent WHERE a = 9 AND k IN (7, 7)") as RoutePlan;
    const shardFor = (keys: string) =>
      routeOf(reach, argumentsOf(`SELECT '' FROM parent WHERE a = 0 AND k IN (${keys})`))?.shard;
    expect(new Set([shardFor('1, 1'), shardFor('2, 2')])).toEqual(new Set([0, 1]));
    expect(shardFor('1, 2')).toBeUndefined();
  });

  test('and asks only the shards that own a key', () => {
    const { spread } = planOf('SELECT * FROM parent WHERE k = ANY ($1)', 'spread') as ScanPlan;
    const count = (array: string) =>
      shardsOf(spread, { literals: [], binding: textBinding([array]), types: [1007] }).length;
    expect(['{1,1}', '{1,2}', '{}', '{{1},{1}}'].map(count)).toEqual([1, 2, 1, 2]);
  });

  test.each([
    [
      'UPDATE parent SET a = a + -5 WHERE k = 3000000000',
      { sql: 'UPDATE parent SET a = a + - $1  WHERE k =  $2 ', types: [23, 20] },
    ],
    ['SELECT 1 FROM parent WHERE k = 1', undefined],
    ['SELECT a FROM parent WHERE k = -2147483648', undefined],
    ['SELECT a FROM child WHERE k = 1', undefined],
  ])('with a prepared statement only where that changes nothing: %s', (sql, template) => {
    expect((planOf(sql) as RoutePlan).template).toEqual(template);
  });
});
