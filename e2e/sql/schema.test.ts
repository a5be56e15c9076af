import { afterEach, describe, expect, test } from 'vitest';
import { Side, useTwins } from './support/twins.ts';

const twins = useTwins();
const run = async (...statements: string[]) => {
  for (const sql of statements) await twins.subject.rows(sql);
};
const rows = (sql: string) => twins.subject.rows(sql);
const onEachShard = (sql: string) =>
  Promise.all([0, 1, 2].map(async (shard) => Object.values((await twins.group.queryShard(shard, sql))[0] ?? {})[0]));
const sharded = (definition: string, key = 'id') =>
  run(`CREATE TABLE t (${definition})`, `SELECT create_distributed_table('t', '${key}')`);

afterEach(() => run('ROLLBACK', 'RESET ALL', 'DROP SCHEMA public CASCADE; CREATE SCHEMA public'));

describe('the create_table settings', () => {
  test('govern later tables', async () => {
    await run(
      "SET tranche.create_table_mode = 'sharded'",
      'CREATE TABLE by_primary_key (id bigint PRIMARY KEY)',
      `SET tranche.create_table_shard_key = '{"Tenant",ID}'`,
      'CREATE TABLE two (id integer, "Tenant" text)',
      "SET tranche.create_table_collocate_with = 'two'",
      'CREATE TABLE beside ("Tenant" varchar(9), id bigint)',
      'CREATE TEMP TABLE scratch (x integer); DROP TABLE scratch',
      "SET tranche.create_table_mode = 'reference'",
      'CREATE TABLE copied AS SELECT 1 AS one',
      'RESET tranche.create_table_mode',
      'CREATE TABLE plain ()',
    );
    expect(
      await rows(
        'SELECT table_name, kind, shard_key, dense_rank() OVER (ORDER BY collocation) FROM tranche.tables ORDER BY table_name',
      ),
    ).toEqual([
      ['by_primary_key', 'sharded', '{id}', '1'],
      ['two', 'sharded', '{Tenant,id}', '2'],
      ['beside', 'sharded', '{Tenant,id}', '2'],
      ['copied', 'reference', null, '3'],
      ['plain', 'standard', null, '3'],
    ]);
    expect(await onEachShard('SELECT one FROM copied')).toEqual([1, 1, 1]);
  });

  test.each([
    ["SET tranche.create_table_mode = 'shraded'", '22023', /shraded/],
    ["SET tranche.create_tabel_mode = 'sharded'", '42704', /create_tabel_mode/],
    ['CREATE TABLE t (a integer)', '42P16', /needs a shard key/],
    ['CREATE TABLE t (id point, a float PRIMARY KEY)', '0A000', /"a" of type double precision/],
    ["SET tranche.create_table_shard_key = '{b}'; CREATE TABLE t (a integer)", '42703', /"b"/],
    ["SET tranche.create_table_collocate_with = 'u'; CREATE TABLE t (a integer PRIMARY KEY)", '42P01', /"u"/],
    [
      "CREATE TABLE u (a text PRIMARY KEY); SET tranche.create_table_collocate_with = 'u'; CREATE TABLE t (a integer PRIMARY KEY)",
      '42804',
      /types/,
    ],
    ['CREATE TABLE t (a integer PRIMARY KEY, b integer UNIQUE)', '0A000', /must include the shard key \(a\)/],
    ['CREATE TABLE t (a integer PRIMARY KEY) PARTITION BY HASH (a)', '0A000', /cannot be a sharded table/],
  ])('%s names its fault, and leaves no table', async (sql, error, cause) => {
    await run("SET tranche.create_table_mode = 'sharded'");
    expect(await twins.subject.run(sql)).toMatchObject({ error, message: expect.stringMatching(cause) });
    expect(await onEachShard("SELECT to_regclass('t')")).toEqual([null, null, null]);
  });
});

