import { Action, type Done, RunFlag, type Step, Verdict } from '../../common/link/frames.ts';
import { COMMIT_STEP, describeStep, portalStep, silentStep } from '../../common/link/steps.ts';
import { quoteLiteral } from '../../common/sql-text.ts';
import { CUT_VOID } from '../../common/transactions/errors.ts';
import { type Footprint, READS_EVERYTHING } from '../../common/transactions/footprint.ts';
import { cancelledByUser, SqlError } from '../../common/wire/sql-error.ts';
import { withoutWaiting } from '../coordinator/ports.ts';
import type { Reach } from '../planner/plan.ts';
import { footprintOf } from '../planner/routing.ts';
import { Held } from '../shards/receivers.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import { importFailed } from '../transaction/work.ts';
import type { Attempt, Job, Terms } from './attempt.ts';
import { newPortalName, opening } from './cursors.ts';
import { Replan } from './replan.ts';
import { onlyReads } from './route.ts';

const BEGIN_READ = silentStep('BEGIN ISOLATION LEVEL REPEATABLE READ');
const SAVEPOINT = '"tranche cut"';

type CutTerms = Terms & { readonly footprint: Footprint };

function termsOf(reach: Reach, verbatim: boolean): CutTerms {
  return { effects: reach.effects, footprint: footprintOf(reach) ?? READS_EVERYTHING, verbatim };
}

function shardsOfJobs(jobs: readonly Job[]): number[] {
  return jobs.map(({ shard }) => shard);
}

/** Outside a transaction, readers share exported snapshots and need one round trip of their own. */
async function readExported(attempt: Attempt, jobs: readonly Job[], terms: CutTerms): Promise<void> {
  const { channels, settings } = attempt.connection;
  const request = {
    database: settings.identity.database,
    footprint: terms.footprint,
    required: shardsOfJobs(jobs),
    optional: [],
  };
  const snapshots = await channels.snapshots(request);
  // No row goes out until every shard has shown that it took the plan and has its table locks.
  const holds = jobs.map(({ receiver }) => new Held(receiver, () => releaseIfAllHeard()));
  const releaseIfAllHeard = (): void => {
    if (!holds.every((hold) => hold.heard)) return;
    snapshots.release();
    for (const hold of holds) hold.release();
    channels.resume();
  };
  const flags = RunFlag.pastGate | RunFlag.locksLate | RunFlag.repeatable;
  const late = { ...terms, flags, party: channels.shards.coordinator.newTransactionId() };
  let failure: Done | undefined;
  const run = async ({ shard, steps }: Job, index: number): Promise<void> => {
    const importing = silentStep(`SET TRANSACTION SNAPSHOT ${quoteLiteral(snapshots.on(shard) ?? '')}`);
    const done = await attempt.start(shard, [BEGIN_READ, importing, ...steps, COMMIT_STEP], holds[index] as Held, late);
    if (failure || (done.verdict === Verdict.ran && !done.error)) return;
    failure = done;
    for (const hold of holds) hold.discard();
    channels.cancel();
    channels.resume();
  };
  await Promise.all(jobs.map(run)).finally(() => snapshots.release());
  // It held locks only for itself, so a deadlock is over once it has let go.
  if (failure && (importFailed(failure) || failure.error?.code === '40P01')) throw new Replan(undefined, false);
  attempt.check(failure ?? { status: 0, verdict: Verdict.ran, error: undefined }, terms);
}

/** Starts each job inside one cut, and gives nothing to its receiver until the cut is confirmed. */
async function underCut(
  attempt: Attempt,
  jobs: readonly Job[],
  terms: CutTerms,
  undo: (job: Job) => Step[],
): Promise<void> {
  const { channels } = attempt.connection;
  const staged = { ...terms, flags: RunFlag.staged | RunFlag.pastGate };
  const members = jobs.map(({ shard }) => channels.to(shard));
  const { cancelRequests } = channels;
  let holds: Held[] = [];
  let running: Promise<unknown> = Promise.resolve();
  const stage = (): void => {
    holds = jobs.map(({ receiver }) => new Held(receiver));
    const heldJobs = jobs.map((job, index) => ({ ...job, receiver: holds[index] as Held }));
    running = attempt.all(heldJobs, staged).catch((error) => {
      for (const hold of holds) hold.discard();
      return error;
    });
  };
  /** The agents stop the statements of a cut that fails. Any other error is the statement's own, or a cancel. */
  const stop = async (): Promise<void> => {
    for (const hold of holds) hold.discard();
    channels.resume();
    const cause = await running;
    if (cause && !(cause instanceof SqlError && cause.code === CUT_VOID)) throw cause;
  };
  const reset = async (): Promise<void> => {
    await stop();
    if (channels.cancelRequests > cancelRequests) throw cancelledByUser();
    await attempt.all(
      jobs.map((job) => ({ ...job, steps: undo(job), receiver: IGNORE })),
      {},
    );
    stage();
  };
  stage();
  try {
    await channels.shards.coordinator.cut({ channels: members, footprint: terms.footprint, reset });
    for (const hold of holds) hold.release();
  } catch (error) {
    // What `reset` staged last has no cut to end it.
    for (const channel of members) withoutWaiting(channel.send({ kind: 'disarm', cut: '' }));
    await stop();
    throw error;
  }
  channels.resume();
  const error = await running;
  if (error) throw error;
}

