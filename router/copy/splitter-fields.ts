import { isUtf8 } from 'node:buffer';
import type { KeyInput } from '../../common/keys/key-type.ts';
import { hexValue } from '../../common/keys/strings.ts';
import type { CsvFormat, RowKey, TextFormat } from './splitter-types.ts';

export const BACKSLASH = 0x5c;
const LOWER_X = 0x78;
const CONTROL_ESCAPES = new Map(
  Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 }).map(([letter, byte]) => [letter.charCodeAt(0), byte]),
);

/** Up to this length, building a string by hand beats a call into Node. */
const SHORT_FIELD = 12;

/** Decodes the key fields of a text or CSV line, and reads no further than the last of them. */
export class KeyFieldReader {
  private readonly format: TextFormat | CsvFormat;
  private readonly delimiter: number;
  /** The byte that makes a field's value differ from its bytes: the backslash, or CSV's quote. */
  private readonly quoting: number;
  private readonly escape: number;
  private readonly nullBytes: Buffer;
  private readonly keyLength: number;
  /** For each field up to the last key field, its place in the key or -1. */
  private readonly places: number[];
  private unquoted = Buffer.alloc(0);
  private unquotedLength = 0;

  constructor(format: TextFormat | CsvFormat, keyFields: readonly number[]) {
    this.format = format;
    this.delimiter = format.delimiter.charCodeAt(0);
    this.quoting = format.kind === 'csv' ? format.quote.charCodeAt(0) : BACKSLASH;
    this.escape = format.kind === 'csv' ? format.escape.charCodeAt(0) : BACKSLASH;
    this.nullBytes = Buffer.from(format.null);
    this.keyLength = keyFields.length;
    this.places = Array.from({ length: Math.max(-1, ...keyFields) + 1 }, (_, field) => keyFields.indexOf(field));
  }

  /** `end` is before the line ending. */
  read(line: Buffer, from: number, end: number): RowKey {
    const key = new Array<KeyInput>(this.keyLength);
    let sawNull = false;
    let at = from;
    for (let field = 0; field < this.places.length; field++, at++) {
      if (at > end) return 'malformed';
      const start = at;
      while (at < end && line[at] !== this.delimiter && line[at] !== this.quoting) at++;
      const isPlain = at === end || line[at] === this.delimiter;
      if (!isPlain) at = this.unquote(line, start, end);
      if (at > end) return 'malformed';
      const place = this.places[field] as number;
      if (place < 0) continue;
      if (this.isNull(field, line, start, at, isPlain)) {
        sawNull = true;
        continue;
      }
      const value = isPlain ? decode(line, start, at) : decode(this.unquoted, 0, this.unquotedLength);
      if (value === undefined) return 'malformed';
      key[place] = { typeOid: 0, value };
    }
    return sawNull ? 'null' : key;
  }

  private isNull(field: number, line: Buffer, start: number, end: number, isPlain: boolean): boolean {
    const format = this.format;
    if (format.kind === 'text') return this.isNullString(line, start, isPlain ? end : escapesEnd(line, start, end));
    if (isPlain) return this.isNullString(line, start, end) && !format.forceNotNull.includes(field);
    return this.isNullString(this.unquoted, 0, this.unquotedLength) && format.forceNull.includes(field);
  }

  private isNullString(bytes: Buffer, start: number, end: number): boolean {
    if (end - start !== this.nullBytes.length) return false;
    for (let at = start; at < end; at++) if (bytes[at] !== this.nullBytes[at - start]) return false;
    return true;
  }

  /** Leaves the field's value in `unquoted` and returns its end, which is past `end` if a quote is left open. */
  private unquote(line: Buffer, start: number, end: number): number {
    if (this.unquoted.length < end - start) this.unquoted = Buffer.allocUnsafe(end - start);
    this.unquotedLength = 0;
    return this.format.kind === 'csv' ? this.unquoteCsv(line, start, end) : this.unescapeText(line, start, end);
  }

  private unquoteCsv(line: Buffer, start: number, end: number): number {
    let inQuotes = false;
    let at = start;
    for (; at < end && (inQuotes || line[at] !== this.delimiter); at++) {
      const mayEscape = inQuotes && line[at] === this.escape && at + 1 < end;
      if (mayEscape && (line[at + 1] === this.escape || line[at + 1] === this.quoting)) at++;
      else if (line[at] === this.quoting) {
        inQuotes = !inQuotes;
        continue;
      }
      this.unquoted[this.unquotedLength++] = line[at] as number;
    }
    return inQuotes ? end + 1 : at;
  }

  private unescapeText(line: Buffer, start: number, end: number): number {
    let at = start;
    while (at < end && line[at] !== this.delimiter) {
      let byte = line[at++] as number;
      if (byte === BACKSLASH) {
        if (at === end) break;
        const isHex = line[at] === LOWER_X;
        const first = isHex ? at + 1 : at;
        const digitsEnd = isHex ? numberEnd(line, first, end, 16, 2) : numberEnd(line, first, end, 8, 3);
        if (digitsEnd > first) {
          byte = Number.parseInt(line.toString('latin1', first, digitsEnd), isHex ? 16 : 8) & 0xff;
          at = digitsEnd;
        } else {
          byte = line[at++] as number;
          byte = CONTROL_ESCAPES.get(byte) ?? byte;
        }
      }
      this.unquoted[this.unquotedLength++] = byte;
    }
    return at;
  }
}

function numberEnd(line: Buffer, start: number, end: number, radix: number, maxDigits: number): number {
  let at = start;
  for (; at < end && at < start + maxDigits; at++) {
    const digit = hexValue(line[at] as number);
    if (digit < 0 || digit >= radix) break;
  }
  return at;
}

/** A backslash with nothing after it, at the very end of the data, is no part of its field. */
function escapesEnd(line: Buffer, start: number, end: number): number {
  let backslashes = 0;
  while (end - backslashes > start && line[end - backslashes - 1] === BACKSLASH) backslashes++;
  return end - (backslashes % 2);
}

/** Undefined for bytes that PostgreSQL does not take as text. */
function decode(bytes: Buffer, start: number, end: number): string | undefined {
  if (end - start <= SHORT_FIELD) {
    let ascii = '';
    for (let at = start; at < end; at++) {
      const byte = bytes[at] as number;
      if (byte === 0 || byte > 0x7f) break;
      ascii += String.fromCharCode(byte);
    }
    if (ascii.length === end - start) return ascii;
  }
  const text = bytes.toString('utf8', start, end);
  const isInvalid = text.includes('\0') || (text.includes('\ufffd') && !isUtf8(bytes.subarray(start, end)));
  return isInvalid ? undefined : text;
}
