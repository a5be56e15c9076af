import { describe, expect, test } from 'vitest';
import {
  COPY_DONE,
  copyData,
  copyFail,
  extended,
  FLUSH,
  int16,
  int32,
  join,
  query,
  SYNC,
  sized,
} from './support/messages.ts';
import type { Script, Servers } from './support/servers.ts';

type Data = Buffer | string;

const BOM = '\ufeff';
const lines = (count: number, line: (number: number) => string): string =>
  Array.from({ length: count }, (_, index) => `${line(index + 1)}\n`).join('');

const binary = (rows: (Data | null)[][], trailer = int16(-1)): Buffer =>
  join(
    Buffer.from('PGCOPY\n\xff\r\n\0', 'latin1'),
    int32(0),
    int32(0),
    ...rows.map((row) => join(int16(row.length), ...row.map(sized))),
    trailer,
  );

const BINARY_ROWS = [1, 2, 3, 4, 5].map((id) => [int32(id), `é${id}`, null]);
const CSV = '1,"a,""b""",10\n2,"two\nlines",\n3,"",30\n4,,40\n5,é😀,50\n';

/** For the columns (id, body, n). */
const FILES: Record<string, [options: string, data: Data]> = {
  text: ['', '1\ta\\tb\t10\n2\t\\N\t\\N\n\\063\té\\\\\t30\n 4 \t\t40\n'],
  'an end marker': ['', '1\ta\t1\n\\.\n2\tb\t2\n'],
  CSV: ['(FORMAT csv)', CSV],
  'the old syntax': ["DELIMITER '|' NULL 'none' CSV HEADER QUOTE '~'", 'a|b|c\n1|~x|y~|none\n~2~|none|2\n'],
  'a byte order mark, a header and CRLF': ['(FORMAT csv, HEADER)', `${BOM}id,body,n\r\n1,"a\r\nb",1\r\n2,b,2\r\n`],
  'a byte order mark alone': ['(FORMAT csv)', BOM + CSV],
  'CR, and no last line ending': ['(FORMAT csv)', '1,a,1\r2,b,2\r3,c,3'],
  'mixed line endings': ['(FORMAT csv)', '1,a,1\n2,b,2\n3,c,3\r\n'],
  semicolons: ["(FORMAT csv, DELIMITER ';', HEADER match)", 'id;body;n\n"1";"a;b";"1"\n2;1,5;2\n'],
  'semicolons that were not declared': ['(FORMAT csv, HEADER)', 'id;body;n\n1;a;1\n2;b;2\n'],
  'a header that does not match': ['(FORMAT csv, HEADER match)', 'id,n,body\n1,1,a\n'],
  'a header that was not declared': ['(FORMAT csv)', `id,body,n\n${CSV}`],
  'an empty last line': ['(FORMAT csv, HEADER)', `id,body,n\n${CSV}\n`],
  'a row of empty fields': ['(FORMAT csv)', `${CSV},,\n`],
  'an extra field': ['(FORMAT csv)', `${CSV}6,a,1,\n`],
  'many faults': ['(FORMAT csv)', `1,a,1\n${lines(9, (id) => `${id + 1},a,bad`)}11,a,1\r\n`],
  'an open quote': ['(FORMAT csv)', `${CSV}6,"a,1\n`],
  'Windows-1252': ['(FORMAT csv)', Buffer.from('1,a,1\n2,b,2\n3,caf\xe9,3\n4,d,4\n', 'latin1')],
  'UTF-16': ['(FORMAT csv, HEADER)', Buffer.from(`${BOM}id,body,n\n1,a,1\n`, 'utf16le')],
  'forced nulls': ['(FORMAT csv, FORCE_NULL (n), FORCE_NOT_NULL (body))', '1,,""\n2,,2\n'],
  'a WHERE clause': ['(FORMAT csv) WHERE n > 20', CSV],
  'a duplicate key': ['(FORMAT csv)', `${CSV}3,again,1\n`],
  'a bad option': ["(FORMAT csv, DELIMITER 'ab')", CSV],
  nothing: ['(FORMAT csv, HEADER)', ''],
  binary: ['(FORMAT binary)', binary(BINARY_ROWS)],
  'binary without its trailer': ['(FORMAT binary)', binary(BINARY_ROWS, Buffer.alloc(0))],
  'binary with a key of the wrong size': ['(FORMAT binary)', binary([...BINARY_ROWS, [int16(9), null, null]])],
  'text sent as binary': ['(FORMAT binary)', CSV],
};

