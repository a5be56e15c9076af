import { describe, expect, test } from 'vitest';
import { FLEET } from './support/fleet.ts';
import { useTwins } from './support/twins.ts';

const twins = useTwins(FLEET);

type Case = string | [sql: string, ...values: unknown[]];

/** Each runs in autocommit and in a transaction, which take their snapshots in different ways. */
function answers(cases: Case[]): void {
  test.each(cases.map((one) => (typeof one === 'string' ? [one] : one)))('%s', async (sql: string, ...values) => {
    const compare = async () =>
      expect(await twins.same(sql, values.length > 0 ? values : undefined)).not.toHaveProperty('error');
    await compare();
    await twins.rolledBack(compare);
  });
}

describe('keys', () => {
  answers([
    'SELECT * FROM vans WHERE van = -2',
    'SELECT * FROM vans WHERE van = - /* minus */ 1',
    'SELECT * FROM vans WHERE van = -(-7)',
    "SELECT 'é𝄞', * FROM vans WHERE van = '  12 '",
    'SELECT * FROM vans WHERE van = 7.5::integer',
    'SELECT * FROM vans WHERE van = 8e0',
    'SELECT * FROM vans WHERE van = 99999999999999999999',
    'SELECT * FROM vans WHERE van = NULL',
    "SELECT * FROM vans WHERE van = ANY ('{3, 4,NULL}')",
    'SELECT * FROM vans WHERE van = ANY (ARRAY[5, 6])',
    'SELECT * FROM vans AS v (a, van) WHERE a = 9',
    'SELECT * FROM trips AS t (trip, van) WHERE van = 9',
    "SELECT amount FROM tolls WHERE day = 'January 3, 2024' AND zone = 'SW'",
    "SELECT amount FROM tolls WHERE day = '2024-01-03' AND zone = 'N      '",
    "SELECT amount FROM tolls WHERE day = timestamp '2024-01-03 00:00' AND zone = 'N'::text",
    "SELECT van FROM parcels WHERE label = E'\\u00e97'",
    "SELECT van FROM parcels WHERE label = 'é7 '::char(3)",
    'SELECT * FROM gauges WHERE level = 2.50000',
    'SELECT * FROM gauges WHERE level = 2',
    ['SELECT * FROM vans WHERE van = ANY ($1)', [3, 19, null]],
    ['SELECT * FROM vans WHERE $1::numeric > 0 AND van = $1::integer', '6.6'],
    ['SELECT van FROM parcels WHERE label = ANY ($1)', ['é1', 'a,b', 'é"2']],
    ['SELECT trip FROM trips WHERE stage = $1 ORDER BY km DESC NULLS LAST, trip LIMIT $2', 'done', 4],
  ]);

  test('statements of one shape each get their own answer', async () => {
    for (let van = 0; van < 12; van++) {
      await twins.same(`SELECT van, driver FROM vans WHERE van = ${van}`);
      await twins.same(`SELECT van, stage FROM trips WHERE van < ${van} GROUP BY ${(van % 2) + 1}, van, stage`);
      await twins.same(`SELECT trip, van FROM trips ORDER BY ${(van % 2) + 1}, trip LIMIT ${van}`);
    }
  });

  test('an error in a literal points at the literal', async () => {
    const sql = "SELECT 1; SELECT driver FROM vans WHERE van = 1 AND load = '%'";
    await twins.same(sql.replace('%', '0.25'));
    expect(await twins.subject.run(sql)).toEqual(await twins.oracle.run(sql));
  });
});