describe('converting a table', () => {
  test('moves each row to its shard, and fires no trigger or foreign key action', async () => {
    await run(
      'CREATE TABLE t (id integer PRIMARY KEY, gone integer, x float, at timestamptz, twice float GENERATED ALWAYS AS (x * 2) STORED)',
      'ALTER TABLE t DROP gone',
      'CREATE TABLE c (id bigint REFERENCES t ON DELETE CASCADE)',
      "INSERT INTO t SELECT n, n / 7.0, now() + n * interval '1 hour' FROM generate_series(1, 30000) n",
      'INSERT INTO c SELECT id FROM t',
      'CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.x := 0; RETURN NEW; END $$',
      'CREATE TRIGGER spoil BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION spoil()',
    );
    const digest = "SELECT md5(string_agg(t::text, '' ORDER BY id)), (SELECT count(*) FROM c) FROM t";
    const before = await rows(digest);
    await run(
      "BEGIN; SET LOCAL extra_float_digits = -5; SET LOCAL DateStyle = 'SQL'; SET LOCAL TIME ZONE 'Asia/Kolkata'",
      "SELECT create_distributed_table('t', 'id'), create_distributed_table('c', 'id', colocate_with => 't')",
      'COMMIT',
    );
    expect(await rows(digest)).toEqual(before);
    const strays = `SELECT count(*) FILTER (WHERE shard_id <> (SELECT shard_id FROM tranche.catalog)) || ' of ' || (count(*) > 9000)
      FROM t JOIN tranche.slices ON hash_array_extended(ARRAY[id], 0) BETWEEN low AND high`;
    expect(await onEachShard(strays)).toEqual(Array(3).fill('0 of true'));
    expect(await rows('INSERT INTO t VALUES (0, 1) RETURNING x')).toEqual([['0']]);
    await run('DELETE FROM t WHERE id <= 100');
    expect(await rows('SELECT count(*) FROM c')).toEqual([['29900']]);
  });

  test('to a reference table copies its rows, and is undone by ROLLBACK', async () => {
    await run(
      'CREATE TABLE t AS SELECT generate_series(1, 5) AS n',
      "BEGIN; SELECT create_reference_table('t'); ROLLBACK",
    );
    expect(await onEachShard('SELECT count(*) FROM t')).toEqual(['5', '0', '0']);
    await twins.subject.rows('SELECT create_reference_table($1)', ['t']);
    expect(await onEachShard('SELECT count(*) FROM t')).toEqual(['5', '5', '5']);
  });

  test.each([
    ['INSERT INTO t VALUES (NULL)', '23502', /null/],
    ['CREATE TABLE c (id integer REFERENCES t (id))', '0A000', /foreign key/],
    ["SELECT create_reference_table('t')", '42P16', /already/],
  ])('fails after %s, and loses nothing', async (sql, error, cause) => {
    await run('CREATE TABLE t (id integer UNIQUE)', 'INSERT INTO t SELECT generate_series(1, 20)', sql);
    const outcome = await twins.subject.run("SELECT create_distributed_table('t', 'id')");
    expect(outcome).toMatchObject({ error, message: expect.stringMatching(cause) });
    expect((await twins.group.queryShard(0, 'SELECT count(id) FROM t'))[0]).toEqual({ count: '20' });
  });

  test('takes any name as a name', async () => {
    const [table, column] = [`"a'b""; --"`, `c'd"`];
    await run(`CREATE TABLE ${table} ("c'd""" text)`, `INSERT INTO ${table} SELECT generate_series(1, 9)`);
    await twins.subject.rows('SELECT create_distributed_table($1, $2)', [table, column]);
    expect(await rows(`SELECT count(*), max("c'd""") FROM ${table}`)).toEqual([['9', '9']]);
  });
});

