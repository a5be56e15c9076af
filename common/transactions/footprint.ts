/** Rows that a statement may touch. A write counts as a read too. */
export interface Access {
  /** A table group, or null for every table. */
  readonly table: number | null;
  /** A hash of the shard key, or null for every row. */
  readonly key: number | null;
  readonly write: boolean;
}

/** All that a statement may touch on a shard, triggers and cascades included. Too wide is slower, never wrong. */
export interface Footprint {
  readonly accesses: readonly Access[];
  /** It looks at no more than one row, found by a unique key, so it cannot see two commits in the wrong order. */
  readonly oneRow: boolean;
}

export const READS_EVERYTHING: Footprint = { accesses: [{ table: null, key: null, write: false }], oneRow: false };
export const WRITES_EVERYTHING: Footprint = { accesses: [{ table: null, key: null, write: true }], oneRow: false };

const MAX_ACCESSES = 256;

export function isWrite(access: Access): boolean {
  return access.write;
}

/** Appends to `accesses`, and keeps the list short by widening it: first to whole tables, then to everything. */
export function accumulate(accesses: Access[], added: Access): void {
  if (accesses.push(added) <= MAX_ACCESSES) return;
  const write = accesses.some(isWrite);
  const tables = new Set(accesses.map((access) => access.table));
  accesses.length = 0;
  for (const table of tables.size > MAX_ACCESSES / 2 ? [null] : tables) accesses.push({ table, key: null, write });
}