describe('several shards', () => {
  answers([
    'SELECT FROM vans',
    'SELECT v FROM vans v',
    'SELECT count(*), sum(trip), count(km) FROM trips',
    'SELECT count(*), sum(trip) FROM trips WHERE false',
    'SELECT sum(van), avg(van), avg(km), sum(took), avg(took), sum(fare), max(stage), min(stops) FROM trips',
    'SELECT sum(load), avg(load), min(driver), max(driver COLLATE "C"), bool_or(load > 9), bit_or(depot) FROM vans',
    'SELECT 1 FROM vans HAVING count(*) > 0',
    'SELECT count(*) FROM vans ORDER BY 1',
    'SELECT count(*)::text, -sum(depot) FROM vans',
    'SELECT v.van, v.driver, count(*) FROM vans v JOIN parcels p ON p.van = v.van GROUP BY v.van ORDER BY 1',
    'SELECT v.*, count(*) FROM vans v JOIN trips t USING (van) GROUP BY v.van ORDER BY van LIMIT 3',
    'SELECT d.depot, d.city, sum(v.load) FROM depots d JOIN vans v USING (depot) GROUP BY d.depot',
    'SELECT stage AS van, count(*) FROM trips GROUP BY stage ORDER BY van',
    'SELECT km::integer / 10 AS band, count(*) FROM trips GROUP BY band ORDER BY band DESC',
    'SELECT van % 2, stage, grouping(van % 2, stage), count(*) FROM trips GROUP BY CUBE (van % 2, stage)',
    "SELECT product(km), string_agg(stage::text, '' ORDER BY trip) FROM trips WHERE trip < 9",
    'SELECT (SELECT max(v.load)) FROM vans v',
    'SELECT (SELECT sum(km) FROM trips), (SELECT count(*) FROM vans), (SELECT count(*) FROM notes)',
    'SELECT driver, van FROM vans ORDER BY driver DESC, van LIMIT 12 OFFSET 6',
    'SELECT depot FROM vans ORDER BY depot FETCH FIRST 2 ROWS WITH TIES',
    'SELECT van FROM vans ORDER BY van LIMIT NULL OFFSET 40',
    'SELECT van, unnest(stops) FROM trips ORDER BY trip, 2 LIMIT 5',
    'SELECT CASE WHEN van > 3 THEN driver END, plate FROM vans ORDER BY plate LIMIT 3',
    'SELECT array_agg(van) FROM (SELECT van FROM vans ORDER BY van DESC) ordered',
    'SELECT "Wéight" FROM parcels ORDER BY 1 DESC LIMIT 2',
    'SELECT count(*) FROM (SELECT 1 FROM trips LIMIT 7) seven',
    'SELECT count(*), count(DISTINCT r) FROM vans, (SELECT random() AS r) once',
    'SELECT count(*) FROM (SELECT van FROM vans ORDER BY random() LIMIT 3) three',
    'SELECT count(DISTINCT app.pg_catalog.now()), count(DISTINCT CURRENT_TIMESTAMP(6)) FROM vans',
    'SELECT * FROM vans NATURAL JOIN trips WHERE trip < 9',
    'SELECT * FROM vans FULL JOIN parcels USING (van) WHERE van > 38',
    'SELECT * FROM vans v JOIN notes n USING (van) WHERE v.van = 3 AND n.made IS NULL',
    'SELECT row_to_json(v) FROM vans v ORDER BY van LIMIT 2',
    'SELECT public.vans.van FROM public.vans ORDER BY public.vans.van LIMIT 2',
    'WITH vans AS (SELECT 1 AS van) SELECT * FROM vans, (SELECT count(*) FROM vans) c, (SELECT count(*) FROM public.vans) d',
    'WITH trips AS (SELECT * FROM trips WHERE trip < 5) SELECT * FROM trips ORDER BY trip',
    'SELECT * FROM mileage ORDER BY km DESC NULLS LAST, van LIMIT 4',
    'SELECT in_miles(km), city_of(depot) FROM trips JOIN vans USING (van) WHERE trip < 20',
    'SELECT van, notes_on(van) FROM vans WHERE van IN (3, 4, 6)',
    "SELECT van, 'tranche_input0' FROM vans ORDER BY van LIMIT 1",
    "SELECT count(*) FROM vans WHERE 'vans'::regclass::text = 'vans'",
    'SELECT count(*) FROM trips TABLESAMPLE BERNOULLI (100)',
    'SELECT * FROM by_stage AS b (s) JOIN trips t ON t.stage = b.s WHERE t.trip = 7',
    'SELECT v FROM vans v ORDER BY van LIMIT 2',
    'SELECT public.vans.van FROM public.vans LEFT JOIN public.notes n ON n.van = public.vans.van WHERE n.note > 2',
    "SELECT van, NULL, '1' FROM vans UNION ALL SELECT van, took, km FROM trips ORDER BY 1, 2, 3",
    "SELECT (van = 1 OR van = 2) IS NULL, timestamp '2024-01-01' AT TIME ZONE ('U' || 'TC') FROM vans ORDER BY van",
    'SELECT count(DISTINCT statement_timestamp()) FROM vans',
    'SELECT c2 FROM (SELECT van AS c1, -load AS c2 FROM vans) v ORDER BY c1 LIMIT 2',
    'SELECT van, (SELECT depot AS load FROM depots ORDER BY load DESC LIMIT 1) FROM vans ORDER BY van LIMIT 2',
    'SELECT (SELECT max(load) FROM (SELECT depot % 2 AS load FROM depots GROUP BY load) d) FROM vans ORDER BY van LIMIT 2',
    'SELECT (SELECT json_agg(z) FROM (SELECT v.driver) z), xmlforest(van, load) AS x FROM vans v ORDER BY van LIMIT 2',
    'SELECT row_to_json(q) FROM (SELECT (SELECT v.load), CASE WHEN false THEN 0 ELSE van END, 1::int::text FROM vans v ORDER BY v.van LIMIT 1) q',
    'SELECT v.van, v.extras::json, count(*) FROM vans v JOIN trips t USING (van) GROUP BY v.van ORDER BY 1 LIMIT 3',
    'SELECT * FROM (SELECT * FROM vans v JOIN trips t ON t.van = v.van) q ORDER BY trip LIMIT 3',
    "SELECT v.van FROM vans v JOIN trips t ON t.trip = v.van WHERE v.van IN ('3000000000', '1')",
    'SELECT load FROM vans v JOIN depots USING (depot) WHERE van IN (1, 2, 3, 5, 6) ORDER BY van DESC FOR UPDATE OF v',
    'TABLE gauges ORDER BY at',
    'SELECT van FROM vans WHERE depot = 2 FOR UPDATE',
  ]);
});