/** For the columns (body, n), so that the key, a uuid and a time are left to their defaults. */
const FILES_WITHOUT_KEYS: Record<string, [options: string, data: Data]> = {
  text: ['', 'a\t1\n\\N\t2\nc\\nd\t3\n'],
  'an empty NULL string, and a delimiter that the defaults hold': ["(NULL '', DELIMITER ':')", 'a:1\n:2\n'],
  CSV: ['(FORMAT csv, HEADER match)', 'body,n\r\n"a\r\nb",1\r\n,2\r\n"",3'],
  'a byte order mark and a header': ['(FORMAT csv, HEADER)', `${BOM}"body","n"\na,1\n`],
  'a bad value': ['(FORMAT csv, HEADER)', 'body,n\n"a\nb",1\nb,2\nc,three\n'],
  'a missing field': ['(FORMAT csv)', 'a,1\nb,2\nc\n'],
  'an extra field': ['', 'a\t1\nb\t2\t3\n'],
  'a header that does not match': ['(FORMAT csv, HEADER match)', 'n,body\n1,a\n'],
  binary: ['(FORMAT binary)', binary(BINARY_ROWS.map((row) => row.slice(1)))],
  'binary with too many fields': ['(FORMAT binary)', binary(BINARY_ROWS)],
};

function pieces(data: Data, size: number): Buffer[] {
  const bytes = Buffer.from(data);
  const count = Math.ceil(bytes.length / size);
  return Array.from({ length: count }, (_, index) => copyData(bytes.subarray(index * size, (index + 1) * size)));
}

function testTable(servers: Servers, table: string): void {
  const filled = `${table}_filled`;
  const reset = query(`DELETE FROM ${table}; DELETE FROM ${filled}; SELECT setval('${filled}_id_seq', 1, false)`);
  const contents = query(`SELECT * FROM ${table}`);
  const copy = `COPY ${table} FROM STDIN`;
  const expectSame = (script: Script): Promise<string[]> =>
    servers.play([reset]).then(() => servers.expectSame(script));

  test.each(Object.entries(FILES))('takes or refuses %s', async (_, [options, data]) => {
    await expectSame([query(`${copy} ${options}`), ...pieces(data, 7), COPY_DONE, contents]);
  });

  test.each(Object.entries(FILES_WITHOUT_KEYS))('fills in defaults: %s', async (_, [options, data]) => {
    await expectSame([
      join(query(`COPY ${filled} (body, n) FROM STDIN ${options}`), ...pieces(data, 7), COPY_DONE),
      query(`SELECT id, body, n FROM ${filled}; SELECT count(DISTINCT token), count(DISTINCT at) FROM ${filled}`),
    ]);
  });

  test("fills in a long file's defaults, with its transaction's time", async () => {
    await expectSame([
      query(`BEGIN; SELECT count(*) FROM items WHERE id = 3; COPY ${filled} (n) FROM STDIN`),
      join(copyData(lines(21_000, String)), COPY_DONE),
      query(`SELECT count(*), currval('${filled}_id_seq') FROM ${filled} WHERE id = n AND at = now()`),
      query('ROLLBACK'),
    ]);
  });

  test("reports an early error before the data has ended, with the client's line", async () => {
    const data = lines(60_000, (id) => `${id}\tbody\t${id === 1234 ? 'bad' : id}`);
    const replies = await expectSame([query(copy), ...pieces(data, 8192), 'Z', copyData(data), COPY_DONE, contents]);
    expect(replies).toContainEqual(expect.stringContaining(`COPY ${table}, line 1234, column n`));
  });

  test('keeps nothing after CopyFail, in a transaction or not', async () => {
    for (const begin of ['', 'BEGIN;']) {
      const [group] = await servers.play([
        join(reset, query(begin + copy), copyData(lines(20_000, (id) => `${id}\ta\t1`)), copyFail('no more')),
        query('COMMIT'),
        contents,
      ]);
      expect(group).toContainEqual(expect.stringMatching(/^E ERROR 57014 COPY from stdin failed: no more/));
      expect(group.at(-2)).toBe('C SELECT 0');
    }
  });

  test('runs in strings, pipelines and savepoints', async () => {
    const row = (id: number): Buffer => join(copyData(`${id}\ta\t1\n`), FLUSH, SYNC, copyData(''), COPY_DONE);
    await expectSame([
      join(query(`${copy}; SELECT 1; ${copy}`), row(1), row(2)),
      join(extended(copy), SYNC, row(3), SYNC),
      join(extended(copy), SYNC, row(4), extended(`INSERT INTO ${table} VALUES (1)`), SYNC),
      join(extended(copy), SYNC, row(1), SYNC),
      join(query(`BEGIN; SAVEPOINT s; ${copy}`), row(2), query(`ROLLBACK TO s; ${copy}; COMMIT`), row(5)),
      join(query(`BEGIN READ ONLY; ${copy}`), row(6), query('ROLLBACK')),
      join(query(`COPY ${table} (id, absent) FROM STDIN`), query(`COPY ${filled} (n, n) FROM STDIN`)),
      contents,
    ]);
  });

  test.each(['', '(HEADER)', '(FORMAT csv, HEADER, FORCE_QUOTE *)', '(FORMAT binary)'])(
    'copies out: %s',
    async (options) => {
      const sources = [
        `(SELECT * FROM ${table} ORDER BY id)`,
        `(SELECT * FROM ${table} WHERE id = 2)`,
        `(SELECT count(*) FROM ${table})`,
        `(SELECT * FROM ${table} WHERE n < 0)`,
        `(SELECT body FROM ${table})`,
        `${table} (body)`,
      ];
      await expectSame([
        join(query(copy), copyData(lines(9, (id) => `${id}\té"\\n\t${id}`)), COPY_DONE),
        ...sources.map((source) => query(`COPY ${source} TO STDOUT ${options}`)),
        join(extended(`COPY ${table} (body) TO STDOUT ${options}`), SYNC),
      ]);
    },
  );
}