describe('DDL', () => {
  test('that fails on one shard is undone on all', async () => {
    await sharded('id integer, x integer');
    await run('INSERT INTO t SELECT n, n FROM generate_series(1, 20) n');
    for (let bad = 1; bad <= 6; bad++) {
      expect(await twins.subject.run(`ALTER TABLE t ADD y integer, ADD CHECK (x <> ${bad})`)).toMatchObject({
        error: '23514',
      });
    }
    expect(await onEachShard("SELECT relnatts FROM pg_class WHERE oid = 't'::regclass")).toEqual([2, 2, 2]);
  });

  test('is seen at once through another router, which follows names to their new tables', async () => {
    const other = await Side.connect(twins.group.routerUrls[1]);
    const count = async () => (await other.rows('SELECT count(*) FROM t'))[0][0];
    await run('CREATE TABLE t AS SELECT generate_series(1, 20) AS id');
    expect(await count()).toBe('20');
    await run("SELECT create_distributed_table('t', 'id')");
    expect(await count()).toBe('20');
    await run('ALTER TABLE t RENAME id TO key', 'INSERT INTO t VALUES (21)');
    expect(await other.rows('SELECT key FROM t WHERE key = 21')).toEqual([['21']]);
    await run("ALTER TABLE t RENAME TO old; CREATE TABLE t AS SELECT 1; SELECT create_reference_table('t')");
    expect(await count()).toBe('1');
    await other.client.end();
  });

  test('on a temporary table hides the sharded table of that name from its own session only', async () => {
    await sharded('id integer');
    await run('INSERT INTO t SELECT generate_series(1, 20)');
    const other = await Side.connect(twins.group.url);
    await other.rows('CREATE TEMP TABLE t (id integer); INSERT INTO t VALUES (1), (2), (3); CREATE INDEX ON t (id)');
    expect(await other.rows('SELECT count(*), (SELECT count(*) FROM public.t) FROM t')).toEqual([['3', '20']]);
    expect(await rows('SELECT count(*) FROM t')).toEqual([['20']]);
    await run('CREATE TABLE u ()', "SELECT create_reference_table('u')");
    for (const sql of ['TRUNCATE t, u', 'DROP TABLE u, t', 'GRANT SELECT ON t TO PUBLIC', 'CREATE TABLE v (LIKE t)']) {
      expect(await other.run(sql), sql).toMatchObject({
        error: '0A000',
        message: expect.stringContaining('temporary'),
      });
    }
    await other.rows('CREATE TEMP VIEW v AS TABLE public.t');
    expect(await other.rows('SELECT count(*) FROM v')).toEqual([['20']]);
    await other.rows('DROP TABLE t');
    expect(await other.rows('SELECT count(*) FROM t')).toEqual([['20']]);
    for (const end of ['COMMIT', 'ROLLBACK']) {
      await other.rows('BEGIN; CREATE TEMP TABLE t () ON COMMIT DROP');
      expect(await other.rows('SELECT count(*) FROM t')).toEqual([['0']]);
      await other.rows(end);
      expect(await other.rows('SELECT count(*) FROM t')).toEqual([['20']]);
    }
    await other.client.end();
  });

  test('in another schema is found by the search path', async () => {
    await sharded('id integer');
    await run(
      'INSERT INTO t SELECT generate_series(1, 20)',
      'CREATE SCHEMA s CREATE TABLE t (id integer)',
      'INSERT INTO s.t VALUES (7)',
    );
    expect(await rows('SELECT count(*) FROM t')).toEqual([['20']]);
    await run('BEGIN; SET LOCAL search_path = s, public');
    expect(await rows('SELECT count(*) FROM t')).toEqual([['1']]);
    await run('DROP SCHEMA s CASCADE');
    expect(await rows('SELECT count(*) FROM t')).toEqual([['20']]);
  });

  test.each([
    ['CREATE UNIQUE INDEX ON t (x)', /must include the shard key/],
    ['CREATE UNIQUE INDEX ON t (x) INCLUDE (id)', /must include the shard key/],
    ['ALTER TABLE t ADD EXCLUDE (x WITH =)', /exclusion constraint/],
    ['ALTER TABLE t ADD FOREIGN KEY (x) REFERENCES t (id)', /cannot be enforced across shards/],
    ['CREATE TABLE plain (id integer REFERENCES t (id))', /cannot be enforced across shards/],
    ['ALTER TABLE t DROP id CASCADE', /shard key/],
    ['ALTER TABLE t ALTER id DROP NOT NULL', /shard key/],
    ['ALTER TABLE t ALTER id TYPE text', /shard key/],
    ['ALTER TABLE t ADD n serial', /its own sequence/],
    ['CREATE TABLE heir () INHERITS (t)', /inheritance/],
    ['CREATE RULE r AS ON DELETE TO t DO INSTEAD NOTHING', /rule/],
    ['CREATE TRIGGER s AFTER DELETE ON t EXECUTE FUNCTION suppress_redundant_updates_trigger()', /statement trigger/],
    ['CREATE TABLE snapshot AS TABLE t', /INSERT|sharded table/],
    ['CREATE INDEX CONCURRENTLY ON t (x)', /CONCURRENTLY/],
    ['DO $$ BEGIN CREATE TABLE hidden (); END $$', /inside a function or DO block/],
    ['DO $$ BEGIN CREATE ROLE hidden; END $$', /changes roles/],
    ["DO $$ BEGIN PERFORM create_reference_table('pg_am'); END $$", /inside a function or DO block/],
  ])('%s is refused', async (sql, cause) => {
    await sharded('id integer UNIQUE, x integer');
    await twins.refused(sql, cause);
  });

  test('gives privileges and row security their effect on every shard', async () => {
    await sharded('id integer, tenant text, secret text');
    await run(
      "INSERT INTO t SELECT n, 'ab'::text || n % 2, 's' FROM generate_series(1, 20) n",
      'CREATE ROLE reader; GRANT reader TO app; GRANT USAGE ON SCHEMA public TO reader; GRANT SELECT (id, tenant) ON t TO reader',
      "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (tenant = current_setting('my.tenant'))",
      'CREATE VIEW everyones AS SELECT count(*) FROM t; GRANT SELECT ON everyones TO reader',
      "SET ROLE reader; SET my.tenant = 'ab1'",
    );
    expect(await rows('SELECT count(*), max(id) FROM t')).toEqual([['10', '19']]);
    expect(await rows('SELECT count(*) FROM t JOIN t u ON t.id = u.id + 2')).toEqual([['9']]);
    await twins.refused('SELECT * FROM everyones', /another role's rights/);
    expect(await twins.subject.run('SELECT max(secret) FROM t')).toMatchObject({ error: '42501' });
    expect(await twins.subject.run("SELECT create_reference_table('t')")).toMatchObject({ error: '42501' });
    await run('RESET ROLE', 'DROP OWNED BY reader; DROP ROLE reader');
    expect(await onEachShard("SELECT to_regrole('reader')")).toEqual([null, null, null]);
  });
});

test('a database with only standard tables runs dynamic SQL, partitions and triggers as PostgreSQL does', async () => {
  await twins.run(
    'CREATE TABLE log (id serial, what text) PARTITION BY RANGE (id)',
    'CREATE TABLE log_rest PARTITION OF log DEFAULT',
    'CREATE TABLE item (id serial PRIMARY KEY, name text)',
    "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'INSERT INTO log (what) VALUES ($1)' USING TG_OP; RETURN NULL; END $$",
    'CREATE TRIGGER audit AFTER INSERT OR TRUNCATE ON item EXECUTE FUNCTION audit()',
    "INSERT INTO item (name) VALUES ('a'); SELECT lastval()",
    'CREATE MATERIALIZED VIEW counts AS SELECT count(*) FROM log',
    'TRUNCATE item',
    'REFRESH MATERIALIZED VIEW counts',
    'VACUUM ANALYZE',
    'SELECT * FROM log, counts',
  );
});
