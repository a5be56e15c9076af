import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPostgres, type TestPostgres } from '../../common/testing/postgres.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { CopySplitter } from './splitter.ts';
import { MAX_ROW_BYTES } from './splitter-types.ts';

const KEY_FIELDS = [2, 0];
const TEXT = { kind: 'text', delimiter: '\t', null: '\\N', header: false, serverMajor: 15 };

let postgres: TestPostgres;
let client: pg.Client;
let serverMajor: number;

beforeAll(async () => {
  postgres = await startPostgres();
  client = new pg.Client(postgres.url);
  await client.connect();
  serverMajor = Number.parseInt((await client.query('show server_version')).rows[0].server_version, 10);
  // The trigger reports each row with its error context, which holds its line number, and stores nothing.
  await client.query(`
    create table t (a text, b text, c text);
    create function report() returns trigger language plpgsql as
      $$ begin raise notice '%', json_build_array(new.a, new.b, new.c); return null; end $$;
    create trigger report before insert on t for each row execute function report()`);
});

afterAll(async () => {
  await client?.end();
  await postgres?.stop();
});

function optionsOf(format) {
  const options = [`format ${format.kind}`];
  for (const name of ['delimiter', 'null', 'quote', 'escape', 'header']) {
    if (name in format) options.push(`${name} ${pg.escapeLiteral(String(format[name]))}`);
  }
  if (format.forceNull?.length) options.push(`force_null (${format.forceNull.map((i) => 'abc'[i])})`);
  if (format.forceNotNull?.length) options.push(`force_not_null (${format.forceNotNull.map((i) => 'abc'[i])})`);
  return options.join();
}

const lineOf = (where) => Number(/COPY[^,]*, line (\d+)/.exec(where)?.[1]);

/** The rows that PostgreSQL reads from the data, up to its error if there is one. */
async function copy(format, data) {
  const rows = [];
  const onNotice = ({ message, where }) => rows.push({ fields: JSON.parse(message), line: lineOf(where) });
  client.on('notice', onNotice);
  const error = await new Promise((resolve) => {
    const query = new pg.Query(`copy t from stdin (${optionsOf(format)})`, resolve);
    query.handleCopyInResponse = (connection) => {
      connection.sendCopyFromChunk(data);
      connection.endCopyFrom();
    };
    client.query(query);
  });
  client.off('notice', onNotice);
  return { rows, error: error ?? undefined };
}

/** Deals the rows to two shards in turn. The bytes are read last, to show that they stay valid. */
function split(format, chunks) {
  const shards = [[], []];
  const rows = [];
  let error: SqlError | undefined;
  const splitter = new CopySplitter(format, KEY_FIELDS, {
    everyShard: (bytes) => {
      for (const shard of shards) shard.push(bytes);
    },
    row: (buffer, start, end, key, line) => {
      shards[rows.length % 2].push(buffer.subarray(start, end));
      rows.push({ key: typeof key === 'string' ? key : key.map(({ value }) => value.toString()), line });
    },
  });
  try {
    for (const chunk of chunks) splitter.push(chunk);
    splitter.end();
  } catch (thrown) {
    if (!(thrown instanceof SqlError)) throw thrown;
    error = thrown;
  }
  return { shards: shards.map((parts) => Buffer.concat(parts)), rows, error };
}

/** Returns whether PostgreSQL accepted the data. */
async function expectSameAsPostgres(format, data, cutAt) {
  const { shards, rows, error } = split(format, [data]);
  const cut = cutAt % (data.length + 1);
  for (const chunks of [[data.subarray(0, cut), data.subarray(cut)], [...data].map((byte) => Buffer.of(byte))]) {
    const again = split(format, chunks);
    expect([again.rows, again.error]).toEqual([rows, error]);
    if (!error) expect(again.shards).toEqual(shards);
  }

  const whole = await copy(format, data);
  const expected = whole.rows.map(({ fields, line }) => {
    const key = KEY_FIELDS.map((field) => fields[field]);
    return { key: key.includes(null) ? 'null' : key, line };
  });
  expect(whole.error ? rows.slice(0, expected.length) : rows).toEqual(expected);

  const parts = [await copy(format, shards[0]), await copy(format, shards[1])];
  const dealt = whole.rows.map((_, i) => parts[i % 2].rows[i >> 1]?.fields);
  expect(dealt).toEqual(whole.rows.map(({ fields }) => fields));
  if (!whole.error) {
    expect([error, parts[0].error, parts[1].error]).toEqual([undefined, undefined, undefined]);
    expect(parts[0].rows.length + parts[1].rows.length).toBe(whole.rows.length);
  } else if (whole.error.code === '22021') {
    // PostgreSQL's look-ahead can meet a bad byte before it sees a fault in the row before.
    expect(error ?? parts[0].error ?? parts[1].error).toBeDefined();
  } else if (rows.length > expected.length) {
    expect(parts[expected.length % 2].error?.message).toBe(whole.error.message);
  } else {
    const { code, message, hint, where } = whole.error;
    expect([error.code, error.message, error.fields.hint]).toEqual([code, message, hint]);
    expect(lineOf(error.fields.where)).toBe(lineOf(where));
  }
  return !whole.error;
}

async function check(cases, numRuns) {
  let accepted = 0;
  const property = fc.asyncProperty(cases, fc.nat(), async ([format, data], cutAt) => {
    if (await expectSameAsPostgres({ ...format, serverMajor }, data, cutAt)) accepted++;
  });
  await fc.assert(property, { seed: 1, numRuns });
  expect(accepted).toBeGreaterThan(numRuns / 10);
  expect(accepted).toBeLessThan(numRuns * 0.9);
}

