/**
 * Who waits for whom in this PostgreSQL. pg_blocking_pids gives 0 for a prepared transaction, which is then found by
 * the transaction id that is waited for.
 */
export const LOCK_WAITS = `
WITH waiter AS (SELECT * FROM pg_locks WHERE NOT granted AND waitstart IS NOT NULL)
SELECT pid::text, waitstart::text AS since, holder::text, NULL AS gid
FROM waiter, unnest(pg_blocking_pids(pid)) holder WHERE holder <> 0
UNION
SELECT pid::text, waitstart::text, NULL, gid FROM waiter JOIN pg_prepared_xacts ON transaction = transactionid`;
