import { expect, test } from 'vitest';
import { extended, query, SYNC } from './support/messages.ts';
import type { Servers } from './support/servers.ts';

/** Reads a setting on every shard that has items. */
const seen = (name: string): string => `SELECT current_setting('${name}', true) FROM items`;

const SESSIONS: Record<string, string[]> = {
  'SET, and what is reported': [
    ...["SET application_name = 'é x'", 'SET DateStyle = German', 'SET DateStyle = MDY', 'SET TIME ZONE -3'],
    ...["SET TIME ZONE INTERVAL '+05:30' HOUR TO MINUTE", "SELECT '2020-01-02 03:04+00'::timestamptz FROM items"],
    ...["SET IntervalStyle = 'ISO_8601'", "SET NAMES 'utf-8'", 'SET default_transaction_read_only = true'],
    ...['DELETE FROM items', 'SET TIME ZONE LOCAL', 'RESET ALL', seen('DateStyle')],
  ],
  'values that are hard to spell': [
    ...[`SET search_path = "a,b", 'X"y', public, "$user"`, seen('search_path'), `BEGIN; SET search_path = ''`],
    ...['SHOW search_path', "SELECT current_setting('search_path') FROM public.items", 'ROLLBACK; RESET search_path'],
    ...[`SET my.text = 'it''s \\ a; -- "x"'`, seen('my.text'), `BEGIN; SET LOCAL my.text = E'\\n'`, seen('my.text')],
    ...['SET LOCAL random_page_cost = 1.23456789', seen('random_page_cost'), "SET work_mem = '1.5MB'", 'COMMIT'],
    seen('work_mem'),
  ],
  'bad settings': [
    ...['SET nothing = 1', "SET work_mem = 'x'", 'SET port = 1', 'SET log_statement = none', 'RESET nothing'],
    ...['RESET server_version', 'SHOW nothing', 'SET ROLE postgres', 'SET SESSION AUTHORIZATION postgres'],
    ...['RESET is_superuser', seen('work_mem')],
  ],
  'settings follow transactions and savepoints': [
    ...["SET LOCAL application_name = 'outside'", "BEGIN; SET application_name = 'a'", 'SAVEPOINT s'],
    ...["SET LOCAL application_name = 'b'", seen('application_name'), 'SELECT 1 / 0', 'ROLLBACK TO s'],
    ...[seen('application_name'), "SET LOCAL application_name = 'c'", 'COMMIT', seen('application_name')],
    ...["BEGIN; SET application_name = 'd'; RESET ALL", seen('application_name'), 'ROLLBACK', seen('application_name')],
    ...["SET application_name = 'e'; SELECT 1 / 0", seen('application_name')],
  ],
  set_config: [
    ...[seen('my.tenant'), "SELECT set_config('my.tenant', '1', true)", seen('my.tenant')],
    ...["BEGIN; SELECT set_config('my.tenant', '2', true)", seen('my.tenant'), 'COMMIT', seen('my.tenant')],
    ...["SELECT set_config('TimeZone', 'asia/tokyo', false), set_config('my.tenant', '3', false)", seen('my.tenant')],
    ...["SELECT set_config('TimeZone', NULL, false)", "SELECT pg_catalog.set_config('search_path', '', false)"],
    'SELECT * FROM items',
  ],
  roles: [
    ...['SET ROLE reader', 'SELECT current_user, session_user', 'SELECT * FROM items', 'RESET ALL'],
    ...['SELECT current_user', 'SET ROLE NONE', 'SELECT current_user FROM items', 'BEGIN; SET LOCAL ROLE reader'],
    ...['SELECT * FROM items WHERE id = 3', 'COMMIT', 'SET ROLE reader; SET SESSION AUTHORIZATION DEFAULT'],
    ...['SELECT current_user', 'SET ROLE reader; SET SESSION AUTHORIZATION app', 'SELECT current_user'],
    ...['SET ROLE reader', 'DISCARD ALL', 'SELECT current_user FROM items'],
  ],
  'transaction characteristics': [
    ...['SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ', 'SHOW transaction_isolation'],
    ...[seen('transaction_isolation'), 'BEGIN READ ONLY', 'SHOW transaction_read_only', 'DELETE FROM items', 'END'],
  ],
  'temporary tables': [
    ...['CREATE TEMP TABLE items (mine int)', 'INSERT INTO items VALUES (1)', 'SELECT * FROM items'],
    ...["SET application_name = 'pinned'", 'SHOW application_name', 'RESET application_name', 'SHOW application_name'],
    ...['DISCARD TEMP', 'SELECT * FROM items', 'BEGIN; CREATE TEMP TABLE brief (a int) ON COMMIT DROP', 'COMMIT'],
    ...['TABLE brief', 'CREATE TEMP TABLE brief (a int)', 'DISCARD ALL', 'TABLE brief'],
  ],
  sequences: [
    ...["SELECT currval('counter')", 'SELECT lastval()', "SELECT setval('counter', 5)", "SELECT nextval('counter')"],
    ...["SELECT currval('counter'), lastval()", 'DISCARD SEQUENCES', "SELECT currval('counter')"],
    ...["SELECT nextval('counter')", 'DISCARD ALL', 'SELECT lastval()'],
  ],
  'notifications to itself': [
    ...['LISTEN news', "NOTIFY news, 'é'", "BEGIN; SELECT pg_notify('news', 'lost')", 'ROLLBACK'],
    ...["BEGIN; NOTIFY news, 'kept'; UPDATE items SET name = name", 'ROLLBACK', "BEGIN; NOTIFY news, 'kept'", 'COMMIT'],
    ...['UNLISTEN *', 'NOTIFY news'],
  ],
  'a statement timeout': ['SET statement_timeout = 200', 'SELECT pg_sleep(60) FROM items', 'RESET statement_timeout'],
};

