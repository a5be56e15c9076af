import { SqlError, unsupported } from '../../common/wire/sql-error.ts';
import type { Writer } from '../../common/wire/writer.ts';
import type { CopyFormat, CsvFormat, TextFormat } from './splitter-types.ts';

const TEXT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r' };

function csvField(value: string, { quote, escape: mark }: CsvFormat): string {
  let field = quote;
  for (const character of value) field += character === quote || character === mark ? mark + character : character;
  return field + quote;
}

function textField(value: string, format: TextFormat): string {
  let field = '';
  for (const character of value) {
    field +=
      TEXT_ESCAPES[character] ?? (character === '\\' || character === format.delimiter ? `\\${character}` : character);
  }
  if (field !== format.null) return field;
  if (value === '') {
    throw unsupported(
      "COPY cannot fill in an empty default when its NULL string is '' too",
      'Use another NULL string or the CSV format, or give the column in the data.',
    );
  }
  // The null string is matched before escapes are read, so another spelling tells the two apart.
  return [...Buffer.from(value)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
}

function fieldPattern(format: TextFormat | CsvFormat): string {
  const literal = (text: string): string =>
    text.replace(/[^\w]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
  const delimiter = literal(format.delimiter);
  if (format.kind === 'text') return `(?:\\\\.|[^\\\\${delimiter}])*${delimiter}`;
  const [quote, mark] = [literal(format.quote), literal(format.escape)];
  return `(?:${literal(format.null)}|${quote}(?:${mark}[${quote}${mark}]|[^${quote}${mark}])*${quote})${delimiter}`;
}

/** Makes a shard's error speak of the row as the client sent it, without the `count` fields put in front. */
export function withoutFields(error: SqlError, format: CopyFormat, count: number): SqlError {
  const countsFields =
    error.code === '22P04' && /field count is|fields in header|header line field/.test(error.message);
  const message = countsFields
    ? error.message.replace(/^[^"]*/, (start) => start.replace(/\d+/g, (number) => String(Number(number) - count)))
    : error.message;
  const where = error.fields.where?.replace(
    /^(COPY .*?, line \d+): "([\s\S]*)"$/m,
    (whole, place: string, row: string) => {
      if (format.kind === 'binary') return whole;
      const filled = new RegExp(`^(?:${fieldPattern(format)}){${count}}`, 'su').exec(row);
      // PostgreSQL quotes only the start of a long row.
      return filled ? `${place}: "${row.slice(filled[0].length)}"` : place;
    },
  );
  return new SqlError(error.code, message, { ...error.fields, where });
}

/** Writes a row of COPY data with some more fields in front of its own. */
export function writeWithFields(
  out: Writer,
  format: CopyFormat,
  fields: readonly (Buffer | null)[],
  row: Buffer,
): void {
  if (format.kind === 'binary') {
    out.int16(row.readInt16BE(0) + fields.length);
    for (const field of fields) out.sized(field);
    out.bytes(row, 2);
    return;
  }
  for (const field of fields) {
    if (field === null) out.text(format.null);
    else out.text(format.kind === 'csv' ? csvField(field.toString(), format) : textField(field.toString(), format));
    out.text(format.delimiter);
  }
  out.bytes(row);
}
