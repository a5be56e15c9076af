import { hashKey } from '../../common/keys/key-hash.ts';
import { KEY_TYPE_OIDS, type KeyInput, type KeyType } from '../../common/keys/key-type.ts';
import { ownerOf } from '../../common/slices.ts';
import type { Access, Footprint } from '../../common/transactions/footprint.ts';
import { type Binding, Format, formatAt } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import type { Literal } from '../scanner/scanner.ts';
import { type Constant, isIntegerType } from './analysis/values.ts';
import type { Pin, Reach, Spread } from './plan.ts';

/** The values that one execution gives to a plan's constants. */
export interface Arguments {
  readonly literals: readonly Literal[];
  readonly binding: Binding;
  /** As PostgreSQL resolved them. */
  readonly types: readonly number[];
}

/** Null is for a key that no row has. Undefined is for one that only PostgreSQL can work out. */
export type KeyHash = bigint | null | undefined;

const ELEMENT_TYPES: Readonly<Record<number, number>> = {
  1005: KEY_TYPE_OIDS.int2,
  1007: KEY_TYPE_OIDS.int4,
  1016: KEY_TYPE_OIDS.int8,
  1009: KEY_TYPE_OIDS.text,
  1015: KEY_TYPE_OIDS.varchar,
  2951: KEY_TYPE_OIDS.uuid,
};

function inputOf(constant: Constant, args: Arguments): KeyInput | null | undefined {
  const { typeOid } = constant;
  if (constant.from === 'text') return constant.value === null ? null : { typeOid, value: constant.value };
  if (constant.from === 'literal') {
    const { value } = args.literals[constant.index] as Literal;
    return { typeOid, value: constant.negated ? `-${value}` : value };
  }
  const value = args.binding.values[constant.index];
  const resolved = args.types[constant.index] ?? 0;
  const own = constant.spread ? ELEMENT_TYPES[resolved] : resolved;
  if (value === undefined || own === undefined) return undefined;
  if (typeOid !== 0 && typeOid !== own && !(isIntegerType(typeOid) && isIntegerType(own))) return undefined;
  if (value === null) return null;
  const isBinary = formatAt(args.binding.formats, constant.index) === Format.binary;
  return { typeOid: own, value: isBinary ? value : value.toString() };
}

function hashInputs({ types, use }: Pin, inputs: readonly (KeyInput | null | undefined)[]): KeyHash {
  for (let index = 0; index < inputs.length; index++) {
    const input = inputs[index];
    if (!input) return input;
    // The constant may have been compared with another column, for which trailing spaces did not count.
    if (input.typeOid === KEY_TYPE_OIDS.bpchar && (types[index] as KeyType).name !== 'bpchar') return undefined;
  }
  return hashKey(types, inputs as KeyInput[], use);
}

const PLAIN_ELEMENT = /^(?:"([^"\\]*)"|([\w.:@+-]+))$/;

/** Reads an array with one dimension and nothing escaped. */
function elementsOf(array: string | Buffer): (string | Buffer | null)[] | undefined {
  if (typeof array === 'string') {
    if (!array.startsWith('{') || !array.endsWith('}')) return undefined;
    const matches =
      array === '{}'
        ? []
        : array
            .slice(1, -1)
            .split(',')
            .map((part) => PLAIN_ELEMENT.exec(part));
    if (matches.includes(null)) return undefined;
    return matches.map((match) => (match?.[2]?.toUpperCase() === 'NULL' ? null : (match?.[1] ?? match?.[2] ?? null)));
  }
  const HEADER = 20;
  if (array.length < HEADER || array.readInt32BE(0) !== 1) return undefined;
  const elements: (Buffer | null)[] = [];
  try {
    for (const body = new Reader(array, HEADER); body.remaining > 0; ) elements.push(body.sized());
  } catch {
    return undefined;
  }
  return elements;
}

export function hashesOf(pin: Pin, args: Arguments): KeyHash[] {
  const first = pin.keys[0]?.[0];
  if (!first?.spread) {
    return pin.keys.map((key) =>
      hashInputs(
        pin,
        key.map((constant) => inputOf(constant, args)),
      ),
    );
  }
  const array = inputOf(first, args);
  if (!array) return [array];
  const elements = elementsOf(array.value);
  return elements?.map((value) => hashInputs(pin, [value === null ? null : { ...array, value }])) ?? [undefined];
}

export interface Route {
  /** Unset if no row has any of the keys, so that any shard can answer. */
  readonly shard: number | undefined;
  readonly footprint: Footprint | undefined;
}

/** Returns undefined unless all the pins are known to lead to one shard. */
export function routeOf(reach: Reach, args: Arguments): Route | undefined {
  let shard: number | undefined;
  const keys: (number | null)[] = [];
  for (const pin of reach.pins) {
    const hashes = hashesOf(pin, args);
    for (const hash of hashes) {
      if (hash === undefined) return undefined;
      if (hash === null) continue;
      const owner = ownerOf(pin.slices, hash);
      if (owner !== (shard ?? owner)) return undefined;
      shard = owner;
    }
    keys.push(hashes.length === 1 && typeof hashes[0] === 'bigint' ? Number(BigInt.asIntN(32, hashes[0])) : null);
  }
  return { shard, footprint: footprintOf(reach, keys) };
}

export function footprintOf(reach: Reach, keys: readonly (number | null)[] = []): Footprint | undefined {
  if (reach.accesses.length === 0) return undefined;
  const withKey = ({ table, key, write, pin }: Reach['accesses'][number]): Access => ({
    table,
    key: pin === undefined ? key : (keys[pin] ?? null),
    write,
  });
  return { accesses: reach.accesses.map(withKey), oneRow: reach.oneRow };
}

/** Never none, since even a query that finds no rows has columns, and may fail. */
export function shardsOf({ shards, pin }: Spread, args: Arguments): readonly number[] {
  const hashes = pin && hashesOf(pin, args);
  if (!pin || !hashes || hashes.includes(undefined)) return shards;
  const owners = new Set(hashes.map((hash) => (typeof hash === 'bigint' ? ownerOf(pin.slices, hash) : undefined)));
  const needed = shards.filter((shard) => owners.has(shard));
  return needed.length > 0 ? needed : shards.slice(0, 1);
}
