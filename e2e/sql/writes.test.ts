import { describe, expect, test } from 'vitest';
import { FLEET } from './support/fleet.ts';
import { Side, useTwins } from './support/twins.ts';

const twins = useTwins(FLEET);

const CONTENTS = [
  'TABLE vans',
  'TABLE trips',
  'TABLE gauges',
  'SELECT depot, city FROM depots',
  'SELECT day, zone, amount FROM tolls',
  'SELECT van, body FROM notes',
  'SELECT count(*), count(DISTINCT serial_no), sum(van) FROM parcels',
];

async function onEachShard(sql: string): Promise<unknown[]> {
  return Promise.all([0, 1, 2].map((shard) => twins.group.queryShard(shard, sql)));
}

describe('a write has the outcome, and leaves the rows, that it does on one PostgreSQL', () => {
  test.each<[string, ...unknown[]]>([
    [
      "INSERT INTO vans (van, driver) VALUES (101, 'é'), (102, ')'), /* (0), */ (103, NULL), (-104, 'x') RETURNING van, driver",
    ],
    ['INSERT INTO vans (van, load) VALUES ($1, $2), ($3, $2), ($4, DEFAULT) RETURNING *', 105, 1.5, 106, 107],
    ['INSERT INTO vans (van) (VALUES (108), (109), (110))'],
    ['INSERT INTO vans (van) VALUES (100 + 11), ((SELECT max(van) + 1 FROM vans)) RETURNING van'],
    ["INSERT INTO vans (van, plate) VALUES (50 + 1, 'TOOLONG')"],
    ["INSERT INTO vans (van, plate) VALUES (50 + 1, 'lower')"],
    ['INSERT INTO vans (van) VALUES (201), (5), (202)'],
    ['INSERT INTO vans (van) VALUES (NULL)'],
    ["INSERT INTO vans (van) VALUES ('many')"],
    ['INSERT INTO vans (van, depot) VALUES (203, 1), (204, 99)'],
    [
      'INSERT INTO vans (van, load) VALUES (1, 9), (2, 9), (205, 9) ON CONFLICT (van) DO UPDATE SET load = vans.load + excluded.load RETURNING van, load',
    ],
    ['INSERT INTO vans (van) VALUES (1), (1) ON CONFLICT (van) DO UPDATE SET load = 0'],
    ['INSERT INTO trips (van, trip, stage) VALUES ($1, 900, $2), ($3, 901, $2) RETURNING stage, twice', 1, 'done', 2],
    ["INSERT INTO trips (van, trip, stops, twice) SELECT van, 902, '{x}', 1 FROM vans"],
    ["INSERT INTO trips (van, trip, stops, stage) SELECT van, 902, '{x}', 'done' FROM vans"],
    ["INSERT INTO trips SELECT van % 30, 1000 + serial_no, 'loaded', NULL FROM parcels"],
    ['INSERT INTO trips (van, trip) SELECT $1, n FROM generate_series(903, $2) n', 3, 905],
    ['WITH picked AS (SELECT van FROM notes) INSERT INTO trips (van, trip) SELECT van, 906 FROM picked'],
    ["INSERT INTO tolls (day, zone) VALUES ('Feb 1 2025', 'N'), ('2025-02-02', 'E  '), ('02/03/2025', 'W')"],
    ['INSERT INTO gauges (level) VALUES (50.04), (50.05), (51)'],
    ['INSERT INTO gauges (level) SELECT level + 0.05 FROM gauges'],
    ['INSERT INTO gauges (level) SELECT 1 WHERE false'],
    ['INSERT INTO parcels (van) VALUES (1), (2), (3) RETURNING van'],
    ["INSERT INTO gauges (level, span) VALUES (70, '3')"],
    ["INSERT INTO gauges (level, span, flags) VALUES (70 + 1, '3', '101')"],
    ["INSERT INTO gauges (level, flags) VALUES (70 + 1, '10')"],
    ["INSERT INTO gauges (level, span) SELECT n, '4' FROM generate_series(72, 75) n"],
    ["UPDATE depots d SET city = o.city || '2' FROM depots o WHERE o.depot = d.depot + 1"],
    ["INSERT INTO parcels (label) VALUES (B'111')"],
    ['INSERT INTO parcels (van) VALUES (generate_series(1, 3))'],
    ["INSERT INTO gauges (level, worn) VALUES (1 + 1, '(long)')"],
    ['ALTER TABLE trips ADD FOREIGN KEY (van) REFERENCES vans'],
    ['INSERT INTO parcels DEFAULT VALUES'],
    ['INSERT INTO notes (van, body) SELECT van, driver FROM vans'],
    ['INSERT INTO notes (note, van) SELECT 1, van FROM vans'],
    [
      "INSERT INTO depots VALUES (1, 'again'), (9, 'new') ON CONFLICT (depot) DO UPDATE SET city = excluded.city RETURNING depot",
    ],
    ['UPDATE vans SET van = van, load = 1 WHERE van = 3'],
    ['UPDATE vans SET van = 3, load = 1 WHERE van = 3'],
    ['UPDATE vans SET load = load / (van - 30)'],
    [
      'UPDATE vans v SET (driver, load) = (SELECT max(stage)::text, count(*) FROM trips t WHERE t.van = v.van) RETURNING van, load',
    ],
    ['UPDATE trips SET stage = $1 WHERE km > $2 OR van = 1', 'done', 20],
    ["UPDATE vans v SET driver = d.city FROM depots d WHERE d.depot = v.depot AND d.city > 'c'"],
    ['DELETE FROM vans WHERE NOT EXISTS (SELECT FROM trips WHERE trips.van = vans.van AND km > 30)'],
    ['DELETE FROM depots WHERE depot < 3 RETURNING city'],
    ['UPDATE depots SET city = upper(city) WHERE depot = $1', 2],
    ['WITH gone AS (DELETE FROM trips WHERE van = 4 RETURNING km) SELECT sum(km) FROM gone'],
    ['TRUNCATE vans CASCADE'],
  ])('%s', (sql, ...values) =>
    twins.rolledBack(async () => {
      await twins.run('SAVEPOINT before');
      const { error } = await twins.same(sql, values.length > 0 ? values : undefined);
      if (error) await twins.run('ROLLBACK TO before');
      await twins.run(...CONTENTS);
    }),
  );
});

