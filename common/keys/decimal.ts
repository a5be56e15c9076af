import { TYPMOD_OFFSET } from './key-type.ts';

/** ±0.`digits` × 10^`point`. The digits neither start nor end with 0, so zero has none. */
export type Decimal = { negative: boolean; digits: string; point: number };

export type Numeric = Decimal | 'nan' | 'infinite';

const MAX_WHOLE_DIGITS = 131072;
const MAX_SCALE = 16383;
const TEXT_FORM = /^[ \t\r\n]*([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,6}))?[ \t\r\n]*$/;
const SIGN = { positive: 0, negative: 0x4000, nan: 0xc000, infinity: 0xd000, minusInfinity: 0xf000 };

export function readNumeric(value: string | Buffer): Numeric | undefined {
  return typeof value === 'string' ? parseNumeric(value) : receiveNumeric(value);
}

function parseNumeric(text: string): Numeric | undefined {
  const match = TEXT_FORM.exec(text);
  if (match === null) {
    if (/^nan$/i.test(text)) return 'nan';
    return /^[+-]?inf(inity)?$/i.test(text) ? 'infinite' : undefined;
  }
  const [, sign, whole = '', fraction = '', exponent = '0'] = match;
  if (fraction.length - Number(exponent) > MAX_SCALE) return undefined;
  const decimal = normalise(sign === '-', whole + fraction, whole.length + Number(exponent));
  return decimal.point > MAX_WHOLE_DIGITS ? undefined : decimal;
}

function receiveNumeric(bytes: Buffer): Numeric | undefined {
  if (bytes.length < 8 || bytes.length !== 8 + 2 * bytes.readUInt16BE(0)) return undefined;
  const point = 4 * (bytes.readInt16BE(2) + 1);
  const sign = bytes.readUInt16BE(4);
  const scale = bytes.readUInt16BE(6);
  if (scale > MAX_SCALE) return undefined;
  let digits = '';
  for (let at = 8; at < bytes.length; at += 2) {
    const group = bytes.readUInt16BE(at);
    if (group > 9999) return undefined;
    digits += String(group).padStart(4, '0');
  }
  if (sign === SIGN.nan) return 'nan';
  if (sign === SIGN.infinity || sign === SIGN.minusInfinity) return 'infinite';
  if (sign !== SIGN.positive && sign !== SIGN.negative) return undefined;
  // PostgreSQL cuts off the digits that the stated scale hides.
  return normalise(sign === SIGN.negative, digits.slice(0, Math.max(0, point + scale)), point);
}

function normalise(negative: boolean, digits: string, point: number): Decimal {
  let start = 0;
  let end = digits.length;
  while (start < end && digits[start] === '0') start++;
  while (start < end && digits[end - 1] === '0') end--;
  return { negative, digits: digits.slice(start, end), point: start === end ? 0 : point - start };
}

/** Rounds half away from zero, to `scale` digits after the point. */
function round(decimal: Decimal, scale: number): Decimal {
  const { negative, digits, point } = decimal;
  const kept = point + scale;
  if (kept >= digits.length) return decimal;
  if (digits.charAt(kept) < '5') return normalise(negative, digits.slice(0, Math.max(0, kept)), point);
  let last = kept - 1;
  while (last >= 0 && digits[last] === '9') last--;
  if (last < 0) return { negative, digits: '1', point: point + 1 };
  return { negative, digits: digits.slice(0, last) + (Number(digits[last]) + 1), point };
}

/** What a `numeric(precision, scale)` column stores; undefined if the value overflows it. */
export function fitNumeric(numeric: Numeric, typmod: number): Numeric | undefined {
  if (typmod < TYPMOD_OFFSET || numeric === 'nan') return numeric;
  if (numeric === 'infinite') return undefined;
  const precision = (typmod - TYPMOD_OFFSET) >> 16;
  const scale = ((typmod - TYPMOD_OFFSET) << 21) >> 21;
  const rounded = round(numeric, scale);
  return rounded.digits !== '' && rounded.point > precision - scale ? undefined : rounded;
}

/** The nearest integer; undefined if it has more digits than any int8. */
export function nearestInteger(decimal: Decimal): bigint | undefined {
  const { negative, digits, point } = round(decimal, 0);
  if (point > 19) return undefined;
  const magnitude = BigInt(digits.padEnd(point, '0'));
  return negative ? -magnitude : magnitude;
}

/** PostgreSQL's stored form: little-endian digits in base 10000, and the power of the first. */
export function storedDigits({ digits, point }: Decimal): { bytes: Buffer; weight: number } {
  const wholeGroups = Math.ceil(point / 4);
  const aligned = '0'.repeat(4 * wholeGroups - point) + digits;
  const bytes = Buffer.allocUnsafe(2 * Math.ceil(aligned.length / 4));
  for (let at = 0; at < aligned.length; at += 4) {
    bytes.writeUInt16LE(Number(aligned.slice(at, at + 4).padEnd(4, '0')), at / 2);
  }
  return { bytes, weight: wholeGroups - 1 };
}
