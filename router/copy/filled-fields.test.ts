import { expect, test } from 'vitest';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { withoutFields, writeWithFields } from './filled-fields.ts';
import type { CopyFormat } from './splitter-types.ts';

const TEXT = { kind: 'text', delimiter: '|', null: '\\N', header: false, serverMajor: 15 } as const;
const CSV = {
  ...TEXT,
  kind: 'csv',
  delimiter: ',',
  null: '',
  quote: '"',
  escape: '"',
  forceNull: [],
  forceNotNull: [],
} as const;

function fill(format: CopyFormat, fields: (string | null)[], row = Buffer.from('own')) {
  const out = new Writer();
  writeWithFields(
    out,
    format,
    fields.map((field) => (field === null ? null : Buffer.from(field))),
    row,
  );
  return out.take();
}

const CASES: [CopyFormat, (string | null)[], string][] = [
  [TEXT, ['a|b', null, '\\N', 'é\r\n'], 'a\\|b|\\N|\\\\N|é\\r\\n|own'],
  [{ ...TEXT, null: 'é' }, ['é', null], '\\303\\251|é|own'],
  [{ ...TEXT, null: '\\n' }, ['\n'], '\\012|own'],
  [CSV, ['a,"b"\n', null, ''], '"a,""b""\n",,"",own'],
  [{ ...CSV, quote: "'", escape: '\\', null: '.*' }, ['\'\\"', null], "'\\'\\\\\"',.*,own"],
];

test.each(CASES)('puts fields in front of a row, and takes them out of an error (%#)', (format, fields, expected) => {
  expect(fill(format, fields).toString()).toBe(expected);
  const error = new SqlError('22P04', 'missing data', { where: `COPY t, line 2: "${expected}"` });
  expect(withoutFields(error, format, fields.length).fields.where).toBe('COPY t, line 2: "own"');
});

test('counts the fields of a binary row', () => {
  const filled = fill({ kind: 'binary' }, ['a', null], Buffer.from('0001ffffffff', 'hex'));
  expect(filled.toString('hex')).toBe('00030000000161ffffffffffffffff');
});

test('refuses an empty string that could only be read as NULL', () => {
  expect(() => fill({ ...TEXT, null: '' }, [''])).toThrow(expect.objectContaining({ code: '0A000' }));
});

test("an error counts the client's fields, and quotes nothing of a row that was cut before them", () => {
  const message = 'column name mismatch in header line field 3: got "a1", expected "a2"';
  const error = withoutFields(new SqlError('22P04', message, { where: 'COPY t, line 1: ""id","lo..."' }), CSV, 2);
  expect([error.message, error.fields.where]).toEqual([message.replace('3', '1'), 'COPY t, line 1']);
});
