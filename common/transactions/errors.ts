import { SqlError } from '../wire/sql-error.ts';

/** An error after which the transaction has certainly left no trace. */
export function retryable(message: string): SqlError {
  return new SqlError('40001', message, { hint: 'The transaction might succeed if retried.' });
}

export function overtaken(): SqlError {
  return retryable('could not serialize access: a commit on several shards stalled while this statement ran');
}

export const CUT_VOID = 'TR002';

/** Stops a statement whose cut has failed. It goes no further than the router. */
export function cutVoid(): SqlError {
  return new SqlError(CUT_VOID, 'the snapshot of several shards is void');
}

export function outcomeUnknown(shard: number): SqlError {
  return new SqlError('08007', `the outcome of the commit is unknown: shard ${shard} did not report it`, {
    hint: 'The transaction is either whole or absent. Check which before running it again.',
  });
}

export function notServing(): SqlError {
  return new SqlError('57P03', 'the shard has stopped serving');
}
