import { MILLISECOND, SECOND } from '../clock/time.ts';

/** How long a fence may hold others back. A transaction prepared for longer is overdue, and its lead is asked. */
export const FENCE_DEADLINE = SECOND;
/** How long a statement waits at the gate for a transaction whose outcome is not known. */
export const HOLD_LIMIT = 30 * SECOND;
/** How long a commit may take to reach its decision before any party may abort it. */
export const PREPARE_LIMIT = 10 * SECOND;
/** How long a router tries to learn an outcome, counted from its request to decide. */
export const OUTCOME_LIMIT = 10 * SECOND;
/** A decision is kept for at least this long, so that within OUTCOME_LIMIT no decision means no commit. */
export const DECISION_RETENTION = OUTCOME_LIMIT + 5 * SECOND;
/** How long a router retries a cut. */
export const CUT_LIMIT = 10 * SECOND;
export const RETRY_PAUSE = 100 * MILLISECOND;
