import type { Step } from '../../common/link/frames.ts';
import { queryStep } from '../../common/link/steps.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { Destination } from '../planner/plan.ts';
import { TextRows } from '../shards/receivers.ts';
import type { Attempt, Outcome } from './attempt.ts';

async function shardsAgree(attempt: Attempt, step: Step): Promise<boolean> {
  const jobs = attempt.prepared.scope.catalog.shards.map((shard) => ({
    shard,
    steps: [step],
    receiver: new TextRows(),
  }));
  await attempt.all(jobs, {});
  return new Set(jobs.map(({ receiver }) => receiver.value)).size === 1;
}

/** Fails a write, and so undoes it, unless it changed every copy of a reference table in the same way. */
export async function leavingCopiesAlike(
  attempt: Attempt,
  destination: Destination | undefined,
  write: Promise<Outcome>,
): Promise<Outcome> {
  const outcome = await write;
  if (!destination?.copies || (await shardsAgree(attempt, queryStep('SELECT tranche.take_digest()')))) return outcome;
  throw unsupported(
    `this write gave each copy of reference table "${destination.relation.name}" different rows`,
    "It depends on the shard that runs it, as 'now' and a LIMIT without ORDER BY do. Pass its values as parameters.",
  );
}

/** `table` is a name as SQL. */
export async function requireTableAlike(attempt: Attempt, table: string): Promise<void> {
  if (await shardsAgree(attempt, queryStep('SELECT tranche.digest_table(pg_catalog.to_regclass($1))', [table]))) return;
  throw unsupported(
    `the defaults or rows of table ${table} would differ from shard to shard`,
    "Each shard reads a literal such as 'now' as its own time. Use now() in a default, or write the time out.",
  );
}
