import type { Writer } from '../../common/wire/writer.ts';
import type { CopyFormat } from './splitter-types.ts';

const TEXT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r' };

function encodeField(value: string, format: Exclude<CopyFormat, { kind: 'binary' }>): string {
  if (format.kind === 'csv') {
    const escaped = [...value].map((character) =>
      character === format.quote || character === format.escape ? format.escape + character : character,
    );
    return format.quote + escaped.join('') + format.quote;
  }
  // The null string is matched before escapes are read, so escaping a value's first byte tells the two apart.
  if (value === format.null && /^[\x20-\x7e]/.test(value)) {
    return `\\${value.charCodeAt(0).toString(8).padStart(3, '0')}${encodeField(value.slice(1), { ...format, null: '\\N' })}`;
  }
  return [...value]
    .map(
      (character) =>
        TEXT_ESCAPES[character] ??
        (character === '\\' || character === format.delimiter ? `\\${character}` : character),
    )
    .join('');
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
  for (const field of fields)
    out.text(field ? encodeField(field.toString(), format) : format.null).text(format.delimiter);
  out.bytes(row);
}
