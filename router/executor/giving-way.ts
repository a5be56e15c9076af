import { queryStep, silentStep } from '../../common/link/steps.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Effect } from '../planner/effects.ts';
import { TextRows } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import type { Transaction } from '../transaction/transaction.ts';
import { type Answer, Attempt, type Outcome } from './attempt.ts';

const SAVEPOINT = 'tranche change';
const MAX_TRIES = 20;
/** With locks from earlier statements the deadlock may be a true one, which should be reported soon. */
const MAX_TRIES_WITH_LOCKS = 3;

const HELD_LOCKS = `
SELECT pg_catalog.json_object_agg(relation, mode) FROM pg_catalog.pg_locks
WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation'
  AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')`;

/** Follows the rollback, which gives tables their old names again. */
const LOCK_STATEMENTS = `
SELECT pg_catalog.format('LOCK TABLE ONLY %s IN %s MODE', relation,
  pg_catalog.regexp_replace(pg_catalog.left(value, -4), '([A-Z])', ' \\1', 'g'))
FROM pg_catalog.json_each_text($1) JOIN tranche.distributions ON relation = key::pg_catalog.oid
WHERE pg_catalog.has_table_privilege(relation, 'UPDATE, DELETE, TRUNCATE') ORDER BY relation`;

const MUTED: Answer = {
  wantsColumns: false,
  hasRows: false,
  expect: () => {},
  columns: () => {},
  rows: () => {},
  other: () => {},
};

/** Errors that come from PostgreSQL have more fields than Tranche's own. */
function isAcrossShards(error: unknown): boolean {
  return error instanceof SqlError && error.code === '40P01' && error.fields.others?.R === undefined;
}

async function askHome(transaction: Transaction, sql: string, values: string[] = []): Promise<TextRows> {
  const rows = new TextRows();
  await transaction.run(HOME_SHARD, { steps: [queryStep(sql, values)] }, rows);
  return rows;
}

/** Takes on every shard what an earlier try held on the home shard, so that no long work comes between the locks. */
async function lockEverywhere(attempt: Attempt, transaction: Transaction, locks: string): Promise<void> {
  const steps = (await askHome(transaction, LOCK_STATEMENTS, [locks])).rows.map(([sql]) => silentStep(sql ?? ''));
  const jobs = attempt.prepared.scope.catalog.shards.map((shard) => ({ shard, steps, receiver: IGNORE }));
  await attempt.all(jobs, { effects: Effect.locksRows });
}

/**
 * Runs a statement that locks tables on one shard after another. A transaction that has used such a table on one
 * shard and goes on to a second would deadlock with it, where on one server it already has its lock. So the statement
 * is the victim of any such deadlock, lets go, and tries again while new transactions wait for the open ones to end.
 */
export async function givingWay(
  first: Attempt,
  transaction: Transaction,
  run: (attempt: Attempt) => Promise<Outcome>,
): Promise<Outcome> {
  const { executor, connection, bound, prepared, answer, limit } = first;
  const { schemaChange } = transaction;
  const maxTries = transaction.members.size > 0 ? MAX_TRIES_WITH_LOCKS : MAX_TRIES;
  let locks = '';
  const tryAgain = async (): Promise<Outcome> => {
    const attempt = new Attempt(executor, bound, prepared, answer.hasRows ? MUTED : answer, limit);
    const resume = await connection.channels.shards.drain(connection.settings.identity.database);
    try {
      if (locks === '') return await run(attempt);
      await lockEverywhere(attempt, transaction, locks);
    } finally {
      resume();
    }
    return run(attempt);
  };

  await first.enter([]);
  await transaction.importOnMembers();
  try {
    transaction.givesWay = true;
    await transaction.record({ kind: 'savepoint', name: SAVEPOINT });
    for (let tries = 1; ; tries++) {
      try {
        const outcome = await (tries === 1 ? run(first) : tryAgain());
        await transaction.release(SAVEPOINT);
        return outcome;
      } catch (error) {
        if (!isAcrossShards(error) || tries === maxTries) throw error;
      }
      if (transaction.members.has(HOME_SHARD)) locks = (await askHome(transaction, HELD_LOCKS)).value || locks;
      await transaction.rollBackTo(SAVEPOINT);
      transaction.schemaChange = schemaChange;
      executor.preparer.schemaChanged();
    }
  } finally {
    transaction.givesWay = false;
    // After an error the transaction must fall back to the client's own savepoint.
    if (transaction.history.lastSavepoint === SAVEPOINT) transaction.history.release(SAVEPOINT);
  }
}
