import { SAFE_PATH } from './tables.ts';

/** What the planner asks about names. The router's `catalog/facts.ts` has the types of the answers. */
export const FACTS_SQL = `
-- The names of the functions, operators and relations that the objects of one catalog use.
CREATE FUNCTION tranche.names_used(class regclass, objects oid[], but oid) RETURNS text[]
LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT coalesce(array_agg(DISTINCT coalesce(p.proname, o.oprname, c.relname)::text), '{}')
  FROM pg_depend d
  LEFT JOIN pg_proc p ON d.refclassid = 'pg_proc'::regclass AND p.oid = d.refobjid
  LEFT JOIN pg_operator o ON d.refclassid = 'pg_operator'::regclass AND o.oid = d.refobjid
  LEFT JOIN pg_class c ON d.refclassid = 'pg_class'::regclass AND c.oid = d.refobjid AND c.oid <> but
  WHERE d.classid = class AND d.objid = ANY (objects) AND coalesce(p.oid, o.oid, c.oid) IS NOT NULL
$$;

-- A table, and those that a write to it reaches through partitions, inheritance and foreign key actions.
CREATE FUNCTION tranche.reached_by_writes(relation oid) RETURNS oid[] LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  WITH RECURSIVE reached (oid) AS (
    SELECT relation
    UNION
    SELECT next FROM reached, LATERAL (
      SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
      UNION ALL
      SELECT k.conrelid FROM pg_trigger t JOIN pg_constraint k ON k.oid = t.tgconstraint
      WHERE t.tgrelid = reached.oid AND k.confrelid = reached.oid
        AND (k.confdeltype IN ('c', 'n', 'd') OR k.confupdtype IN ('c', 'n', 'd'))) step (next))
  SELECT array_agg(oid) FROM reached
$$;

-- What the triggers, rules and checks of those tables use.
CREATE FUNCTION tranche.names_used_by_writes(relation oid) RETURNS text[] LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT coalesce(array_agg(DISTINCT name), '{}')
  FROM unnest(tranche.reached_by_writes(relation)) r, unnest(
    tranche.names_used('pg_trigger', ARRAY(SELECT oid FROM pg_trigger WHERE tgrelid = r AND NOT tgisinternal), r)
    || tranche.names_used('pg_rewrite', ARRAY(SELECT oid FROM pg_rewrite WHERE ev_class = r AND ev_type <> '1'), r)
    || tranche.names_used('pg_constraint', ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = r AND contype = 'c'), r)
  ) name
$$;

-- Only an interval keeps its typmod, which says how to read a literal such as '3'.
CREATE FUNCTION tranche.base_type(a pg_attribute) RETURNS text LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  WITH RECURSIVE chain AS (
    SELECT oid, typbasetype, typtypmod, a.atttypmod AS typmod FROM pg_type WHERE oid = a.atttypid
    UNION ALL
    SELECT t.oid, t.typbasetype, t.typtypmod, greatest(typmod, chain.typtypmod) FROM pg_type t JOIN chain ON t.oid = chain.typbasetype)
  SELECT CASE oid WHEN 'interval'::regtype THEN format_type(oid, typmod)
    -- Without a length, bit would mean bit(1).
    WHEN 'bit'::regtype THEN 'varbit' WHEN 'bit[]'::regtype THEN 'varbit[]' ELSE format_type(oid, -1) END
  FROM chain WHERE typbasetype = 0
$$;

CREATE FUNCTION tranche.relation_kind(c pg_class) RETURNS text LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT coalesce(
    (SELECT kind FROM tranche.distributions WHERE relation = c.oid),
    CASE WHEN c.oid < 16384 OR c.relnamespace = 'tranche'::regnamespace THEN 'system'
      WHEN c.relkind = 'v' THEN 'view' ELSE 'standard' END)
$$;

CREATE FUNCTION tranche.column_facts(relation oid) RETURNS json LANGUAGE sql STABLE ${SAFE_PATH} AS $$
  SELECT coalesce(json_agg(json_build_object(
    'name', a.attname,
    'typeName', t.typname,
    'typmod', a.atttypmod,
    'baseType', tranche.base_type(a),
    'declaredType', format_type(a.atttypid, a.atttypmod),
    'castTruncates', EXISTS (
      SELECT FROM pg_type e WHERE e.oid IN (t.oid, t.typelem, t.typbasetype) AND e.oid >= 16384 AND (
        e.typtype = 'd' AND e.oid = t.typelem AND (e.typtypmod <> -1 OR e.typbasetype >= 16384)
        OR e.oid = t.typbasetype AND e.typelem >= 16384
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = e.typrelid AND attnum > 0 AND (atttypmod <> -1 OR atttypid >= 16384)))),
    'identity', a.attidentity <> '',
    'family', tranche.key_family(a),
    'generated', a.attgenerated <> '',
    'identityAlways', a.attidentity = 'a',
    'default', CASE
      WHEN a.attidentity <> '' THEN format('tranche.next_identity(%L, %s)', relation::regclass, a.attnum)
      WHEN a.attgenerated = '' THEN coalesce(pg_get_expr(d.adbin, relation), pg_get_expr(t.typdefaultbin, 0)) END
  ) ORDER BY a.attnum), '[]')
  FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
  WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
$$;

CREATE FUNCTION tranche.relation_facts(wanted oid) RETURNS json LANGUAGE plpgsql STABLE STRICT ${SAFE_PATH} AS $$
DECLARE
  facts json;
BEGIN
  SELECT json_build_object(
    'schema', n.nspname,
    'name', c.relname,
    'kind', found_kind,
    'columns', tranche.column_facts(c.oid),
    'shardKey', coalesce(tranche.column_names(c.oid, d.key_columns), '{}'),
    'collocation', d.collocation,
    'slices', ARRAY(
      SELECT json_build_object('low', low::text, 'high', high::text, 'shard', shard_id)
      FROM tranche.slice_map s WHERE s.collocation = d.collocation ORDER BY low),
    'definition', CASE WHEN c.relkind IN ('v', 'm') AND found_kind <> 'system' THEN pg_get_viewdef(c.oid) END,
    'readsAsCaller', c.relkind = 'v' AND has_table_privilege(c.oid, 'SELECT') AND (
      SELECT (pg_get_userbyid(c.relowner) = current_user OR coalesce(bool_or(option_value::boolean) FILTER (WHERE option_name = 'security_invoker'), false))
        AND bool_or(option_value::boolean) FILTER (WHERE option_name = 'security_barrier') IS NOT TRUE
      FROM pg_options_to_table(CASE WHEN c.relkind = 'v' THEN c.reloptions END)),
    'uniqueKeys', ARRAY(
      SELECT to_json(tranche.column_names(c.oid, (indkey::smallint[])[0:indnkeyatts - 1])) FROM pg_index
      WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL),
    'policies', ARRAY(
      SELECT pg_get_expr(e, c.oid) FROM pg_policy, LATERAL (VALUES (polqual), (polwithcheck)) expressions (e)
      WHERE polrelid = c.oid AND c.relrowsecurity AND e IS NOT NULL),
    'usedByWrites', tranche.names_used_by_writes(c.oid),
    'cascades', ARRAY(SELECT relname FROM pg_class WHERE oid = ANY (reached) AND oid <> c.oid),
    'checks', ARRAY(
      SELECT DISTINCT o.relname FROM pg_trigger t JOIN pg_class o ON o.oid = t.tgconstrrelid WHERE t.tgrelid = ANY (reached)),
    'firesTriggers', EXISTS (
      SELECT FROM pg_trigger t JOIN tranche.distributions r ON r.relation = t.tgrelid AND r.kind = 'reference'
      WHERE t.tgrelid = ANY (reached) AND NOT t.tgisinternal)
  ) INTO facts
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN tranche.distributions d ON d.relation = c.oid
  CROSS JOIN LATERAL (SELECT tranche.relation_kind(c), tranche.reached_by_writes(c.oid) OFFSET 0) computed (found_kind, reached)
  WHERE c.oid = wanted;
  IF facts IS NULL THEN
    RAISE serialization_failure USING MESSAGE = format('%s was created after this transaction''s snapshot', wanted::regclass);
  END IF;
  RETURN facts;
END
$$;

-- Everything of this name in any schema, since a function's body is resolved only when it runs.
CREATE FUNCTION tranche.word_facts(word name) RETURNS json LANGUAGE plpgsql STABLE ${SAFE_PATH} AS $$
BEGIN
  RETURN json_build_object(
    'relations', ARRAY(
      SELECT json_build_object(
        'kind', tranche.relation_kind(c),
        'uses', CASE WHEN c.oid < 16384 THEN '{}' ELSE
          tranche.names_used('pg_rewrite', ARRAY(SELECT oid FROM pg_rewrite WHERE ev_class = c.oid AND c.relkind = 'v'), c.oid)
          || tranche.names_used('pg_policy', ARRAY(SELECT oid FROM pg_policy WHERE polrelid = c.oid), c.oid) END,
        'usedByWrites', CASE WHEN c.oid < 16384 THEN '{}' ELSE
          tranche.names_used_by_writes(c.oid)
          || tranche.names_used('pg_attrdef', ARRAY(SELECT oid FROM pg_attrdef WHERE adrelid = c.oid), c.oid) END)
      FROM pg_class c
      WHERE c.relname = word AND c.relkind NOT IN ('i', 'I', 'c', 't')
        AND c.relnamespace NOT IN ('information_schema'::regnamespace, 'tranche'::regnamespace)),
    'routines', ARRAY(
      SELECT json_build_object(
        'origin', CASE WHEN p.pronamespace = 'tranche'::regnamespace THEN 'tranche'
          WHEN p.oid < 16384 OR p.pronamespace = 'pg_catalog'::regnamespace THEN 'builtin' ELSE 'user' END,
        'kind', p.prokind,
        'volatility', p.provolatile,
        'takesDomain', EXISTS (SELECT FROM pg_type WHERE oid = ANY (p.proargtypes) AND typtype = 'd'),
        'returnsSet', p.proretset,
        'language', l.lanname,
        'source', CASE WHEN p.oid >= 16384 AND l.lanname IN ('sql', 'plpgsql')
          THEN coalesce(pg_get_function_sqlbody(p.oid), p.prosrc) END,
        'uses', tranche.names_used('pg_proc', ARRAY[p.oid], 0))
      FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE p.proname = word),
    'isSchema', EXISTS (SELECT FROM pg_namespace WHERE nspname = word),
    'typeDefaults', ARRAY(SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE typname = word AND typdefaultbin IS NOT NULL),
    'operatorFunctions', ARRAY(
      SELECT DISTINCT p.proname FROM pg_operator o JOIN pg_proc p ON p.oid = o.oprcode
      JOIN pg_language l ON l.oid = p.prolang
      WHERE o.oprname = word AND o.oid >= 16384 AND l.lanname NOT IN ('c', 'internal')));
END
$$;

-- Unqualified names arrive resolved, because only the caller has the session's search_path.
CREATE FUNCTION tranche.look_up(schemas text[], names text[], resolved regclass[], words text[]) RETURNS json
LANGUAGE plpgsql STABLE ${SAFE_PATH} SET jit = off SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3 AS $$
BEGIN
  RETURN json_build_object(
    'version', (SELECT version FROM tranche.catalog),
    'shards', ARRAY(SELECT shard_id FROM tranche.shard_list ORDER BY 1),
    'distributed', EXISTS (SELECT FROM tranche.distributions),
    'deferrable', EXISTS (SELECT FROM pg_trigger WHERE tgdeferrable),
    'serverMajor', current_setting('server_version_num')::integer / 10000,
    'relations', ARRAY(
      SELECT tranche.relation_facts(CASE WHEN schema IS NULL THEN visible::oid ELSE (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = name::name AND (n.nspname = schema::name OR schema = 'pg_temp' AND n.oid = pg_my_temp_schema())) END)
      FROM unnest(schemas, names, resolved) WITH ORDINALITY asked (schema, name, visible, position) ORDER BY position),
    'words', ARRAY(SELECT tranche.word_facts(word) FROM unnest(words) WITH ORDINALITY asked (word, position) ORDER BY position));
END
$$;
`;
