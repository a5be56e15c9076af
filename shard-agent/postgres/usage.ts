import type { Usage } from '../../common/agent-api.ts';
import type { AgentConfig } from '../../common/agent-config.ts';
import { openSession, using } from './session.ts';

const DATABASES = 'SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2';

// A crash zeroes the counters, and the planner's figure stands in for them until the table is next vacuumed or analyzed.
const ROWS = `
  SELECT coalesce(sum(CASE WHEN vacuum_count + autovacuum_count + analyze_count + autoanalyze_count > 0
                           THEN n_live_tup ELSE greatest(n_live_tup, reltuples::bigint) END), 0)::float8 AS rows
  FROM pg_stat_user_tables JOIN pg_class ON oid = relid
  WHERE relkind = 'r' AND relpersistence <> 't' AND schemaname <> 'tranche'`;

export async function measureUsage(config: AgentConfig): Promise<Usage> {
  const databases = await using(openSession(config, 'postgres'), (session) =>
    session.query<{ datname: string }>(DATABASES),
  );
  let rows = 0;
  for (const { datname } of databases.rows) {
    const result = await using(openSession(config, datname), (session) => session.query<Usage>(ROWS));
    rows += result.rows[0]?.rows ?? 0;
  }
  return { rows };
}
