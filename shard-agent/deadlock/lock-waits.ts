/**
 * Who waits for whom in this PostgreSQL. pg_blocking_pids gives 0 for a prepared transaction, which is then found by
 * the transaction id that is waited for: all its locks, its subtransactions' too, share one virtual transaction.
 */
export const LOCK_WAITS = `
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE NOT granted OR pid IS NULL)
SELECT waiter.pid::text, waiter.waitstart::text AS since, holder::text, NULL AS gid
FROM locks waiter, unnest(pg_blocking_pids(waiter.pid)) holder
WHERE waiter.waitstart IS NOT NULL AND holder <> 0
UNION
SELECT waiter.pid::text, waiter.waitstart::text, NULL, prepared.gid
FROM locks waiter
JOIN locks held ON held.pid IS NULL AND held.transactionid = waiter.transactionid
JOIN locks own ON own.pid IS NULL AND own.virtualtransaction = held.virtualtransaction
JOIN pg_prepared_xacts prepared ON prepared.transaction = own.transactionid
WHERE waiter.waitstart IS NOT NULL`;
