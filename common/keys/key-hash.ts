import { type Numeric, storedDigits } from './decimal.ts';
import {
  KEY_TYPE_NAMES,
  KEY_TYPE_OIDS,
  type KeyInput,
  type KeyType,
  type KeyTypeName,
  type KeyUse,
} from './key-type.ts';
import { integerKey, numericKey } from './numbers.ts';
import { RunningHash } from './running-hash.ts';
import { characterKey, readBool, readBytea, readUuid } from './strings.ts';
import { dateKey, timestampKey } from './times.ts';

export type { KeyInput };

const UNKNOWN_OID = 705;
const TYPES_BY_OID = new Map<number, KeyTypeName>(KEY_TYPE_NAMES.map((name) => [KEY_TYPE_OIDS[name], name]));

const hash = new RunningHash();
const encoded = Buffer.alloc(1024);

/**
 * The value of `keyHashSql` for the row that storing the inputs would make or, when comparing, for every row whose
 * columns equal them. Undefined when only PostgreSQL can tell: an unusual spelling or cast, a form that depends on
 * session settings, or invalid input.
 */
export function hashKey(types: readonly KeyType[], inputs: readonly KeyInput[], use: KeyUse): bigint | undefined {
  if (inputs.length !== types.length) {
    throw new RangeError(`a key of ${types.length} columns was given ${inputs.length} values`);
  }
  hash.reset();
  for (let i = 0; i < types.length; i++) {
    if (!addColumn(types[i] as KeyType, inputs[i] as KeyInput, use)) return undefined;
  }
  return hash.value();
}

function addColumn(column: KeyType, { typeOid, value }: KeyInput, use: KeyUse): boolean {
  const source = typeOid === 0 || typeOid === UNKNOWN_OID ? column.name : TYPES_BY_OID.get(typeOid);
  if (source === undefined) return false;
  switch (column.name) {
    case 'int2':
    case 'int4':
    case 'int8':
      return addInteger(integerKey(column.name, source, value, use));
    case 'text':
    case 'varchar':
    case 'bpchar':
      return addText(characterKey(column, source, value, use));
    case 'uuid':
      return source === 'uuid' && addBytes(readUuid(value));
    case 'bytea':
      return source === 'bytea' && addBytes(readBytea(value));
    case 'bool':
      return source === 'bool' && addInteger(readBool(value));
    case 'numeric':
      return addNumeric(numericKey(column, source, value, use));
    case 'date':
      return addInteger(dateKey(source, value));
    case 'timestamp':
    case 'timestamptz':
      return addInteger(timestampKey(column, source, value, use));
  }
}

function addInteger(integer: number | bigint | undefined): boolean {
  if (integer !== undefined) hash.addInt64(integer);
  return integer !== undefined;
}

function addBytes(bytes: Uint8Array | undefined): boolean {
  if (bytes !== undefined) hash.addBytes(bytes, bytes.length);
  return bytes !== undefined;
}

function addText(text: string | undefined): boolean {
  if (text === undefined) return false;
  // A UTF-16 code unit takes at most three bytes.
  if (3 * text.length > encoded.length) return addBytes(Buffer.from(text));
  hash.addBytes(encoded, encoded.write(text));
  return true;
}

/** PostgreSQL's hash of a numeric ignores its sign and scale. */
function addNumeric(numeric: Numeric | undefined): boolean {
  if (numeric === undefined) return false;
  if (typeof numeric === 'string') hash.addSeedPlus(0);
  else if (numeric.digits === '') hash.addSeedPlus(-1);
  else {
    const { bytes, weight } = storedDigits(numeric);
    hash.addBytes(bytes, bytes.length, weight);
  }
  return true;
}
