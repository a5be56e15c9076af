import { keyHashSql } from '../../common/keys/hash-sql.ts';
import { hashKey } from '../../common/keys/key-hash.ts';
import type { KeyInput } from '../../common/keys/key-type.ts';
import { ownerOf } from '../../common/slices.ts';
import { arrayText } from '../../common/sql-text.ts';
import type { Destination } from '../planner/plan.ts';
import { keyColumns } from '../planner/reach.ts';
import type { Connection } from '../transaction/connection.ts';

/** Undefined if only PostgreSQL can tell. */
export function placeRow({ relation, keyTypes }: Destination, key: readonly KeyInput[]): number | undefined {
  const hash = hashKey(keyTypes, key, 'store');
  return hash === undefined ? undefined : ownerOf(relation.slices, hash);
}

/** Has PostgreSQL read keys in text format, with the session's settings. */
export async function askPlacement(
  connection: Connection,
  shard: number,
  { relation }: Destination,
  keys: readonly (readonly KeyInput[])[],
): Promise<number[]> {
  const columns = keyColumns(relation);
  const hash = keyHashSql(columns.map(({ declaredType }, index) => `k.c${index}::${declaredType}`));
  const sources = columns.map((_, index) => `pg_catalog.unnest($${index + 1}::pg_catalog.text[])`);
  const sql = `SELECT ${hash} FROM ROWS FROM (${sources.join()}) k (${columns.map((_, index) => `c${index}`).join()})`;
  const arrays = columns.map((_, index) => arrayText(keys.map((key) => String(key[index]?.value))));
  const { rows } = await connection.ask(shard, sql, arrays);
  return rows.map(([value]) => ownerOf(relation.slices, BigInt(value ?? 0)));
}
