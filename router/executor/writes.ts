import { RunFlag, type Step } from '../../common/link/frames.ts';
import { silentStep } from '../../common/link/steps.ts';
import { ownerOf } from '../../common/slices.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { encodeBinding } from '../../common/wire/frontend-messages.ts';
import { Effect } from '../planner/effects.ts';
import { offsetAt } from '../planner/literals.ts';
import type { Destination, Reach, ReferenceWritePlan, ScatterPlan, SplitInsertPlan } from '../planner/plan.ts';
import { footprintOf, hashesOf, shardsOf } from '../planner/routing.ts';
import { eachMessage, NO_RESULTS, Relay, type Results } from '../shards/receivers.ts';
import type { Attempt, Outcome } from './attempt.ts';
import { Budget } from './budget.ts';
import { jobsFor, totalCount } from './scan.ts';
import { startTogether } from './snapshots.ts';

/** Locks an UPDATE's rows before it starts on all its shards at once. The last shard's can wait for the UPDATE. */
async function lockRows(attempt: Attempt, sql: string, shards: readonly number[], reach: Reach): Promise<void> {
  attempt.connection.begin(true);
  await attempt.enter(shards);
  const jobs = await jobsFor(attempt, shards.slice(0, -1), sql, () => NO_RESULTS);
  const textResults = encodeBinding({ ...attempt.bound.binding, resultFormats: [] });
  const locking = jobs.map((job) => ({ ...job, steps: job.steps.map((step) => ({ ...step, binding: textResults })) }));
  await attempt.inLockOrder(locking, {
    effects: Effect.locksRows,
    footprint: footprintOf(reach),
    flags: RunFlag.pastGate,
  });
}

export async function runScatter(
  attempt: Attempt,
  { sql, lockSql, spread, table, reach }: ScatterPlan,
): Promise<Outcome> {
  const shards = shardsOf(spread, attempt.arguments);
  // In a longer transaction the turn would be held for longer than the statement.
  const takesTurn = lockSql === undefined && !attempt.connection.transaction;
  if (lockSql !== undefined) await lockRows(attempt, lockSql, shards, reach);
  const jobs = await jobsFor(attempt, shards, sql, () => attempt.answer);
  attempt.answer.expect(attempt.prepared, true);
  await startTogether(
    attempt,
    jobs,
    reach,
    takesTurn ? [silentStep('SELECT tranche.take_turn($1)', [String(table)])] : [],
  );
  return { tag: jobs[0]?.receiver.tag.replace(/\d+$/, String(totalCount(jobs))) ?? '' };
}

/**
 * Runs an INSERT on each shard that has rows. `owners` has the shard of each row in the client's order, which is the
 * order in which clients expect RETURNING to answer.
 */
export async function insertOnShards(
  attempt: Attempt,
  owners: readonly number[],
  stepFor: (shard: number) => Promise<Step>,
  reach: Reach,
  withoutRows: number = HOME_SHARD,
): Promise<Outcome> {
  const { answer, connection } = attempt;
  const shards = owners.length > 0 ? [...new Set(owners)].sort((a, b) => a - b) : [withoutRows];
  const budget = new Budget('the rows that this INSERT returns');
  const returned = new Map(shards.map((shard) => [shard, [] as Buffer[]]));
  const keeping = (rows: Buffer[]): Results => ({
    columns: (message) => answer.columns(message),
    other: (message) => answer.other(message),
    rows: (buffer, from, to) =>
      eachMessage(buffer, from, to, (start, end) => {
        budget.spendOnRow(end - start);
        rows.push(buffer.subarray(start, end));
      }),
  });
  if (shards.length > 1) connection.begin(true);
  await attempt.enter(shards);
  const jobs = [];
  for (const [shard, rows] of returned)
    jobs.push({ shard, steps: [await stepFor(shard)], receiver: new Relay(keeping(rows)) });
  answer.expect(attempt.prepared, true);
  await attempt.inLockOrder(jobs, { effects: reach.effects, footprint: footprintOf(reach) });

  const all = [...returned.values()].flat();
  // Once ON CONFLICT has skipped a row, the others cannot be matched with the client's.
  const queues = new Map([...returned].map(([shard, rows]) => [shard, rows.values()]));
  const ordered = all.length === owners.length ? owners.map((shard) => queues.get(shard)?.next().value as Buffer) : all;
  for (const row of ordered) answer.rows(row, 0, row.length);
  return { tag: `INSERT 0 ${totalCount(jobs)}` };
}

/** Returns undefined if a key must first be worked out by PostgreSQL. */
export function runSplitInsert(attempt: Attempt, { pin, rows, reach }: SplitInsertPlan): Promise<Outcome> | undefined {
  const hashes = hashesOf(pin, attempt.arguments);
  if (hashes.includes(undefined)) return undefined;
  // Any shard refuses a null key.
  const owners = hashes.map((hash) => ownerOf(pin.slices, hash ?? 0n));
  const { text, literals } = attempt.bound.statement.scanned;
  const extents = rows.map((row) => row.map((anchor) => offsetAt(anchor, literals)));
  const stepFor = async (shard: number): Promise<Step> => {
    const own = extents.filter((_, index) => owners[index] === shard).map(([start, end]) => text.slice(start, end));
    const sql = text.slice(0, extents[0]?.[0]) + own.join() + text.slice(extents.at(-1)?.[1]);
    return attempt.step(sql, await attempt.typesOn(shard));
  };
  return insertOnShards(attempt, owners, stepFor, reach);
}

export function copyLocks({ copies }: Destination): Step[] {
  if (!copies) return [];
  return [silentStep('SELECT tranche.lock_copies($1, $2)', [`{${copies.read.join()}}`, `{${copies.written.join()}}`])];
}

/** Runs one write on every copy of a reference table. The home shard goes first, and its answer is the client's. */
export async function writeCopies(
  attempt: Attempt,
  destination: Destination,
  stepFor: (shard: number) => Promise<Step>,
  reach: Reach,
): Promise<Outcome> {
  const { shards } = attempt.prepared.scope.catalog;
  attempt.connection.begin(true);
  await attempt.enter(shards);
  const jobs = [];
  for (const shard of shards) {
    const receiver = new Relay(shard === HOME_SHARD ? attempt.answer : NO_RESULTS);
    jobs.push({ shard, steps: [...copyLocks(destination), await stepFor(shard)], receiver });
  }
  const terms = { effects: reach.effects, footprint: footprintOf(reach) };
  attempt.answer.expect(attempt.prepared, true);
  await attempt.all(jobs.slice(0, 1), terms);
  await attempt.all(jobs.slice(1), terms);
  return { tag: jobs[0]?.receiver.tag ?? '' };
}

export function runReferenceWrite(attempt: Attempt, { destination, reach }: ReferenceWritePlan): Promise<Outcome> {
  const { statement } = attempt.bound;
  const stepFor = async (shard: number): Promise<Step> =>
    attempt.step(statement.scanned.text, await attempt.typesOn(shard));
  return writeCopies(attempt, destination, stepFor, reach);
}
