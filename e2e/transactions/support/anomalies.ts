import type { Line } from './script.ts';

/**
 * The classic anomalies, for three sessions that have begun transactions. Table t has 10 at `a` and 20 at `b`, and
 * no row at `newA` or `newB`.
 */
export function anomalies(a: number, b: number, newA: number, newB: number): Record<string, Line[]> {
  const set = (id: number, v: number): string => `UPDATE t SET v = ${v} WHERE id = ${id}`;
  const get = (id: number): string => `SELECT v FROM t WHERE id = ${id}`;
  const where = (condition: string): string => `SELECT id, v FROM t WHERE ${condition} ORDER BY id`;
  const all = where('true');
  // biome-ignore format: a script reads best as a few steps to a line
  return {
    'dirty write': [
      [1, set(a, 11)], [2, set(a, 12), 'waits'], [1, set(b, 21)], [1, 'COMMIT'], [1, all], [2, set(b, 22)], [2, 'COMMIT'],
    ],
    'aborted read': [[1, set(a, 101)], [1, set(b, 102)], [2, all], [1, 'ROLLBACK'], [2, all], [2, 'COMMIT']],
    'intermediate read': [[1, set(a, 101)], [2, all], [1, set(a, 11)], [1, set(b, 21)], [1, 'COMMIT'], [2, all]],
    'circular information flow': [
      [1, set(a, 11)], [2, set(b, 22)], [1, get(b)], [2, get(a)], [1, 'COMMIT'], [2, 'COMMIT'],
    ],
    'observed transaction vanishes': [
      [1, set(a, 11)], [1, set(b, 19)], [2, set(a, 12), 'waits'], [1, 'COMMIT'], [3, get(a)], [2, set(b, 18)],
      [3, get(b)], [2, 'COMMIT'], [3, get(b)], [3, get(a)],
    ],
    'phantom': [
      [1, where('v = 33')], [2, `INSERT INTO t VALUES (${newA}, 33), (${newB}, 33)`], [2, 'COMMIT'], [1, where('v = 33')],
    ],
    'write by a predicate': [
      [1, 'UPDATE t SET v = v + 10 WHERE v < 25'], [2, 'DELETE FROM t WHERE v = 20', 'waits'], [1, 'COMMIT'],
      [2, where('v = 20')], [2, 'COMMIT'],
    ],
    'an UPDATE of every shard that waits on one': [
      [1, set(a, 11)], [2, 'UPDATE t SET v = v * 2', 'waits'], [1, `INSERT INTO t VALUES (${newA}, 1), (${newB}, 2)`],
      [1, 'COMMIT'], [2, 'COMMIT'],
    ],
    'lost update': [
      [1, get(b)], [2, get(b)], [1, set(a, 11)], [1, set(b, 21)], [2, set(b, 22), 'waits'], [1, 'COMMIT'], [2, 'COMMIT'],
    ],
    'read skew': [[1, get(a)], [2, set(a, 12)], [2, set(b, 18)], [2, 'COMMIT'], [1, get(b)], [1, all]],
    'read skew in a write': [
      [1, get(a)], [2, set(a, 12)], [2, set(b, 18)], [2, 'COMMIT'], [1, 'DELETE FROM t WHERE v = 20'], [1, 'COMMIT'],
    ],
    'a locking read': [
      [1, set(b, 21)], [2, get(a)], [2, `${get(b)} FOR UPDATE`, 'waits'], [1, set(a, 11)], [1, 'COMMIT'], [2, 'COMMIT'],
    ],
    'write skew': [[1, all], [2, all], [1, set(a, 11)], [2, set(b, 21)], [1, 'COMMIT'], [2, 'COMMIT']],
    'write skew by a predicate': [
      [1, where('v = 33')], [2, where('v = 33')], [1, `INSERT INTO t VALUES (${newA}, 33)`],
      [2, `INSERT INTO t VALUES (${newB}, 33)`], [1, 'COMMIT'], [2, 'COMMIT'],
    ],
  };
}
