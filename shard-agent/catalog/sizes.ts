import { RELATION_SIZE_FUNCTIONS } from '../../common/stand-ins.ts';
import { SAFE_PATH } from './tables.ts';

/** A sharded table's size is that of all its parts. The router brings the other shards' `sizes` to the home shard. */
export const SIZES_SQL = `
CREATE FUNCTION tranche.sizes() RETURNS jsonb LANGUAGE sql ${SAFE_PATH} AS $$
  SELECT jsonb_build_object(
    'databases', (SELECT jsonb_object_agg(datname, pg_database_size(oid)) FROM pg_database WHERE has_database_privilege(oid, 'CONNECT')),
    'relations', jsonb_object_agg(part::text, jsonb_build_object(
      ${RELATION_SIZE_FUNCTIONS.map((name) => `'${name}', ${name}(part)`).join(', ')},
      ${['main', 'fsm', 'vm', 'init'].map((fork) => `'${fork}', pg_relation_size(part, '${fork}')`).join(', ')})))
  FROM tranche.distributions,
    LATERAL (SELECT relation UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = relation) parts (part)
  WHERE kind = 'sharded'
$$;

CREATE FUNCTION tranche.size_elsewhere(others jsonb, VARIADIC path text[]) RETURNS bigint LANGUAGE sql ${SAFE_PATH} AS $$
  SELECT coalesce(sum((shard #>> path)::bigint), 0) FROM jsonb_array_elements(others) shard
$$;

${RELATION_SIZE_FUNCTIONS.map(
  (name) => `CREATE FUNCTION tranche.${name}(jsonb, regclass) RETURNS bigint LANGUAGE sql ${SAFE_PATH}
    AS $$ SELECT ${name}($2) + tranche.size_elsewhere($1, 'relations', $2::text, '${name}') $$;`,
).join('\n')}
CREATE FUNCTION tranche.pg_relation_size(jsonb, regclass, text) RETURNS bigint LANGUAGE sql ${SAFE_PATH}
  AS $$ SELECT pg_relation_size($2, $3) + tranche.size_elsewhere($1, 'relations', $2::text, $3) $$;
CREATE FUNCTION tranche.pg_database_size(jsonb, name) RETURNS bigint LANGUAGE sql ${SAFE_PATH}
  AS $$ SELECT pg_database_size($2) + tranche.size_elsewhere($1, 'databases', $2::text) $$;
CREATE FUNCTION tranche.pg_database_size(jsonb, oid) RETURNS bigint LANGUAGE sql ${SAFE_PATH}
  AS $$ SELECT pg_database_size($2) + tranche.size_elsewhere($1, 'databases', datname::text) FROM pg_database WHERE oid = $2 $$;
`;