test.each([
  ['UPDATE vans SET van = van + 100 WHERE van = 35', /changing the shard key/],
  ['UPDATE vans SET load = (SELECT count(*) FROM parcels)', /needs rows from other shards/],
  ["DELETE FROM vans WHERE ctid = '(0,1)'", /ctid/],
  ['DELETE FROM vans WHERE van IN (SELECT van FROM notes)', /both a sharded table and a standard table/],
  ['UPDATE depots SET city = random()', /each copy/],
  ["UPDATE depots SET opened = ('n' || 'ow')::timestamptz", /different rows/],
  ["UPDATE depots SET city = current_setting('port')", /different rows/],
  ["ALTER TABLE depots ALTER opened TYPE timestamptz USING 'now'", /differ from shard to shard/],
  ["ALTER TABLE vans ADD seen timestamptz DEFAULT ' now'", /differ from shard to shard/],
  ['ALTER TABLE notes ADD vans bigint DEFAULT van_count()', /sharded table "vans"/],
  ['ALTER TABLE notes ADD CHECK (van < van_count())', /sharded table "vans"/],
  ['ALTER TABLE vans ADD CHECK (notes_on(van) = 0)', /standard table/],
  ['CREATE DOMAIN stamp AS timestamptz DEFAULT now(); ALTER TABLE vans ADD made stamp', /its own sequence, time/],
  [
    "CREATE SCHEMA old; ALTER TABLE gauges SET SCHEMA old; DO 'BEGIN PERFORM FROM old.gauges; END'",
    /sharded table "gauges"/,
  ],
  ["INSERT INTO gauges (level, worn) VALUES (1 + 1, ROW('long'))", /literal or a parameter/],
  ["INSERT INTO gauges (level, plates) VALUES (1 + 1, ARRAY['TOO LONG'])", /literal or a parameter/],
  [
    'WITH depots AS (SELECT 7 AS depot) INSERT INTO parcels (van) VALUES (1) RETURNING (SELECT max(depot) FROM depots)',
    /WITH query/,
  ],
  ['ALTER TABLE notes ADD FOREIGN KEY (van) REFERENCES vans', /cannot be enforced across shards/],
  ['CREATE EXTENSION pg_trgm; SELECT set_limit(0.1)', /changes settings/],
  ['WITH w AS (DELETE FROM depots WHERE depot = 4) SELECT 1', /write inside WITH/],
  ['DO $$ BEGIN DELETE FROM depots; END $$', /reference table "depots"/],
  ['MERGE INTO vans USING notes ON false WHEN NOT MATCHED THEN DO NOTHING', /MERGE/],
  ["PREPARE TRANSACTION 'mine'", /prepared transactions/],
])('refuses %s', (sql, cause) => twins.refused(sql, cause));