export function testCopy(servers: Servers): void {
  describe.each(['sharded', 'reference', 'standard'])('%s table', (table) => testTable(servers, table));

  test('puts text keys where statements look for them', async () => {
    const words = ['a', 'A', 'é', ' a', 'a ', 'a,b', '"', '\\', '', 'two\nlines', `${BOM}a`];
    const data = words.map((word) => `"${word.replaceAll('"', '""')}",found\n`).join('');
    await servers.expectSame([
      join(query('COPY words FROM STDIN (FORMAT csv)'), copyData(data), COPY_DONE),
      ...words.map((word) => extended('SELECT note FROM words WHERE word = $1', [word])),
      SYNC,
    ]);
  });

  test('gives every copy of a reference table the same defaults', async () => {
    const client = await servers.connect();
    await client.rows('DELETE FROM reference_filled');
    await client.send(query('COPY reference_filled (n) FROM STDIN'), copyData('1\n2\n'), COPY_DONE).until('Z');
    const read = (shard: number): Promise<unknown[]> =>
      servers.group.queryShard(shard, 'SELECT whole::text FROM reference_filled whole ORDER BY id');
    expect(await read(0)).toHaveLength(2);
    expect(await read(1)).toEqual(await read(0));
  });

  test("refuses a server's file, and another encoding where it must read the rows", async () => {
    const client = await servers.connect();
    for (const sql of ["COPY sharded FROM '/dev/null'", "COPY sharded FROM STDIN (ENCODING 'WIN1252')"]) {
      expect(await client.query(sql)).toEqual([expect.stringMatching(/^E ERROR 0A000/), 'Z I']);
    }
  });

  test('ends a connection that sends a query during COPY, and keeps nothing', async () => {
    const client = await servers.connect();
    await client.rows('DELETE FROM sharded');
    const replies = await client.send(query('COPY sharded FROM STDIN'), copyData('1\ta\t1\n'), query('COMMIT')).until();
    expect(replies.at(-1)).toMatch(/^E FATAL 08P01 unexpected message type 0x51/);
    expect(await (await servers.connect()).rows('SELECT * FROM sharded')).toEqual([]);
  });
}
