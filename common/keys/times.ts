import type { KeyType, KeyTypeName, KeyUse } from './key-type.ts';

// A date counts days, and a timestamp microseconds, from 2000-01-01. The extremes of each integer are the infinities.
const DATE = { infinity: 2 ** 31 - 1, minusInfinity: -(2 ** 31), first: -2451545, end: 2145031949 };
const TIMESTAMP = {
  infinity: 2n ** 63n - 1n,
  minusInfinity: -(2n ** 63n),
  first: -211813488000000000n,
  end: 9223371331200000000n,
};
const DAY = 86_400_000_000n;
const DAYS_IN_400_YEARS = 146097;

/** A year of four or more digits comes first under every DateStyle. */
const ISO_FORM = new RegExp(
  '^(\\d{4,7})-(\\d\\d)-(\\d\\d)' +
    '(?:[ T]([01]\\d|2[0-3]):([0-5]\\d)(?::([0-5]\\d)(\\.\\d{1,9})?)?)?' +
    '(?:(?: |(?<=:[\\d.]+))(Z|[+-](?:0\\d|1[0-5])(?:[0-5]\\d|(?::[0-5]\\d){0,2})))?' +
    '( BC)?$',
);

type IsoTime = { days: number; microseconds: number; zoneSeconds: number | undefined };

function parseIso(text: string): IsoTime | undefined {
  const match = ISO_FORM.exec(text);
  if (match === null) return undefined;
  const [, year, month, day, hour = 0, minute = 0, second = 0, fraction = 0, zone, beforeChrist] = match;
  if (Number(year) === 0) return undefined;
  const days = dayNumber(beforeChrist ? 1 - Number(year) : Number(year), Number(month), Number(day));
  if (days === undefined) return undefined;
  const seconds = Number(hour) * 3600 + Number(minute) * 60 + Number(second);
  const microseconds = seconds * 1e6 + roundHalfEven(Number(fraction) * 1e6);
  return { days, microseconds, zoneSeconds: zone === undefined ? undefined : zoneSeconds(zone) };
}

/** The calendar repeats every 400 years, which brings any year within the range of Date. */
function dayNumber(year: number, month: number, day: number): number | undefined {
  const cycles = Math.floor((year - 2000) / 400);
  const date = new Date(Date.UTC(year - 400 * cycles, month - 1, day));
  if (date.getUTCMonth() !== month - 1) return undefined;
  return (date.getTime() - Date.UTC(2000, 0, 1)) / 86_400_000 + cycles * DAYS_IN_400_YEARS;
}

function roundHalfEven(value: number): number {
  return value % 2 === 0.5 ? value - 0.5 : Math.round(value);
}

function zoneSeconds(zone: string): number {
  const digits = zone.replaceAll(':', '');
  const seconds = Number(digits.slice(1, 3)) * 3600 + Number(digits.slice(3, 5)) * 60 + Number(digits.slice(5));
  return zone.startsWith('-') ? -seconds : seconds;
}

function readDate(value: string | Buffer): number | undefined {
  if (value === 'infinity') return DATE.infinity;
  if (value === '-infinity') return DATE.minusInfinity;
  let days: number | undefined;
  if (typeof value === 'string') days = parseIso(value)?.days;
  else if (value.length === 4) days = value.readInt32BE(0);
  if (days === undefined || days === DATE.infinity || days === DATE.minusInfinity) return days;
  return days >= DATE.first && days < DATE.end ? days : undefined;
}

function readTimestamp(value: string | Buffer, withZone: boolean): bigint | undefined {
  if (value === 'infinity') return TIMESTAMP.infinity;
  if (value === '-infinity') return TIMESTAMP.minusInfinity;
  if (typeof value !== 'string') {
    if (value.length !== 8) return undefined;
    const time = value.readBigInt64BE(0);
    return isInfinite(time) ? time : inRange(time);
  }
  const iso = parseIso(value);
  const zone = withZone ? iso?.zoneSeconds : 0;
  if (iso === undefined || zone === undefined) return undefined;
  return inRange(BigInt(iso.days) * DAY + BigInt(iso.microseconds - zone * 1e6));
}

function isInfinite(time: bigint): boolean {
  return time === TIMESTAMP.infinity || time === TIMESTAMP.minusInfinity;
}

function inRange(time: bigint): bigint | undefined {
  return time >= TIMESTAMP.first && time < TIMESTAMP.end ? time : undefined;
}

/** A timestamp after midnight equals no date, so its day serves a comparison as well as it does a store. */
export function dateKey(source: KeyTypeName, value: string | Buffer): number | undefined {
  if (source === 'date') return readDate(value);
  const time = source === 'timestamp' ? readTimestamp(value, false) : undefined;
  if (time === undefined) return undefined;
  if (isInfinite(time)) return time > 0n ? DATE.infinity : DATE.minusInfinity;
  return Number((time - TIMESTAMP.first) / DAY) + DATE.first;
}

/** Every cast to or from timestamptz depends on TimeZone, so none is modelled. */
export function timestampKey(
  column: KeyType,
  source: KeyTypeName,
  value: string | Buffer,
  use: KeyUse,
): bigint | undefined {
  if (source === 'date' && column.name === 'timestamp') return midnight(readDate(value));
  const time = source === column.name ? readTimestamp(value, source === 'timestamptz') : undefined;
  if (time === undefined || use === 'compare' || column.typmod < 0 || isInfinite(time)) return time;
  const unit = 10n ** BigInt(6 - column.typmod);
  return ((time < 0n ? time - unit / 2n : time + unit / 2n) / unit) * unit;
}

function midnight(days: number | undefined): bigint | undefined {
  if (days === DATE.infinity) return TIMESTAMP.infinity;
  if (days === DATE.minusInfinity) return TIMESTAMP.minusInfinity;
  return days === undefined ? undefined : inRange(BigInt(days) * DAY);
}