test('an INSERT that fails on one shard leaves nothing on the others', async () => {
  const rows = Array.from({ length: 20 }, (_, n) => `(${300 + n})`);
  expect(await twins.same(`INSERT INTO vans (van) VALUES ${rows}, (1)`)).toMatchObject({ error: '23505' });
  await twins.run('TABLE vans');
});

test.each([
  'INSERT INTO vans (van, load) VALUES (1, 0), (2, 0), (3, 0), (4, 0) ON CONFLICT (van) DO UPDATE SET load = vans.load + 1',
  'BEGIN; UPDATE vans SET load = load + 1 WHERE van IN (1, 2, 3, 4); COMMIT',
  'BEGIN; SELECT FROM vans WHERE van IN (1, 2, 3, 4) ORDER BY van FOR UPDATE; UPDATE vans SET load = load + 1 WHERE van = 2; COMMIT',
])('clients that all run %s queue, and do not deadlock', async (sql) => {
  for (const url of [twins.group.url, twins.oracleUrl]) {
    const clients = await Promise.all([1, 2, 3, 4].map(() => Side.connect(url)));
    await Promise.all(
      clients.map(async ({ client }) => {
        for (let round = 0; round < 10; round++) await client.query(sql);
        await client.end();
      }),
    );
  }
  await twins.run('TABLE vans');
});

test('READ ONLY ends with the savepoint in which it was set', () =>
  twins.rolledBack(() =>
    twins.run('SAVEPOINT s', 'SET TRANSACTION READ ONLY', 'RELEASE s', 'UPDATE vans SET load = 0'),
  ));

test('a generated key is unique across the group, and finds its row', async () => {
  const vans = await twins.subject.rows(`INSERT INTO vans (driver) VALUES ${Array(30).fill("('new')")} RETURNING van`);
  expect(vans.flat().map(Number)).toEqual(Array.from({ length: 30 }, (_, n) => 1000 + n));
  for (const [van] of vans)
    expect(await twins.subject.rows(`DELETE FROM vans WHERE van = ${van} RETURNING driver`)).toEqual([['new']]);
});

test('every copy of a reference table gets the same defaults, times and random values', async () => {
  await twins.subject.rows('INSERT INTO tariffs (rate) SELECT random() * 100 FROM generate_series(1, 5)');
  await twins.subject.rows('INSERT INTO tariffs DEFAULT VALUES');
  await twins.subject.rows('UPDATE tariffs SET since = now() WHERE tariff < 3');
  const [home, ...others] = await onEachShard('SELECT t::text FROM tariffs t ORDER BY tariff');
  expect(home).toHaveLength(6);
  expect(others).toEqual([home, home]);
});

test('now() is one value in a transaction, whichever shards it reaches', () =>
  twins.rolledBack(async () => {
    for (let n = 1; n <= 8; n++) {
      await twins.run(`INSERT INTO tolls (day, zone) VALUES ('2030-01-0${n}', 'T')`);
      await twins.run(`INSERT INTO tolls VALUES ('2030-02-0${n}', 'T', 0, CURRENT_TIMESTAMP)`);
    }
    await twins.run("INSERT INTO notes (body) VALUES ('timed')", 'UPDATE tolls SET seen = now() WHERE amount = 7');
    const times =
      "SELECT seen FROM tolls WHERE zone = 'T' OR amount = 7 UNION SELECT made FROM notes WHERE body = 'timed'";
    expect(await twins.subject.rows(times)).toEqual(await twins.subject.rows('SELECT now()'));
  }));

test('an INSERT of 10,000 rows returns them in order', () =>
  twins.rolledBack(() =>
    twins.run(
      `INSERT INTO vans (van) VALUES ${Array.from({ length: 10_000 }, (_, n) => `(${20_000 - n})`)} RETURNING van`,
    ),
  ));

test('a shard refuses a row that it does not own, whoever writes it', async () => {
  const results = await Promise.allSettled(
    [0, 1, 2].map((shard) => twins.group.queryShard(shard, 'BEGIN; INSERT INTO vans (van) VALUES (777); ROLLBACK')),
  );
  expect(results.map((result) => (result.status === 'rejected' ? result.reason.code : 'stored')).sort()).toEqual([
    '0A000',
    '0A000',
    'stored',
  ]);
});
