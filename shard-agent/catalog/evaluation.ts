import { STARTED_SIGNAL } from '../../common/link/steps.ts';
import { TIME_FUNCTIONS } from '../../common/stand-ins.ts';
import { SAFE_PATH } from './tables.ts';

/** The first keys of Tranche's advisory locks. */
const TURN_LOCKS = 0x54524e01;
const COPY_LOCKS = 0x54524e02;

const ADDITIONS = {
  bigint: 'int8pl',
  numeric: 'numeric_add',
  real: 'float4pl',
  'double precision': 'float8pl',
  interval: 'interval_pl',
  money: 'cash_pl',
};

const DIVISIONS = { bigint: 'numeric', numeric: 'numeric', 'double precision': 'float8' };

/** The functions that the router's rewritten statements call. Those without a SET clause are meant to be inlined. */
export const EVALUATION_SQL = `
-- Each stands in for its namesake with the transaction's one time, and gives its column the same name.
${TIME_FUNCTIONS.map(
  (name) => `CREATE FUNCTION tranche."${name}"(anyelement) RETURNS anyelement LANGUAGE sql IMMUTABLE AS 'SELECT $1';`,
).join('\n')}

-- Adds up the shards' sums. Unlike sum, it keeps their type.
${Object.entries(ADDITIONS)
  .map(([type, add]) => `CREATE AGGREGATE tranche.total(${type}) (SFUNC = pg_catalog.${add}, STYPE = ${type});`)
  .join('\n')}

-- For a column that has one value in each group. Unlike GROUP BY, it needs no equality operator.
CREATE FUNCTION tranche.keep_first(anyelement, anyelement) RETURNS anyelement LANGUAGE sql IMMUTABLE STRICT AS 'SELECT $1';
CREATE AGGREGATE tranche.any_value(anyelement) (SFUNC = tranche.keep_first, STYPE = anyelement);

-- What avg gives, from a sum and a count.
${Object.entries(DIVISIONS)
  .map(
    ([type, result]) => `CREATE FUNCTION tranche.average(${type}, bigint) RETURNS ${result}
      LANGUAGE sql IMMUTABLE STRICT RETURN $1::${result} / $2::${result};`,
  )
  .join('\n')}
CREATE FUNCTION tranche.average(interval, bigint) RETURNS interval LANGUAGE sql IMMUTABLE STRICT RETURN $1 / $2::float8;

-- An identity column needs no right to its sequence, only the right to insert.
CREATE FUNCTION tranche.next_identity(relation regclass, column_number integer) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} AS $$
BEGIN
  IF NOT has_any_column_privilege(tranche.caller(), relation, 'INSERT') THEN
    RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', (SELECT relname FROM pg_class WHERE oid = relation));
  END IF;
  RETURN nextval((SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = relation AND refobjsubid = column_number
      AND classid = 'pg_class'::regclass AND deptype = 'i'));
END
$$;

-- Tells the agent that a write on several shards has its snapshot. An INFO is sent whatever the client's settings.
CREATE FUNCTION tranche.started() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RAISE INFO USING ERRCODE = '${STARTED_SIGNAL}';
  RETURN true;
END
$$;

-- Two writes that scan the same shards at once would lock their rows in opposite orders. They take turns, but not for
-- long, since the first may be waiting for a row that the second does not need.
CREATE FUNCTION tranche.take_turn(table_id integer) RETURNS void LANGUAGE plpgsql ${SAFE_PATH} SET lock_timeout = '2s' AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(${TURN_LOCKS}, table_id);
EXCEPTION WHEN lock_not_available THEN
END
$$;

-- Writes to a reference table run one at a time, so that every copy starts each of them from the same rows.
CREATE FUNCTION tranche.lock_copies(table_ids integer[], written integer[]) RETURNS void LANGUAGE sql ${SAFE_PATH} AS $$
  SELECT count(CASE WHEN id = ANY (written) THEN pg_advisory_xact_lock(${COPY_LOCKS}, id)
    ELSE pg_advisory_xact_lock_shared(${COPY_LOCKS}, id) END)
  FROM (SELECT DISTINCT id FROM unnest(table_ids || written) id ORDER BY id) ordered
$$;

-- Notes live in a setting of the transaction, so that they roll back with the statement that made them.
CREATE FUNCTION tranche.note(entry jsonb) RETURNS void LANGUAGE sql ${SAFE_PATH} AS $$
  SELECT set_config('tranche.notes', (coalesce(nullif(current_setting('tranche.notes', true), ''), '[]')::jsonb || entry)::text, true)
$$;

CREATE FUNCTION tranche.take_notes() RETURNS jsonb LANGUAGE plpgsql ${SAFE_PATH} AS $$
DECLARE
  notes jsonb := coalesce(nullif(current_setting('tranche.notes', true), ''), '[]');
BEGIN
  PERFORM set_config('tranche.notes', '', true);
  RETURN notes;
END
$$;

-- Stands in for set_config, so that the router learns which settings a statement changed.
CREATE FUNCTION tranche.set_config(name text, value text, is_local boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text := pg_catalog.set_config(name, value, is_local);
BEGIN
  PERFORM tranche.note(pg_catalog.jsonb_build_object(
    'name', name, 'value', result, 'local', is_local IS TRUE, 'reset', value IS NULL));
  RETURN result;
END
$$;
`;
