import { expect, test } from 'vitest';
import {
  bind,
  closePortal,
  closeStatement,
  describePortal,
  describeStatement,
  execute,
  extended,
  FLUSH,
  int16,
  int32,
  join,
  message,
  parse,
  query,
  SYNC,
} from './support/messages.ts';
import type { Script, Servers } from './support/servers.ts';

const POINT = 'SELECT * FROM items WHERE id = $1';
const INSERT = 'INSERT INTO items (id, name) VALUES ($1, $2)';
const ORDERED = 'SELECT id, name FROM items ORDER BY id';
const BEGIN = query('BEGIN');
const COMMIT = query('COMMIT');

/** One of each kind of plan. Which rows come first never depends on the shards. */
const ROW_SOURCES = [
  'SELECT id FROM items WHERE id = 3',
  'SELECT mood FROM items',
  'SELECT mood FROM items WHERE id < 0',
  'SELECT count(*), sum(id) FROM items',
  'SELECT avg(price), max(mood) FROM items',
  ORDERED,
  'SELECT generate_series(1, 5)',
  'UPDATE items SET price = 1 RETURNING price',
  'DELETE FROM items WHERE id = 1 RETURNING id',
  "INSERT INTO items (id, name) VALUES (11, 'a'), (12, 'a'), (13, 'a'), (14, 'a') RETURNING name",
  "SELECT set_config('application_name', 'x', false)",
  'SHOW work_mem',
];

const ROWLESS = ['UPDATE items SET price = 2', 'SET work_mem = 1000', 'BEGIN', 'ANALYZE items', '', '-- nothing'];

