import type { Access } from '../transactions/footprint.ts';

/**
 * In a footprint, all tables that are not sharded count as one, with each table's id as the key. So one access
 * covers whatever a function might touch, since functions may not touch sharded tables.
 */
export const UNSHARDED = 0;

/** Goes by name alone, so that it is the same on every shard. A collision costs only a needless wait. */
export function tableId(name: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return hash === UNSHARDED ? 1 : hash;
}

/** The id of the one table that an access names, if it names one. */
export function namedTable({ table, key }: Access): number | null {
  return table === UNSHARDED ? key : table;
}
