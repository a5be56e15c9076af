import { SAFE_PATH } from './tables.ts';

/**
 * Each shard works out a write to a reference table, or a piece of DDL, for itself. No reading of the statement can
 * prove that they all get the same, so the router compares these digests of what they got.
 */
export const AGREEMENT_SQL = `
CREATE FUNCTION tranche.digest_changes() RETURNS trigger LANGUAGE plpgsql ${SAFE_PATH} AS $$
DECLARE
  digest numeric := coalesce(nullif(current_setting('tranche.digest', true), ''), '0');
BEGIN
  IF tg_op <> 'DELETE' THEN
    digest := digest + (SELECT coalesce(sum(hashtextextended(ROW(r.*)::text, 0)), 0) FROM added r);
  END IF;
  IF tg_op <> 'INSERT' THEN
    digest := digest - (SELECT coalesce(sum(hashtextextended(ROW(r.*)::text, 0)), 0) FROM removed r);
  END IF;
  PERFORM set_config('tranche.digest', digest::text, true);
  RETURN NULL;
END
$$;

CREATE FUNCTION tranche.take_digest() RETURNS text LANGUAGE plpgsql ${SAFE_PATH} AS $$
DECLARE
  digest text := coalesce(nullif(current_setting('tranche.digest', true), ''), '0');
BEGIN
  PERFORM set_config('tranche.digest', '', true);
  RETURN digest;
END
$$;

-- A table's defaults, in which 'now' has become a constant, and a reference table's rows.
CREATE FUNCTION tranche.digest_table(target regclass) RETURNS text LANGUAGE plpgsql SECURITY DEFINER ${SAFE_PATH} AS $$
DECLARE
  rows numeric;
BEGIN
  IF target IS NULL OR NOT EXISTS (SELECT FROM tranche.distributions WHERE relation = target) THEN RETURN ''; END IF;
  IF EXISTS (SELECT FROM tranche.distributions WHERE relation = target AND kind = 'reference')
    AND (SELECT pg_has_role(tranche.caller(), relowner, 'USAGE') FROM pg_class WHERE oid = target) THEN
    EXECUTE format('SELECT sum(hashtextextended(ROW(r.*)::text, 0)) FROM ONLY %s r', target) INTO rows;
  END IF;
  RETURN concat(rows, ARRAY(SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = target ORDER BY 1));
END
$$;
`;