describe('errors are those of PostgreSQL', () => {
  test.each([
    'SELECT nothing FROM vans',
    'SELECT * FROM nowhere',
    'SELECT van FROM vans WHERE',
    'SELECT driver, count(*) FROM vans',
    'SELECT van FROM vans ORDER BY 3',
    'SELECT 1 / (van - 20) FROM vans',
    'SELECT van FROM vans ORDER BY van LIMIT -1',
    'SELECT (SELECT van FROM vans)',
    'SELECT van FROM vans WHERE van = $1',
  ])('%s', async (sql) => {
    expect(await twins.same(sql)).toHaveProperty('error');
  });
});

test.each([
  ['SELECT van_count()', /function van_count uses the sharded table "vans"/],
  ['SELECT indirectly() FROM vans WHERE van = 1', /function indirectly uses the sharded table "vans"/],
  ['DO $$ BEGIN PERFORM 1 FROM mileage; END $$', /DO block uses the sharded table/],
  ["DO $$ BEGIN EXECUTE 'SELECT 1'; END $$", /dynamic SQL/],
  ["SELECT query_to_xml('TABLE vans', true, true, '')", /dynamic SQL/],
  ['SELECT count(*) FROM fresh_tolls', /current time/],
  ['SELECT van FROM vans ORDER BY van LIMIT 1 FOR UPDATE', /locking rows/],
  ["SELECT van FROM vans WHERE ctid = '(0,1)'", /ctid/],
  ['SELECT tranche.advance_version(9)', /own use/],
  ['EXPLAIN SELECT * FROM vans', /EXPLAIN/],
  ['DO $$ BEGIN PERFORM FROM U&"v\\0061ns"; END $$', /Unicode escapes/],
  ['SELECT pg_typeof(plate) FROM vans ORDER BY van', /pg_typeof/],
  ['SELECT kind_of(plate) FROM vans ORDER BY van', /domain/],
  ['SET array_nulls = off', /array_nulls/],
  ['SELECT FROM vans JOIN depots USING (depot) WHERE van = 1 FOR UPDATE', /locking rows of a reference table/],
  ['CREATE DATABASE other', /CREATE DATABASE/],
])('refuses %s', (sql, cause) => twins.refused(sql, cause));

test("a sharded table's size is that of all its parts", async () => {
  const sizes =
    "SELECT pg_total_relation_size('trips') AS a, pg_relation_size('trips_pkey', 'main') AS b, pg_table_size('vans') AS c";
  const parts = await Promise.all([0, 1, 2].map(async (shard) => (await twins.group.queryShard(shard, sizes))[0]));
  const sums = ['a', 'b', 'c'].map((column) => String(parts.reduce((sum, part) => sum + Number(part[column]), 0)));
  expect(await twins.subject.rows(sizes)).toEqual([sums]);
  await twins.run("SELECT pg_relation_size('depots'), pg_database_size(current_database()) > 0");
});

test('refuses a statement that is nested too deeply, and goes on', async () => {
  for (const sql of [
    `SELECT ${'('.repeat(5000)}1${')'.repeat(5000)}`,
    `SELECT van${' + 1'.repeat(100_000)} FROM vans`,
  ]) {
    expect(await twins.subject.run(sql)).toMatchObject({ error: '54001' });
  }
  await twins.run('SELECT count(*) FROM vans');
});

test('a long list of keys is answered', () =>
  twins.run(
    `SELECT count(*), max(driver) FROM vans WHERE van IN (${Array.from({ length: 10_000 }, (_, n) => n * 3)})`,
  ));