/** Joins the shards and takes the table locks, so that the cut holds no commit back for either. */
function takeLocks(
  attempt: Attempt,
  jobs: readonly Job[],
  terms: CutTerms,
  more: (job: Job) => Step[] = () => [],
): Promise<void> {
  const locking = (job: Job): Job => {
    const steps = job.steps.map(({ sql, types }) => describeStep(sql, types));
    return { shard: job.shard, steps: [...more(job), ...steps], receiver: IGNORE };
  };
  return attempt.all(jobs.map(locking), {
    footprint: terms.footprint,
    flags: RunFlag.pastGate,
    verbatim: terms.verbatim,
  });
}

async function beginOn(attempt: Attempt, jobs: readonly Job[]): Promise<boolean> {
  const transaction = attempt.connection.begin(true);
  await attempt.enter(shardsOfJobs(jobs));
  return transaction.isolation === 'read committed';
}

/** Binds each job's SELECTs as the portals of the given names, all with one snapshot of the group. */
export async function openPortals(
  attempt: Attempt,
  jobs: readonly Job[],
  reach: Reach,
  portals: readonly string[],
  verbatim: boolean,
): Promise<void> {
  const terms = termsOf(reach, verbatim);
  const binds = jobs.map((job) => ({
    ...job,
    steps: job.steps.map((step, index) => opening(step, portals[index] as string)),
  }));
  if (!(await beginOn(attempt, jobs))) return attempt.all(binds, terms);
  await takeLocks(attempt, jobs, terms);
  await underCut(attempt, binds, terms, ({ steps }) => steps.map(({ portal }) => portalStep(Action.close, portal)));
}

/** Runs statements whose snapshot is fixed only as they start, all with one snapshot of the group. */
export async function startTogether(
  attempt: Attempt,
  jobs: readonly Job[],
  reach: Reach,
  first: readonly Step[] = [],
): Promise<void> {
  const terms = termsOf(reach, false);
  const needsCut = (await beginOn(attempt, jobs)) && jobs.length > 1;
  if (!needsCut) return attempt.all(jobs, terms);
  const savepoint = silentStep(`SAVEPOINT ${SAVEPOINT}`);
  await takeLocks(attempt, jobs, terms, (job) => (job === jobs[0] ? [...first, savepoint] : [savepoint]));
  await underCut(attempt, jobs, terms, () => [silentStep(`ROLLBACK TO ${SAVEPOINT}`)]);
  for (const { shard } of jobs)
    attempt.connection.transaction?.members.get(shard)?.deferred.push(silentStep(`RELEASE ${SAVEPOINT}`));
}

/** Runs each job's SELECTs, or COPYs, to their end, all with one snapshot of the group. */
export async function readTogether(
  attempt: Attempt,
  jobs: readonly Job[],
  reach: Reach,
  kind: 'verbatim' | 'rewritten' | 'copy',
): Promise<void> {
  const { connection } = attempt;
  const terms = termsOf(reach, kind === 'verbatim');
  const [only] = jobs;
  if (only && jobs.length === 1 && only.steps.length === 1) {
    await attempt.enter([only.shard]);
    const flags = onlyReads(reach.effects) ? RunFlag.repeatable | (kind === 'copy' ? 0 : RunFlag.snapshotAtBind) : 0;
    return attempt.one(only.shard, only.steps, only.receiver, { ...terms, flags });
  }
  if (!connection.transaction && connection.isolation !== 'serializable' && onlyReads(reach.effects)) {
    return readExported(attempt, jobs, terms);
  }
  if (kind === 'copy') return startTogether(attempt, jobs, reach);
  if (!(await beginOn(attempt, jobs))) return attempt.inLockOrder(jobs, terms);
  const portals = Array.from({ length: Math.max(...jobs.map(({ steps }) => steps.length)) }, newPortalName);
  await openPortals(attempt, jobs, reach, portals, kind === 'verbatim');
  const fetch = ({ actions }: Step, index: number): Step =>
    portalStep((actions & Action.describe) | Action.execute | Action.close, portals[index] as string);
  await attempt.inLockOrder(
    jobs.map((job) => ({ ...job, steps: job.steps.map(fetch) })),
    { effects: reach.effects },
  );
}
