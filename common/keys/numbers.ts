import { fitNumeric, type Numeric, nearestInteger, readNumeric } from './decimal.ts';
import type { KeyType, KeyTypeName, KeyUse } from './key-type.ts';

type IntegerName = 'int2' | 'int4' | 'int8';

/** A number while that is exact, which spares the usual keys a BigInt. */
type Integer = number | bigint;

const EXACT_DIGITS = 15;
const TEXT_FORM = /^[ \t\r\n]*[+-]?\d{1,30}[ \t\r\n]*$/;

export function isIntegerType(name: KeyTypeName): name is IntegerName {
  return name === 'int4' || name === 'int8' || name === 'int2';
}

function fits(integer: Integer, name: IntegerName): boolean {
  const limit = name === 'int8' ? 2 ** 63 : name === 'int4' ? 2 ** 31 : 2 ** 15;
  return integer >= -limit && integer < limit;
}

export function readInteger(name: IntegerName, value: string | Buffer): Integer | undefined {
  if (typeof value === 'string') {
    const integer = parseShortInteger(value) ?? (TEXT_FORM.test(value) ? BigInt(value) : undefined);
    return integer !== undefined && fits(integer, name) ? integer : undefined;
  }
  if (name === 'int8') return value.length === 8 ? value.readBigInt64BE(0) : undefined;
  const width = name === 'int4' ? 4 : 2;
  return value.length === width ? value.readIntBE(0, width) : undefined;
}

function parseShortInteger(text: string): number | undefined {
  if (text === '' || text === '-' || text.length > EXACT_DIGITS) return undefined;
  const negative = text.charCodeAt(0) === 0x2d;
  let magnitude = 0;
  for (let at = negative ? 1 : 0; at < text.length; at++) {
    const digit = text.charCodeAt(at) - 0x30;
    if (digit < 0 || digit > 9) return undefined;
    magnitude = magnitude * 10 + digit;
  }
  return negative ? 0 - magnitude : magnitude;
}

/** A fraction equals no integer, so rounding it serves a comparison as well as it does a store. */
export function integerKey(
  column: IntegerName,
  source: KeyTypeName,
  value: string | Buffer,
  use: KeyUse,
): Integer | undefined {
  let integer: Integer | undefined;
  if (isIntegerType(source)) integer = readInteger(source, value);
  else if (source === 'numeric') {
    const numeric = readNumeric(value);
    if (typeof numeric === 'object') integer = nearestInteger(numeric);
  }
  return integer !== undefined && fits(integer, use === 'store' ? column : 'int8') ? integer : undefined;
}

export function numericKey(
  column: KeyType,
  source: KeyTypeName,
  value: string | Buffer,
  use: KeyUse,
): Numeric | undefined {
  let numeric: Numeric | undefined;
  if (source === 'numeric') numeric = readNumeric(value);
  else if (isIntegerType(source)) {
    const integer = readInteger(source, value);
    if (integer !== undefined) numeric = readNumeric(String(integer));
  }
  return numeric !== undefined && use === 'store' ? fitNumeric(numeric, column.typmod) : numeric;
}
