import { SAFE_PATH } from './tables.ts';

/**
 * Watches DDL by what it did and not by how it was written. The router brackets each statement with `begin_change`
 * and `end_change` on every shard; DDL anywhere else, such as in a function, would reach one shard only.
 */
export const SCHEMA_CHANGES_SQL = `
CREATE FUNCTION tranche.begin_change() RETURNS void LANGUAGE sql ${SAFE_PATH} AS $$
  SELECT set_config('tranche.coordinated', 'on', true);
  SELECT tranche.note(jsonb_build_object('temporaryNames', ARRAY(
    SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
    UNION SELECT typname FROM pg_type WHERE typnamespace = pg_my_temp_schema())))
  WHERE pg_my_temp_schema() <> 0;
$$;

CREATE FUNCTION tranche.end_change() RETURNS jsonb LANGUAGE sql ${SAFE_PATH} AS $$
  SELECT set_config('tranche.coordinated', '', true);
  SELECT tranche.take_notes();
$$;

CREATE FUNCTION tranche.require_coordination(what text) RETURNS void LANGUAGE plpgsql ${SAFE_PATH} AS $$
BEGIN
  IF current_setting('tranche.coordinated', true) IS DISTINCT FROM 'on' THEN
    RAISE feature_not_supported USING MESSAGE = format('%s is not supported inside a function or DO block', what),
      HINT = 'Send it as a statement of its own, so that it reaches every shard.';
  END IF;
END
$$;

CREATE FUNCTION tranche.note_change(tag text, temporary boolean, permanent boolean) RETURNS void
LANGUAGE plpgsql ${SAFE_PATH} AS $$
BEGIN
  -- These change no definition.
  IF tag IN ('REINDEX', 'REFRESH MATERIALIZED VIEW') THEN RETURN; END IF;
  -- The agent installs and upgrades this schema on each shard by itself.
  IF (SELECT rolsuper FROM pg_roles WHERE rolname = session_user) THEN RETURN; END IF;
  IF permanent THEN PERFORM tranche.require_coordination(tag); END IF;
  IF current_setting('tranche.coordinated', true) = 'on' THEN
    PERFORM tranche.note(jsonb_build_object('temporary', temporary, 'permanent', permanent));
  END IF;
END
$$;

CREATE FUNCTION tranche.after_ddl() RETURNS event_trigger LANGUAGE plpgsql ${SAFE_PATH} AS $$
BEGIN
  PERFORM tranche.note_change(tg_tag, bool_or(temporary), bool_or(NOT temporary)) FROM (
    SELECT coalesce(schema_name = 'pg_temp', object_identity ~ ' on pg_temp(_[0-9]+)?[.]', false)
    FROM pg_event_trigger_ddl_commands()) commands (temporary);
  IF tg_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA') THEN
    PERFORM tranche.note(jsonb_build_object('created', objid::bigint)) FROM pg_event_trigger_ddl_commands()
    WHERE command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO') AND schema_name <> 'pg_temp' AND NOT in_extension;
  END IF;
END
$$;
CREATE EVENT TRIGGER tranche_after_ddl ON ddl_command_end EXECUTE FUNCTION tranche.after_ddl();

CREATE FUNCTION tranche.after_drop() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} AS $$
BEGIN
  PERFORM tranche.note_change(tg_tag, bool_or(is_temporary), bool_or(NOT is_temporary))
  FROM pg_event_trigger_dropped_objects() WHERE original;
  DELETE FROM tranche.distributions WHERE relation IN (
    SELECT objid FROM pg_event_trigger_dropped_objects() WHERE classid = 'pg_class'::regclass AND objsubid = 0);
END
$$;
CREATE EVENT TRIGGER tranche_after_drop ON sql_drop EXECUTE FUNCTION tranche.after_drop();

-- The row's lock orders schema changes at commit, and tells the agent when one has ended.
CREATE FUNCTION tranche.advance_version(home_version bigint) RETURNS bigint LANGUAGE sql SECURITY DEFINER ${SAFE_PATH} AS $$
  UPDATE tranche.catalog SET version = greatest(version + 1, home_version) RETURNING version
$$;

-- Waits for a schema change that is committing, or that is prepared and not yet finished.
CREATE FUNCTION tranche.settled_catalog() RETURNS SETOF tranche.catalog LANGUAGE plpgsql ${SAFE_PATH} SET lock_timeout = '20s' AS $$
BEGIN
  LOCK tranche.catalog IN SHARE MODE;
  RETURN QUERY SELECT * FROM tranche.catalog;
END
$$;

-- Each way in which the schema may promise more than separate shards can enforce.
CREATE VIEW tranche.violations (message, hint, tolerated_until_commit) AS
  SELECT format('unique index %s on sharded table %s must include the shard key (%s)', i.indexrelid::regclass, d.relation,
      array_to_string(tranche.column_names(d.relation, d.key_columns), ', ')),
    'Add the shard key to it, or use a reference or standard table.', false
  FROM tranche.distributions d JOIN pg_index i ON i.indrelid = d.relation
  WHERE d.kind = 'sharded' AND i.indisunique AND NOT d.key_columns <@ ARRAY(
    SELECT i.indkey[n] FROM generate_series(0, i.indnkeyatts - 1) n
    WHERE i.indclass[n] < 16384 AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = i.indcollation[n] AND NOT collisdeterministic))
  UNION ALL
  SELECT format('exclusion constraint %I on sharded table %s must compare the shard key with =', k.conname, d.relation),
    'Add the shard key to it, or use a reference or standard table.', false
  FROM tranche.distributions d JOIN pg_constraint k ON k.conrelid = d.relation
  WHERE d.kind = 'sharded' AND k.conexclop IS NOT NULL AND NOT d.key_columns <@ ARRAY(
    SELECT number FROM unnest(k.conkey, k.conexclop) e (number, operator) JOIN pg_operator o ON o.oid = operator
    WHERE o.oprname = '=' AND o.oid < 16384)
  UNION ALL
  SELECT format('foreign key %I from %s table %s to %s table %s cannot be enforced across shards', k.conname,
      coalesce(child.kind, 'standard'), k.conrelid::regclass, coalesce(parent.kind, 'standard'), k.confrelid::regclass),
    'A foreign key may point to a reference table, or join collocated tables on their shard keys. '
      || 'Convert tables that refer to each other in one transaction, the referenced table first.',
    child.kind IS NULL
  FROM pg_constraint k
  LEFT JOIN tranche.distributions child ON child.relation = k.conrelid
  LEFT JOIN tranche.distributions parent ON parent.relation = k.confrelid
  WHERE k.contype = 'f' AND coalesce(child.kind, parent.kind) IS NOT NULL AND parent.kind IS DISTINCT FROM 'reference'
    AND NOT coalesce(child.collocation = parent.collocation AND NOT EXISTS (
      SELECT * FROM unnest(child.key_columns, parent.key_columns) EXCEPT SELECT * FROM unnest(k.conkey, k.confkey)), false)
  UNION ALL
  SELECT format('foreign key %I of %s table %s cannot use SET DEFAULT', k.conname, d.kind, d.relation),
    'Use SET NULL, CASCADE or no action.', false
  FROM tranche.distributions d JOIN pg_constraint k ON k.conrelid = d.relation WHERE 'd' IN (k.confdeltype, k.confupdtype)
  UNION ALL
  SELECT format('the shard key of %s cannot be dropped, made nullable or left unguarded', d.relation),
    'Copy the rows to a table with another shard key.', false
  FROM tranche.distributions d
  WHERE d.kind = 'sharded' AND (
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = d.relation AND attnum = ANY (d.key_columns) AND (attisdropped OR NOT attnotnull))
    OR 2 <> (SELECT count(*) FROM pg_trigger WHERE tgrelid = d.relation AND tgisinternal AND tgenabled = 'O' AND tgconstraint = 0))
  UNION ALL
  SELECT format('statement trigger %I is not supported on %s table %s', t.tgname, d.kind, d.relation),
    'It would fire once on each shard. Use a row trigger.', false
  FROM tranche.distributions d JOIN pg_trigger t ON t.tgrelid = d.relation
  WHERE NOT t.tgisinternal AND (t.tgtype & 1 = 0 OR coalesce(t.tgoldtable, t.tgnewtable) IS NOT NULL)
  UNION ALL
  SELECT format('rule %I is not supported on %s table %s', r.rulename, d.kind, d.relation), 'Use a row trigger.', false
  FROM tranche.distributions d JOIN pg_rewrite r ON r.ev_class = d.relation
  UNION ALL
  SELECT format('%s table %s cannot take part in partitioning or inheritance', d.kind, d.relation),
    'Use a standard table, or one that is not partitioned.', false
  FROM tranche.distributions d JOIN pg_class c ON c.oid = d.relation
  WHERE c.relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
    OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
  UNION ALL
  SELECT format('role %s cannot be granted', roleid::regrole), 'It would reach past the router, to one shard''s server.', false
  FROM pg_auth_members
  WHERE roleid IN (to_regrole('pg_execute_server_program'), to_regrole('pg_read_server_files'),
    to_regrole('pg_write_server_files'), to_regrole('pg_write_all_data'));

CREATE FUNCTION tranche.check_schema(committing boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} SET jit = off AS $$
DECLARE
  violation record;
BEGIN
  FOR violation IN SELECT * FROM tranche.violations WHERE committing OR NOT tolerated_until_commit LOOP
    RAISE feature_not_supported USING MESSAGE = violation.message, HINT = violation.hint;
  END LOOP;
END
$$;
`;