const pick = fc.constantFrom;
const joined = (parts, maxLength) => fc.array(parts, { maxLength }).map((list) => list.join(''));
const anyEnding = pick('\n', '\r', '\r\n');

/** Good lines, sometimes with a marker, damage or the end cut off. */
function lines(format, field) {
  const row = fc.tuple(field, field, field).map((fields) => fields.join(format.delimiter));
  const damage = pick('', '', '', '', '\n', '\r', '\\', '"', '\\.', '\\.\n', '\\.\r\n', '\\.\r', format.delimiter);
  const rows = fc.array(fc.oneof({ arbitrary: row, weight: 12 }, { arbitrary: pick('\\.'), weight: 1 }), {
    maxLength: 5,
  });
  return fc.tuple(rows, anyEnding, damage, fc.nat(), pick(0, 0, 1, 2)).map(([list, ending, inserted, at, cutOff]) => {
    const characters = [...list.map((line) => line + ending).join('')];
    characters.splice(at % (characters.length + 1), 0, inserted);
    return [format, Buffer.from(characters.slice(0, characters.length - cutOff).join(''))];
  });
}

test('text data is read as PostgreSQL reads it', async () => {
  const part = pick(
    ...['a', '7', 'é', '\ufffd', '.', 'a long piece of text', '\\N', '\\\\', '\\t', '\\\t', '\\|', '\\\n', '\\\r'],
    ...['\\b\\f\\n\\r\\v', '\\101', '\\501', '\\18', '\\x41', '\\x9', '\\xg', '\\303\\251'],
  );
  const formats = fc.record({
    kind: pick('text'),
    delimiter: pick('\t', '|'),
    null: pick('\\N', '', 'é'),
    header: fc.boolean(),
  });
  await check(
    formats.chain((format) => lines(format, joined(part, 2))),
    1500,
  );
});

test('CSV data is read as PostgreSQL reads it', async () => {
  const formats = fc.record({
    kind: pick('csv'),
    delimiter: pick(',', '\\'),
    null: pick('', 'a'),
    quote: pick('"', "'"),
    escape: pick('"', '\\'),
    header: fc.boolean(),
    forceNull: fc.subarray([0, 1, 2]),
    forceNotNull: fc.subarray([0, 1, 2]),
  });
  const cases = formats.chain((format) => {
    const escaped = pick(format.escape + format.quote, format.escape + format.escape);
    const content = joined(fc.oneof(pick('a', 'é', ',', '\\x', '\n\\.\n'), anyEnding, escaped), 3);
    const quoted = content.map((text) => format.quote + text + format.quote);
    return lines(format, joined(fc.oneof(pick('a', 'é', '.', ' '), quoted), 2));
  });
  await check(cases, 1500);
});

test('binary data is read as PostgreSQL reads it', async () => {
  const field = fc.option(fc.string({ maxLength: 4 })).map((text) => (text === null ? '\xff'.repeat(4) : sized(text)));
  const sized = (text) => `\0\0\0${String.fromCharCode(text.length)}${text}`;
  const row = fc.tuple(field, field, field).map((fields) => `\0\x03${fields.join('')}`);
  const cases = fc
    .tuple(pick('', 'more'), joined(row, 5), pick('\xff\xff', '\xff\xff', '', '\xff', '\xff\xffx'))
    .map(([extension, rows, trailer]) => `PGCOPY\n\xff\r\n\0\0\0\0\0${sized(extension)}${rows}${trailer}`)
    .chain((text) => fc.tuple(pick(text), pick('none', 'cut', 0, 1, 2, 0xff), fc.nat(text.length - 1)))
    .map(([text, damage, at]) => {
      const data = Buffer.from(damage === 'cut' ? text.slice(0, at) : text, 'latin1');
      if (typeof damage === 'number') data[at] = damage;
      return [{ kind: 'binary' }, data];
    });
  await check(cases, 1000);
});

test.each(['a\tb', 'a\tb\t\\377', 'a\tb\t\\0', 'a\tb\t\0'])('the key of %j is malformed', async (line) => {
  const data = Buffer.from(line);
  expect(split(TEXT, [data]).rows).toEqual([{ key: 'malformed', line: 1 }]);
  expect((await copy(TEXT, data)).error).toBeDefined();
});

test('from version 18, a marker ends only text data, and only on a line of its own', () => {
  const csv = { ...TEXT, kind: 'csv', quote: '"', escape: '"', forceNull: [], forceNotNull: [] };
  const read = (format, serverMajor, text) => {
    const { rows, error } = split({ ...format, serverMajor }, [Buffer.from(text)]);
    return error?.message ?? rows.length;
  };
  expect([17, 18].map((major) => read(csv, major, 'a\n\\.\nb\n'))).toEqual([1, 3]);
  expect([17, 18].map((major) => read(TEXT, major, 'a\n\\.\nb\n'))).toEqual([1, 1]);
  expect([17, 18].map((major) => read(TEXT, major, 'a\\.\nb\n'))).toEqual([
    1,
    'end-of-copy marker is not alone on its line',
  ]);
});

test('a row may arrive in small chunks up to the limit, and no further', () => {
  const splitter = new CopySplitter(TEXT, [0], { everyShard: expect.unreachable, row: expect.unreachable });
  const chunk = Buffer.alloc(4096, 'x');
  for (let sent = 0; sent < MAX_ROW_BYTES; sent += chunk.length) splitter.push(chunk);
  expect(() => splitter.push(chunk)).toThrow('longer than 256 MiB');
});