const SCRIPTS: Record<string, Script> = {
  'empty queries': [query(''), query(' ; ;'), query('/* nothing */')],
  'a string of statements is one transaction': [
    query('DELETE FROM items; SELECT 1 / (id - 9) FROM generate_series(9, 9) id'),
    query('DELETE FROM items WHERE id < 4; COMMIT; DELETE FROM items; SELECT 1 / 0'),
    query('DELETE FROM items WHERE id = 5; BEGIN; DELETE FROM items WHERE id = 6'),
    query('ROLLBACK'),
    query('DELETE FROM items; SELEC'),
  ],
  'errors point into the whole string': [
    query("SELECT 'é😀'; SELECT nothing FROM items"),
    query("SELECT 'é😀'; SELECT * FROM items WHERE id = 'x'"),
    query("SELECT 'é😀', FROM"),
    query("SELECT 1; SELECT 'open"),
    query('/* open'),
    extended('  /* é */ SELECT nothing FROM items'),
    SYNC,
  ],
  'errors carry their detail, table and constraint': [
    query('INSERT INTO items VALUES (1)'),
    extended('UPDATE items SET price = -1 WHERE id = $1', ['2']),
    SYNC,
  ],
  'notices come once': [
    query('DROP TABLE IF EXISTS absent'),
    query("DO $$ BEGIN RAISE NOTICE 'hello' USING HINT = 'there'; END $$"),
    COMMIT,
    query('BEGIN; BEGIN; COMMIT'),
    query('SET client_min_messages = error'),
    COMMIT,
    query('DROP TABLE IF EXISTS absent'),
  ],
  'binary parameters and results': [
    extended(POINT, [int32(3)], [1]),
    extended(POINT, [int32(4)], [1, 0, 1, 0]),
    extended(INSERT, [int32(20), Buffer.from('é')]),
    extended(INSERT, ['21', null]),
    parse('SELECT name FROM items WHERE id = $1', '', [20]),
    bind([join(int32(0), int32(20))]),
    execute(),
    extended('SELECT id FROM items WHERE mood = $1 AND id > $2', [Buffer.from('fine'), int32(6)], [1]),
    SYNC,
  ],
  'bad parameters': [
    ...[['x'], [int16(1)], [join(int32(1), int32(1))], [], ['1', '2'], ['1\0']].flatMap((values) => [
      extended(POINT, values),
      SYNC,
    ]),
    join(parse(POINT), bind(['1'], { formats: [0, 0] }), execute(), SYNC),
    join(parse('SELECT $2::int'), SYNC, parse('SELECT $1', '', [999_999]), describeStatement(), SYNC),
  ],
  'result formats that do not fit': ROW_SOURCES.flatMap((sql) => [extended(sql, [], [1, 1, 1]), SYNC]),
  'named statements': [
    join(parse(POINT, 'a'), describeStatement('a'), SYNC, parse(POINT, 'a'), SYNC, parse('SELEC', 'a'), SYNC),
    ...['1', '2', '3', '4'].flatMap((id) => [bind([id], { statement: 'a' }), execute(), SYNC]),
    join(closeStatement('a'), closeStatement('a'), closePortal('none'), bind(['1'], { statement: 'a' }), SYNC),
    join(parse(POINT, 'a'), SYNC, query('DEALLOCATE a'), query('DEALLOCATE a'), describeStatement('a'), SYNC),
    join(parse(POINT, 'a'), SYNC, query('DISCARD ALL'), describeStatement('a'), SYNC),
    join(parse('SELECT 1; SELECT 2'), SYNC, parse('SELECT 1;;'), bind(), execute(), SYNC),
    join(parse('', 'typed', [23]), describeStatement('typed'), SYNC),
  ],
  'the unnamed statement lasts until the next': [
    join(parse(POINT), SYNC, bind(['1']), execute(), SYNC),
    join(query('SELECT 1'), bind(['1']), SYNC),
    join(BEGIN, parse(POINT), bind(['1']), query('SELECT 1'), execute(), SYNC, COMMIT),
    join(parse(POINT), parse('SELEC'), SYNC, bind(['1']), SYNC),
  ],
  'a statement outlives a change to its table, unless its columns change': [
    query('CREATE TABLE changing (a int)'),
    join(parse('SELECT * FROM changing', 'all'), describeStatement('all'), parse('SELECT a FROM changing', 'a'), SYNC),
    query('ALTER TABLE changing ADD b int'),
    join(bind([], { statement: 'a' }), execute(), bind([], { statement: 'all' }), execute(), SYNC),
    query('DROP TABLE changing'),
  ],
  'a write whose columns have changed does not run': [
    query('CREATE TABLE changing (a int)'),
    join(parse('INSERT INTO changing VALUES (1) RETURNING *', 'w'), describeStatement('w'), SYNC),
    query('ALTER TABLE changing ADD b int'),
    join(bind([], { statement: 'w' }), execute(), SYNC, query('TABLE changing'), query('DROP TABLE changing')),
  ],
  'portals end with their transaction': [
    join(parse(ORDERED, 's'), bind([], { statement: 's', portal: 'p' }), execute('p', 2), SYNC, execute('p'), SYNC),
    join(BEGIN, bind([], { statement: 's', portal: 'p' }), SYNC, execute('p', 2), SYNC, COMMIT, execute('p'), SYNC),
    join(bind([], { statement: 's', portal: 'p' }), extended('COMMIT'), execute('p'), SYNC),
    join(bind([], { statement: 's', portal: 'p' }), bind([], { statement: 's', portal: 'p' }), SYNC),
    join(BEGIN, bind([], { statement: 's', portal: 'p' }), execute('p', 2), closePortal('p'), execute('p'), SYNC),
    COMMIT,
  ],
  'a portal sees the rows as they were at its Bind': [
    BEGIN,
    join(parse('SELECT mood FROM items'), bind([], { portal: 'scan' }), parse(ORDERED), bind([], { portal: 'sort' })),
    join(parse(POINT), bind(['2'], { portal: 'point' }), SYNC),
    query('DELETE FROM items'),
    join(execute('scan', 3), execute('sort', 3), execute('point'), execute('scan'), execute('sort'), SYNC),
    COMMIT,
  ],
  'a failed transaction takes only its end': [
    join(parse(POINT, 'a'), parse(INSERT, 'i'), parse('ROLLBACK', 'r'), SYNC, BEGIN),
    join(bind(['1'], { statement: 'a', portal: 'p' }), SYNC, query('SELECT 1 / 0')),
    join(parse(POINT), SYNC, bind(['1'], { statement: 'a' }), SYNC, execute('p'), SYNC, describeStatement('a'), SYNC),
    join(describeStatement('i'), SYNC, describePortal('p'), SYNC, query(''), query('SELEC'), query('SHOW work_mem')),
    join(bind([], { statement: 'r' }), describePortal(), execute(), SYNC),
  ],
  'a pipeline is one transaction, and an error skips to its Sync': [
    join(...['11', '12', '13'].map((id) => extended(INSERT, [id, 'kept'])), SYNC),
    join(...['14', '15', '1', '16'].map((id) => extended(INSERT, [id, 'lost'])), query('SELECT 1'), FLUSH, SYNC),
    join(SYNC, SYNC, extended(INSERT, ['17', 'kept']), SYNC),
    join(extended(INSERT, ['18', 'lost']), parse('SELEC'), SYNC),
  ],
  'a simple query ends a pipeline': [
    join(extended(INSERT, ['11', 'a']), query('SELECT count(*) FROM items')),
    join(extended(INSERT, ['12', 'a']), query('')),
    join(extended(INSERT, ['13', 'a']), query('SELECT 1 / 0')),
  ],
  'a pipeline without its Sync is rolled back': [extended('DELETE FROM items'), FLUSH, 'C'],
  'Flush brings what is owed so far': [
    ...[parse(POINT), FLUSH, '1', describeStatement(), FLUSH, 'T', bind(['1']), FLUSH, '2'],
    ...[describePortal(), FLUSH, 'T', execute(), FLUSH, 'C', parse(ORDERED), bind(), execute('', 2), FLUSH, 's'],
    ...[closePortal(), FLUSH, '3', parse('SELEC'), 'E', SYNC],
  ],
  'what cannot run in a transaction runs at the head of a pipeline': [
    join(extended('VACUUM items'), extended(INSERT, ['11', 'a']), SYNC),
    join(extended('DISCARD ALL'), extended(INSERT, ['12', 'a']), SYNC),
    query('SELECT 1; VACUUM items'),
  ],
  'a deferred constraint fails the commit': [
    query('INSERT INTO pairs VALUES (1, 1), (1, 1), (2, 1), (3, 1), (4, 1)'),
    join(extended('INSERT INTO pairs VALUES (1, 1)'), extended('INSERT INTO pairs VALUES (1, 1)'), FLUSH, SYNC),
  ],
  'cursors in SQL': [
    query('BEGIN; DECLARE c CURSOR FOR SELECT generate_series(1, 9) FROM items WHERE id = 2; FETCH 2 c'),
    join(extended('FETCH 2 c', [], [1]), SYNC, query('MOVE 1 c; FETCH ALL c; CLOSE c; FETCH c'), COMMIT),
    query('DECLARE h CURSOR WITH HOLD FOR SELECT generate_series(1, 3)'),
    query('FETCH ALL h; CLOSE ALL; FETCH h'),
  ],
  'a declared cursor can be described as a portal': [
    query('BEGIN; DECLARE "a b" CURSOR FOR SELECT * FROM items WHERE id = 1'),
    query('DECLARE c CURSOR FOR SELECT * FROM items WHERE id = 3; DECLARE h CURSOR WITH HOLD FOR SELECT 1 AS one'),
    join(describePortal('a b'), describePortal('c'), SYNC, COMMIT, describePortal('h'), describePortal('c'), SYNC),
    join(query('BEGIN; DECLARE c CURSOR FOR SELECT 1'), parse('SELECT 1'), bind([], { portal: 'c' }), SYNC),
  ],
  'portals end with their savepoint': [
    join(parse(ORDERED, 's'), parse('SELECT 1 / (5 - generate_series(1, 9))', 'f'), SYNC, BEGIN),
    ...['outer', 'released', 'inner'].flatMap((portal) => [
      join(bind([], { statement: 's', portal }), execute(portal, 1), SYNC),
      query({ outer: 'SAVEPOINT a', released: 'RELEASE a; SAVEPOINT b', inner: 'ROLLBACK TO b' }[portal] ?? ''),
    ]),
    join(execute('outer', 1), execute('released', 1), execute('inner', 1), SYNC, query('ROLLBACK TO b')),
    join(bind([], { statement: 'f', portal: 'fails' }), SYNC, query('SAVEPOINT c'), execute('fails'), SYNC),
    join(query('ROLLBACK TO c'), execute('fails'), SYNC, query('ROLLBACK TO c; CLOSE ALL'), execute('outer'), SYNC),
  ],
  'text after a NUL is not dropped': [
    query('DELETE FROM items\0 WHERE id = 1'),
    join(message('P', '\0DELETE FROM items\0', int16(0), 'WHERE'), bind(), execute(), SYNC),
  ],
  'a message with too few or too many bytes is an error': [
    ...[message('Q', 'SELECT 1'), message('P', 'a'), message('B', '\0'), message('E', '\0'), message('D', 'X\0')],
    ...[message('C', 'X\0'), message('C', 'S\0more'), message('D', 'S\0more'), message('E', '\0', int32(0), 'more')],
    message('H', 'more'),
  ].flatMap((bad) => [bad, SYNC]),
  'COPY messages outside a COPY are ignored': [message('d', 'x'), message('c'), message('f', 'x\0'), query('SELECT 1')],
  'long values': [extended(INSERT, ['11', 'x'.repeat(300_000)]), extended(POINT, ['11']), SYNC],
};

export function testQueries(servers: Servers): void {
  test.each(Object.entries(SCRIPTS))('%s', (_, script) => servers.expectSameOnItems(script));

  test.each([...ROW_SOURCES, ...ROWLESS])('is described, and fetched in parts: %s', (sql) =>
    servers.expectSameOnItems([
      join(parse(sql, 's'), describeStatement('s'), SYNC),
      ...[0, 1, 4].flatMap((limit) => [
        BEGIN,
        join(bind([], { statement: 's', results: [limit % 2] }), describePortal(), execute('', limit), SYNC),
        join(execute('', limit), SYNC, execute(), execute(), SYNC),
        query('ROLLBACK'),
      ]),
      join(bind([], { statement: 's' }), execute('', 1), SYNC),
    ]),
  );

  test('refuses a fast-path call, and goes on', async () => {
    const client = await servers.connect();
    expect(await client.send(message('F', int32(2026), int16(0), int16(0), int16(0))).until('Z')).toEqual([
      expect.stringMatching(/^E ERROR 0A000/),
      'Z I',
    ]);
  });
}
