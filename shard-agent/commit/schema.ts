/**
 * What commits need in each database's `tranche` schema, to be run by a superuser. Row security without a policy
 * keeps out even the members of pg_read_all_data and pg_write_all_data.
 */
export const COMMIT_SCHEMA = `
CREATE TABLE tranche.commit_state (
  version integer PRIMARY KEY,
  token_key text NOT NULL,
  clock_ceiling bigint NOT NULL
);
INSERT INTO tranche.commit_state VALUES (1, pg_catalog.concat(pg_catalog.gen_random_uuid(), pg_catalog.gen_random_uuid()), 0);

CREATE TABLE tranche.decisions (
  gid text COLLATE "C" PRIMARY KEY,
  commit_time bigint NOT NULL,
  participants integer[] NOT NULL,
  made_by xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id()
);

REVOKE ALL ON tranche.commit_state, tranche.decisions FROM PUBLIC;
ALTER TABLE tranche.commit_state ENABLE ROW LEVEL SECURITY;
ALTER TABLE tranche.decisions ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION tranche.decide(gid text, commit_time bigint, participants integer[], token text) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO tranche.decisions (gid, commit_time, participants)
  SELECT gid, commit_time, participants FROM tranche.commit_state
  WHERE token = encode(sha256(convert_to(concat_ws(' ', gid, commit_time, participants, token_key), 'UTF8')), 'hex');
  IF NOT FOUND THEN
    RAISE insufficient_privilege USING MESSAGE = 'only the shard''s agent can decide a commit';
  END IF;
  PERFORM set_config('synchronous_commit', 'on', true);
END $$;
GRANT EXECUTE ON FUNCTION tranche.decide TO PUBLIC;
`;

export const COMMIT_SCHEMA_VERSION = 1;
