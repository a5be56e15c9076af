import { KEY_TYPE_NAMES } from '../../common/keys/key-type.ts';
import { SAFE_PATH } from './tables.ts';

/**
 * Turns a standard table into a sharded or reference one. The router asks the home shard what is wanted
 * (`plan_conversion`), then on every shard calls `begin_conversion`, moves the rows, and calls `end_conversion`.
 * Whatever may run the table's own code runs as the client, never in a SECURITY DEFINER function.
 */
export const CONVERSION_SQL = `
CREATE FUNCTION pg_catalog.create_distributed_table(
  table_name regclass, distribution_column text, distribution_type text DEFAULT 'hash', colocate_with text DEFAULT 'default'
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM tranche.require_coordination('create_distributed_table');
  IF pg_catalog.num_nulls(table_name, distribution_column, colocate_with) > 0 OR distribution_type IS DISTINCT FROM 'hash' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'create_distributed_table takes a table and a column, and distributes by hash only';
  END IF;
  PERFORM tranche.note(pg_catalog.jsonb_build_object(
    'convert', table_name::pg_catalog.int8, 'kind', 'sharded', 'key', ARRAY[distribution_column],
    'useDefault', colocate_with = 'default',
    'beside', CASE WHEN colocate_with NOT IN ('default', 'none') THEN colocate_with END));
END
$$;

CREATE FUNCTION pg_catalog.create_reference_table(table_name regclass) RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
  PERFORM tranche.require_coordination('create_reference_table');
  PERFORM tranche.note(pg_catalog.jsonb_build_object('convert', table_name::pg_catalog.int8, 'kind', 'reference'));
END
$$;

CREATE FUNCTION tranche.require_owner(target regclass) RETURNS void LANGUAGE plpgsql STABLE ${SAFE_PATH} AS $$
BEGIN
  IF NOT (SELECT pg_has_role(tranche.caller(), relowner, 'USAGE') FROM pg_class WHERE oid = target) THEN
    RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', target);
  END IF;
END
$$;

CREATE FUNCTION tranche.key_column_numbers(target regclass, key text[]) RETURNS smallint[]
LANGUAGE plpgsql STABLE ${SAFE_PATH} AS $$
DECLARE
  numbers smallint[] := '{}';
  wanted text;
  a pg_attribute;
BEGIN
  FOREACH wanted IN ARRAY coalesce(key, '{}') LOOP
    -- A name is taken as it stands or, failing that, as SQL would fold it.
    SELECT * INTO a FROM pg_attribute
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attname IN (wanted, lower(wanted)) ORDER BY attname <> wanted;
    IF NOT FOUND THEN
      RAISE undefined_column USING MESSAGE = format('shard key column "%s" of relation %s does not exist', wanted, target);
    ELSIF a.attnum = ANY (numbers) THEN
      RAISE duplicate_column USING MESSAGE = format('column "%s" appears twice in the shard key', wanted);
    ELSIF a.attgenerated <> '' THEN
      RAISE feature_not_supported USING MESSAGE = format('generated column "%s" cannot be in a shard key', wanted);
    ELSIF tranche.key_family(a) IS NULL THEN
      RAISE feature_not_supported USING
        MESSAGE = format('column "%s" of type %s cannot be in a shard key', wanted, format_type(a.atttypid, a.atttypmod)),
        HINT = 'Use one of ${KEY_TYPE_NAMES.join(', ')}, with a built-in deterministic collation.';
    END IF;
    numbers := numbers || a.attnum;
  END LOOP;
  RETURN numbers;
END
$$;

CREATE FUNCTION tranche.key_families(target regclass, numbers smallint[]) RETURNS text[] LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT array_agg(tranche.key_family(a) ORDER BY array_position(numbers, attnum))
  FROM pg_attribute a WHERE attrelid = target AND attnum = ANY (numbers)
$$;

CREATE FUNCTION tranche.choose_collocation(target regclass, families text[], beside regclass, use_default boolean)
RETURNS integer LANGUAGE plpgsql ${SAFE_PATH} AS $$
DECLARE
  chosen tranche.collocation_list;
BEGIN
  IF beside IS NULL THEN
    SELECT * INTO chosen FROM tranche.collocation_list WHERE use_default AND is_default AND key_families = families ORDER BY 1;
    RETURN coalesce(chosen.collocation, nextval('tranche.collocation_ids'));
  END IF;
  SELECT c.* INTO chosen FROM tranche.distributions d JOIN tranche.collocation_list c USING (collocation) WHERE d.relation = beside;
  IF NOT FOUND THEN
    RAISE invalid_parameter_value USING MESSAGE = format('cannot collocate %s with %s, which is not sharded', target, beside);
  ELSIF chosen.key_families <> families THEN
    RAISE datatype_mismatch USING MESSAGE = format('cannot collocate %s with %s: their shard keys have the types (%s) and (%s)',
      target, beside, array_to_string(families, ', '), array_to_string(chosen.key_families, ', '));
  END IF;
  RETURN chosen.collocation;
END
$$;

CREATE FUNCTION tranche.plan_conversion(target regclass, kind text, key text[], beside regclass, use_default boolean)
RETURNS json LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} AS $$
DECLARE
  numbers smallint[] := '{}';
  collocation integer;
BEGIN
  PERFORM tranche.require_owner(target);
  IF NOT (SELECT relkind = 'r' AND relpersistence <> 't' AND NOT relispartition FROM pg_class WHERE oid = target) THEN
    RAISE feature_not_supported USING MESSAGE = format('%s cannot be a %s table', target, kind),
      HINT = 'Only permanent tables without partitions can be sharded or reference tables.';
  END IF;
  EXECUTE format('LOCK TABLE ONLY %s', target);
  IF EXISTS (SELECT FROM tranche.distributions WHERE relation = target) THEN
    RAISE invalid_table_definition USING MESSAGE = format('table %s is already sharded or a reference table', target);
  END IF;
  IF kind = 'sharded' THEN
    numbers := coalesce(nullif(tranche.key_column_numbers(target, key), '{}'),
      (SELECT tranche.key_column_numbers(target, tranche.column_names(target, conkey))
       FROM pg_constraint WHERE conrelid = target AND contype = 'p'));
    IF numbers IS NULL THEN
      RAISE invalid_table_definition USING MESSAGE = format('sharded table %s needs a shard key', target),
        HINT = 'Set tranche.create_table_shard_key, or give the table a primary key.';
    END IF;
    collocation := tranche.choose_collocation(target, tranche.key_families(target, numbers), beside, use_default);
  END IF;
  RETURN json_build_object('table', target::text, 'name', (SELECT relname FROM pg_class WHERE oid = target),
    'forcesRowSecurity', (SELECT relrowsecurity AND relforcerowsecurity FROM pg_class WHERE oid = target),
    'key', coalesce(tranche.column_names(target, numbers), '{}'), 'collocation', collocation,
    'columns', ARRAY(SELECT attname FROM pg_attribute
      WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum));
END
$$;

-- Records the table, and keeps its triggers and foreign keys from acting on rows that only change shards.
CREATE FUNCTION tranche.begin_conversion(target regclass, kind text, key text[], id integer, use_default boolean)
RETURNS json LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} AS $$
DECLARE
  numbers smallint[] := tranche.key_column_numbers(target, key);
  triggers json := (SELECT json_object_agg(tgname, tgenabled) FROM pg_trigger WHERE tgrelid = target AND tgenabled <> 'D');
BEGIN
  PERFORM tranche.require_owner(target);
  EXECUTE format('LOCK TABLE ONLY %s', target);
  IF kind = 'sharded' AND NOT EXISTS (SELECT FROM tranche.collocation_list WHERE collocation = id) THEN
    INSERT INTO tranche.collocation_list VALUES (id, tranche.key_families(target, numbers), use_default);
    INSERT INTO tranche.slice_map
    SELECT id, div(2::numeric ^ 64 * (n - 1), total) - 2::numeric ^ 63, div(2::numeric ^ 64 * n, total) - 2::numeric ^ 63 - 1, shard_id
    FROM (SELECT shard_id, row_number() OVER (ORDER BY shard_id) AS n, count(*) OVER () AS total FROM tranche.shard_list) shards;
  END IF;
  INSERT INTO tranche.distributions VALUES (target, kind, numbers, id);
  EXECUTE format('ALTER TABLE %s DISABLE TRIGGER ALL', target);
  RETURN json_build_object('triggers', triggers, 'slices', ARRAY(
    SELECT json_build_object('low', low::text, 'high', high::text, 'shard', shard_id)
    FROM tranche.slice_map WHERE collocation = id ORDER BY low));
END
$$;

CREATE FUNCTION tranche.end_conversion(target regclass, triggers json) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} AS $$
DECLARE
  saved record;
BEGIN
  PERFORM tranche.require_owner(target);
  FOR saved IN SELECT * FROM json_each_text(triggers) LOOP
    EXECUTE format('ALTER TABLE %s ENABLE %s TRIGGER %I', target,
      CASE saved.value WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, saved.key);
  END LOOP;
  -- Internal triggers stay out of psql's descriptions and of dumps, and only a superuser can disable them.
  UPDATE pg_trigger SET tgisinternal = true WHERE tgrelid = target AND tgfoid IN ('tranche.refuse_row'::regproc, 'tranche.digest_changes'::regproc);
END
$$;

CREATE FUNCTION tranche.refuse_row() RETURNS trigger LANGUAGE plpgsql ${SAFE_PATH} AS $$
BEGIN
  IF tg_op = 'UPDATE' THEN
    RAISE feature_not_supported USING MESSAGE = format('changing the shard key of a row in "%s" is not supported', tg_table_name),
      HINT = 'Delete the row and insert it with the new key, in one transaction.';
  END IF;
  RAISE feature_not_supported USING MESSAGE = format('a new row for "%s" belongs to another shard', tg_table_name),
    HINT = 'Give the shard key its final value in the statement itself, not in a trigger or function.';
END
$$;
`;