const STARTUPS: Record<string, string>[] = [
  { application_name: 'é', DateStyle: 'iso, dmy', timezone: 'europe/paris', client_encoding: "'utf-8'" },
  { options: '-c search_path=a,\\ public  --work-mem=5MB -cmy.tenant=a\\\\b -c TimeZone=CET', TimeZone: 'EET' },
  { options: '-c role=reader', client_encoding: 'SQL_ASCII', extra_float_digits: '3' },
  { options: '-c nothing=1' },
  { options: '-c log_statement=none' },
  { work_mem: 'x' },
  { database: 'absent' },
  { database: 'template0' },
];

const PROBE = `SELECT current_user, current_setting('my.secret', true), current_setting('search_path'),
  current_setting('work_mem'), to_regclass('mine'), (SELECT count(*) FROM pg_listening_channels()),
  (SELECT count(*) FROM pg_cursors WHERE name = 'held'), (SELECT count(*) FROM pg_prepared_statements WHERE from_sql)`;

export function testSessionState(servers: Servers): void {
  test.each(Object.entries(SESSIONS))('%s', (_, statements) => servers.expectSameOnItems(statements.map(query)));

  test('settings made in a pipeline end with it', () =>
    servers.expectSameOnItems([
      ...["SET application_name = 'a'", "SELECT set_config('my.a', 'a', true)", seen('my.a')].map((sql) =>
        extended(sql),
      ),
      ...[SYNC, extended("SET application_name = 'b'"), extended('SELEC'), SYNC, query(seen('my.a'))],
    ]));

  test.each(STARTUPS)('starts with %j', async (parameters) => {
    const names = ['search_path', 'work_mem', 'my.tenant', 'TimeZone', 'DateStyle', 'role'];
    const show = query(`SELECT ${names.map((name) => `current_setting('${name}', true)`)}`);
    const change = query("SET TIME ZONE 'UTC'; SET work_mem = 999; SET DateStyle = SQL; SET ROLE app");
    await servers.expectSame([show, change, query('RESET ALL'), show, change, query('DISCARD ALL'), show], {
      parameters,
    });
  });

  test('refuses settings under which it would misread statements', async () => {
    const client = await servers.connect();
    for (const [name, value] of [
      ['client_encoding', 'LATIN1'],
      ['standard_conforming_strings', 'off'],
    ] as const) {
      expect((await servers.connect({ [name]: value })).greeting).toEqual([expect.stringMatching(/^E FATAL 0A000/)]);
      for (const sql of [`SET ${name} = ${value}`, `SELECT set_config('${name}', '${value}', false)`]) {
        expect((await client.query(sql)).slice(-2)).toEqual([expect.stringMatching(/^E ERROR 0A000/), 'Z I']);
      }
    }
  });

  test.each([
    "SET my.secret = 'x'",
    "SELECT set_config('work_mem', '77MB', false)",
    'BEGIN; SET search_path = public, other; UPDATE items SET name = name; COMMIT',
    "UPDATE pg_settings SET setting = '77MB' WHERE name = 'work_mem'",
    "DO $$ BEGIN UPDATE pg_settings SET setting = '77MB' WHERE name = 'work_mem'; END $$",
    "CREATE TEMP TABLE mine AS SELECT set_config('work_mem', '77MB', false)",
    "CREATE TEMP VIEW mine AS SELECT set_config('work_mem', '77MB', false); TABLE mine",
    'SET ROLE reader',
    'CREATE TEMP TABLE mine (a int)',
    'CREATE TABLE pg_temp.mine (a int)',
    'SELECT 1 AS a INTO TEMP mine',
    'LISTEN news',
    'DECLARE held CURSOR WITH HOLD FOR SELECT 1',
    'PREPARE mine AS SELECT 1',
    'DO $$ BEGIN SET work_mem = 777; END $$',
    "EXPLAIN ANALYZE SELECT set_config('work_mem', '77MB', false)",
    "SELECT set_config('work_mem', '77MB', false) FROM items WHERE id = 1",
    "COPY (SELECT set_config('work_mem', '77MB', false)) TO STDOUT",
  ])('keeps to one client, or refuses: %s', async (sql) => {
    const [owner, other] = [await servers.connect(), await servers.connect()];
    const look = async (): Promise<string[]> => [
      ...(await other.rows(PROBE)),
      ...(await other.rows(seen('work_mem'))).sort(),
    ];
    const before = await look();
    const isRefused = (await owner.query(sql)).some((line) => line.startsWith('E ERROR 0A000'));
    expect(await look()).toEqual(before);
    const [, plain] = await servers.play([query(isRefused ? '' : sql), query(PROBE)]);
    expect(await owner.rows(PROBE)).toEqual([plain.at(-3)?.slice(2)]);
    await owner.end();
    expect(await look()).toEqual(before);
  });

  test("never answers currval from another client's nextval", async () => {
    const [first, second] = [await servers.connect(), await servers.connect()];
    const mine = await first.rows("SELECT nextval('counter')");
    expect(await second.query("SELECT currval('counter')")).toContainEqual(expect.stringMatching(/^E ERROR 55000/));
    await second.rows("SELECT nextval('counter')");
    const answer = (await first.query("SELECT currval('counter')")).find((line) => /^[DE]/.test(line));
    expect(answer).toMatch(new RegExp(`^(D ${mine}$|E ERROR 55000)`));
  });

  test('holds an advisory lock for its client, on every router, until the client goes', async () => {
    const [holder, rival] = [await servers.connect(), await servers.connect({}, servers.group.routerUrls[1])];
    await holder.rows('SELECT pg_advisory_lock(7)');
    expect(await rival.rows('SELECT pg_try_advisory_xact_lock(7), pg_advisory_unlock(7)')).toEqual(['f|f']);
    expect(await holder.rows('SELECT pg_try_advisory_lock(7)')).toEqual(['t']);
    holder.socket.destroy();
    expect(await rival.rows('SELECT pg_advisory_lock(7)')).toEqual(['']);
  });

  test('delivers notifications through any router, between transactions only', async () => {
    const [listener, sender] = [await servers.connect(), await servers.connect({}, servers.group.routerUrls[1])];
    await listener.rows('LISTEN news');
    await sender.rows("NOTIFY news, 'idle'");
    expect(await listener.until('A')).toEqual(['A news=idle']);
    await listener.rows('BEGIN');
    await sender.rows("NOTIFY news, 'later'");
    expect(await listener.query('SELECT FROM items WHERE id = 0')).not.toContain('A news=later');
    expect(await listener.send(query('COMMIT')).until('A')).toEqual(['C COMMIT', 'A news=later']);
  });

  test('ends a session whose temporary tables are lost, rather than going on without them', async () => {
    const client = await servers.connect();
    await client.rows('CREATE TEMP TABLE mine (a int)');
    const [pid] = await client.rows('SELECT pg_backend_pid()');
    await servers.group.queryShard(0, 'SELECT pg_terminate_backend($1)', [pid]);
    expect(await client.until()).toEqual([expect.stringMatching(/^E FATAL 57P01/)]);
  });
}
