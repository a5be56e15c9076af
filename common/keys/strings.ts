import { isUtf8 } from 'node:buffer';
import { type KeyType, type KeyTypeName, type KeyUse, TYPMOD_OFFSET } from './key-type.ts';
import { isIntegerType, readInteger } from './numbers.ts';

const SPACE = 0x20;
const HYPHEN = 0x2d;
const BACKSLASH = 0x5c;

/** The characters that are hashed for a text, varchar or bpchar column. */
export function characterKey(
  column: KeyType,
  source: KeyTypeName,
  value: string | Buffer,
  use: KeyUse,
): string | undefined {
  // varchar = bpchar ignores the column's trailing spaces, so rows of many hashes match.
  if (use === 'compare' && column.name === 'varchar' && source === 'bpchar') return undefined;
  let text: string | undefined;
  if (source === 'text' || source === 'varchar' || source === 'bpchar') text = readText(value);
  else if (use === 'store' && isIntegerType(source)) text = readInteger(source, value)?.toString();
  if (text === undefined) return undefined;
  if (use === 'store' && column.typmod >= TYPMOD_OFFSET) text = fitLength(text, column.typmod - TYPMOD_OFFSET);
  // Both bpchar's hash and its cast to the other two drop trailing spaces.
  if (text === undefined || (column.name !== 'bpchar' && source !== 'bpchar')) return text;
  return text.slice(0, unpaddedLength(text));
}

function readText(value: string | Buffer): string | undefined {
  if (typeof value !== 'string' && !isUtf8(value)) return undefined;
  const text = value.toString();
  return text.includes('\0') ? undefined : text;
}

function unpaddedLength(text: string): number {
  let length = text.length;
  while (length > 0 && text.charCodeAt(length - 1) === SPACE) length--;
  return length;
}

/** Assignment cuts off spaces beyond the limit, and refuses anything else there. */
function fitLength(text: string, characters: number): string | undefined {
  if (text.length <= characters) return text;
  let end = 0;
  for (let seen = 0; seen < characters && end < text.length; seen++) {
    end += (text.codePointAt(end) as number) > 0xffff ? 2 : 1;
  }
  return unpaddedLength(text) <= end ? text.slice(0, end) : undefined;
}

/** A hexadecimal digit's value, or -1. */
export function hexValue(code: number): number {
  if (code >= 0x30 && code <= 0x39) return code - 0x30;
  const lower = code | 0x20;
  return lower >= 0x61 && lower <= 0x66 ? lower - 0x57 : -1;
}

const uuidBytes = new Uint8Array(16);

/** The result is valid until the next call. */
export function readUuid(value: string | Buffer): Uint8Array | undefined {
  if (typeof value !== 'string') return value.length === 16 ? value : undefined;
  const text = value.startsWith('{') && value.endsWith('}') ? value.slice(1, -1) : value;
  let at = 0;
  for (let i = 0; i < 16; i++, at += 2) {
    if (i > 0 && i % 2 === 0 && text.charCodeAt(at) === HYPHEN) at++;
    const byte = (hexValue(text.charCodeAt(at)) << 4) | hexValue(text.charCodeAt(at + 1));
    if (byte < 0) return undefined;
    uuidBytes[i] = byte;
  }
  return at === text.length ? uuidBytes : undefined;
}

export function readBytea(value: string | Buffer): Uint8Array | undefined {
  if (typeof value !== 'string') return value;
  if (value.startsWith('\\x')) {
    const digits = value.slice(2);
    return digits.length % 2 === 0 && !/[^0-9a-f]/i.test(digits) ? Buffer.from(digits, 'hex') : undefined;
  }
  if (value.includes('\0')) return undefined;
  const bytes = Buffer.from(value);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    let byte = bytes[at] as number;
    if (byte === BACKSLASH && bytes[++at] !== BACKSLASH) {
      const octal = bytes.toString('latin1', at, at + 3);
      if (!/^[0-3][0-7][0-7]$/.test(octal)) return undefined;
      byte = Number.parseInt(octal, 8);
      at += 2;
    }
    bytes[length++] = byte;
  }
  return bytes.subarray(0, length);
}

export function readBool(value: string | Buffer): 0 | 1 | undefined {
  if (typeof value !== 'string') return value.length !== 1 ? undefined : value[0] === 0 ? 0 : 1;
  if (/^(t|true|y|yes|on|1)$/i.test(value)) return 1;
  return /^(f|false|n|no|off|0)$/i.test(value) ? 0 : undefined;
}
