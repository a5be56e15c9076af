/** The built-in types that a shard key's columns may have, with their OIDs. */
export const KEY_TYPE_OIDS = {
  int2: 21,
  int4: 23,
  int8: 20,
  numeric: 1700,
  text: 25,
  varchar: 1043,
  bpchar: 1042,
  uuid: 2950,
  bytea: 17,
  bool: 16,
  date: 1082,
  timestamp: 1114,
  timestamptz: 1184,
} as const;

export type KeyTypeName = keyof typeof KEY_TYPE_OIDS;

export const KEY_TYPE_NAMES = Object.keys(KEY_TYPE_OIDS) as readonly KeyTypeName[];

/** A key column's type. `typmod` is its `atttypmod`: -1 when it has none. */
export type KeyType = { name: KeyTypeName; typmod: number };

export type KeyInput = {
  /** The value's own type; 0 for an untyped literal, parameter or COPY field, which takes the column's. */
  typeOid: number;
  /** A string is in text format, a Buffer in binary format. The client's encoding is UTF-8. */
  value: string | Buffer;
};

/** Whether a value is assigned to a key column, or compared with it by `=`. */
export type KeyUse = 'store' | 'compare';

/** The typmods of character and numeric types are offset by the size of a varlena header. */
export const TYPMOD_OFFSET = 4;
