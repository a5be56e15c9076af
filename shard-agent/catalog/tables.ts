import { KEY_TYPE_OIDS } from '../../common/keys/key-type.ts';

/** The version of the `tranche` schema's layout, stored in `tranche.catalog`. */
export const CATALOG_FORMAT = 1;

/** Every function in the schema runs with this, so that nothing a user creates can stand in for a built-in. */
export const SAFE_PATH = 'SET search_path = pg_catalog, pg_temp';

/** The same on every shard but for `catalog.shard_id`, since it changes only in transactions that span them all. */
export const TABLES_SQL = `
CREATE SCHEMA tranche;
GRANT USAGE ON SCHEMA tranche TO PUBLIC;

CREATE TABLE tranche.catalog (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  format integer NOT NULL,
  shard_id integer NOT NULL,
  version bigint NOT NULL DEFAULT 1
);
CREATE TABLE tranche.shard_list (shard_id integer PRIMARY KEY);
CREATE SEQUENCE tranche.collocation_ids AS integer;
CREATE TABLE tranche.collocation_list (
  collocation integer PRIMARY KEY,
  key_families text[] NOT NULL,
  is_default boolean NOT NULL
);
CREATE TABLE tranche.slice_map (
  collocation integer REFERENCES tranche.collocation_list,
  low bigint,
  high bigint NOT NULL,
  shard_id integer NOT NULL REFERENCES tranche.shard_list,
  PRIMARY KEY (collocation, low)
);
CREATE TABLE tranche.distributions (
  relation regclass PRIMARY KEY,
  kind text NOT NULL CHECK (kind IN ('sharded', 'reference')),
  key_columns smallint[] NOT NULL,
  collocation integer REFERENCES tranche.collocation_list
);

CREATE FUNCTION tranche.column_names(relation regclass, numbers smallint[]) RETURNS text[]
LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT array_agg(attname::text ORDER BY array_position(numbers, attnum))
  FROM pg_attribute WHERE attrelid = relation AND attnum = ANY (numbers)
$$;

CREATE VIEW tranche.tables AS
  SELECT c.oid::regclass AS table_name, coalesce(d.kind, 'standard') AS kind,
    tranche.column_names(c.oid, d.key_columns) AS shard_key, d.collocation
  FROM pg_class c LEFT JOIN tranche.distributions d ON d.relation = c.oid
  WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
    AND c.relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace, 'tranche'::regnamespace);
CREATE VIEW tranche.slices AS
  SELECT collocation, low, high, shard_id FROM tranche.slice_map
  WHERE collocation IN (SELECT collocation FROM tranche.distributions);

GRANT SELECT ON tranche.catalog, tranche.shard_list, tranche.collocation_list, tranche.slice_map,
  tranche.distributions, tranche.tables, tranche.slices TO PUBLIC;

-- The role that a SECURITY DEFINER function acts for.
CREATE FUNCTION tranche.caller() RETURNS name LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user)
$$;

-- Types in one family compare with each other and hash alike. NULL for a column that cannot be a shard key.
CREATE FUNCTION tranche.key_family(a pg_attribute) RETURNS text LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT CASE WHEN typname IN ('int2', 'int4', 'int8') THEN 'integer' WHEN typname = 'varchar' THEN 'text' ELSE typname END
  FROM pg_type
  WHERE oid = a.atttypid AND oid = ANY ('{${Object.values(KEY_TYPE_OIDS).join()}}'::oid[])
    AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = a.attcollation AND (NOT collisdeterministic OR oid >= 16384))
$$;
`;
