import fc from 'fast-check';
import type { KeyTypeName } from '../key-type.ts';

const pick = fc.constantFrom;
const concat = (...parts) => fc.tuple(...parts).map((list) => list.join(''));
const padded = (min, max, width = 2) => fc.integer({ min, max }).map((n) => String(n).padStart(width, '0'));
const digits = (maxLength) => fc.string({ unit: pick(...'0001459999'), minLength: 1, maxLength });
const integer = (bits) => {
  const [min, max] = [-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n];
  return fc.oneof(fc.bigInt({ min, max }), fc.bigInt({ min: -120n, max: 120n }), pick(min, max)).map(String);
};
const characters = fc.oneof(
  concat(fc.string({ unit: pick(...'a é😀\t\ufeff'), maxLength: 5 }), pick('', ' ', '    ')),
  fc.string({ maxLength: 40, size: 'max' }),
  fc.string({ unit: pick(...'€x'), minLength: 330, maxLength: 350 }),
);
const year = fc.oneof(padded(1, 4700, 4), padded(1995, 2030), padded(10000, 294275));
const day = concat(year, pick('-'), padded(1, 12), pick('-'), padded(1, 28));
const fraction = fc.oneof(pick('', '.5', '.0000005', '.0000015', '.9999999'), concat(pick('.'), digits(9)));
const clock = concat(pick(' ', 'T'), padded(0, 23), pick(':'), padded(0, 59), pick(':'), padded(0, 59), fraction);
const zone = pick('Z', '+00', '-08', '+05:30', '-0330', '+00:53:28', ' +02:00', '-15:59');
const ancient = concat(padded(1, 4712, 4), pick('-03-01 00:00:00+00 BC', '-12-31 23:59:59.5-04:56:02 BC'));
const instant = fc.oneof(concat(day, clock, zone), ancient, pick('infinity', '-infinity', '2024-02-29 00:00+00'));
const localTime = fc.oneof(instant, day, concat(day, clock), concat(day, pick(' +02', ' -03:30')));
const bytes = fc.uint8Array({ maxLength: 30 }).map((array) => [...array]);

/** Valid text forms that drivers, pg_dump and people commonly write. */
export const usualSpellings: Record<KeyTypeName, fc.Arbitrary<string>> = {
  int2: integer(16n),
  int4: integer(32n),
  int8: integer(64n),
  numeric: fc.oneof(
    concat(pick('', '-', '+'), digits(5), pick('', '.', '.0', '.5')),
    concat(pick('', '-'), digits(21), pick('.'), digits(9), pick('', 'e3', 'E-7', 'e+40')),
    concat(pick('.', '0.00'), digits(6)),
    pick('NaN', 'Infinity', '-Infinity', '0', '-0.00'),
  ),
  text: characters,
  varchar: characters,
  bpchar: characters,
  uuid: fc.uuid().chain((id) => pick(id, id.toUpperCase(), id.replaceAll('-', ''), `{${id}}`)),
  bytea: fc.oneof(
    bytes.map((list) => `\\x${Buffer.from(list).toString('hex')}`),
    bytes.map((list) => `é\\\\${list.map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('')}`),
  ),
  bool: pick('t', 'f', 'true', 'FALSE', '1', '0', 'on', 'no'),
  date: fc.oneof(localTime, pick('5874897-12-31', '4714-11-24 BC')),
  timestamp: localTime,
  timestamptz: instant,
};

/** A usual spelling with a character or word inserted, replaced or removed: often invalid, or valid in some odd way. */
export function oddSpellings(name: KeyTypeName): fc.Arbitrary<string> {
  const edit = pick('', ...'0123469 \t\n+-.:_eExTZ{}\\İ\u00a0\u0130', ' BC');
  return fc.tuple(usualSpellings[name], fc.nat(), fc.nat(2), edit).map(([text, position, removed, inserted]) => {
    const list = [...text];
    list.splice(position % (list.length + 1), removed, inserted);
    return list.join('');
  });
}
