import type pg from 'pg';
import { COMMIT_SCHEMA } from '../commit/schema.ts';
import { AGREEMENT_SQL } from './agreement.ts';
import { CONVERSION_SQL } from './conversion.ts';
import { EVALUATION_SQL } from './evaluation.ts';
import { FACTS_SQL } from './facts.ts';
import { SCHEMA_CHANGES_SQL } from './schema-changes.ts';
import { SIZES_SQL } from './sizes.ts';
import { CATALOG_FORMAT, TABLES_SQL } from './tables.ts';

export interface ShardPlace {
  readonly shardId: number;
  readonly shardCount: number;
}

/** Makes the `tranche` schema in the database that a superuser's client is connected to. */
export async function installCatalog(client: pg.Client, { shardId, shardCount }: ShardPlace): Promise<void> {
  await client.query(
    [
      TABLES_SQL,
      COMMIT_SCHEMA,
      FACTS_SQL,
      EVALUATION_SQL,
      SIZES_SQL,
      AGREEMENT_SQL,
      CONVERSION_SQL,
      SCHEMA_CHANGES_SQL,
    ].join('\n'),
  );
  await client.query('INSERT INTO tranche.catalog (format, shard_id) VALUES ($1, $2)', [CATALOG_FORMAT, shardId]);
  await client.query('INSERT INTO tranche.shard_list SELECT generate_series(0, $1::integer - 1)', [shardCount]);
}
