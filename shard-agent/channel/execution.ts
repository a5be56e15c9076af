import { type Done, type Run, RunFlag, type Step, Verdict } from '../../common/link/frames.ts';
import { ROLLBACK_STEP, silentStep } from '../../common/link/steps.ts';
import { namedTable } from '../../common/link/table-ids.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { outcomeUnknown, overtaken, retryable } from '../../common/transactions/errors.ts';
import { type Access, isWrite } from '../../common/transactions/footprint.ts';
import { TransactionStatus } from '../../common/wire/backend-messages.ts';
import { type SqlError, toSqlError } from '../../common/wire/sql-error.ts';
import { FREE_PASS, type Pass } from '../gate/parties.ts';
import type { Backend, Listener } from '../pool/backend.ts';
import type { Claim, Pooled } from '../pool/pool.ts';
import type { Channel } from './channel.ts';

const QUERY_CANCELED = '57014';
/** PostgreSQL ignores a cancel that reaches a backend before its statement does. */
const CANCEL_AGAIN_MS = 100;
const DISCARD_SEQUENCES = silentStep('DISCARD SEQUENCES');
/** A drain lets these pass, since they may already hold locks on another shard. */
const PAST_DRAIN = RunFlag.urgent | RunFlag.givesWay | RunFlag.locksLate;

/** Only a function reaches tables that are not named, and it may take a new snapshot at any time. */
const isNamed = (access: Access): boolean => namedTable(access) !== null;

/**
 * One run, from its arrival to its `Done`: through the gate, to a backend, past the catalog check, to PostgreSQL.
 * Each stage goes straight on to the next unless it has to wait.
 */
export class Execution implements Listener {
  readonly run: Run;
  /** Sent to PostgreSQL, and not yet known to hold its table locks. */
  unanswered = false;
  /** Told when the snapshot is fixed, or else when the run ends. */
  onStarted: ((error: SqlError | undefined) => void) | undefined;
  private readonly channel: Channel;
  private pass: Pass = FREE_PASS;
  private claim: Claim | undefined;
  private stage: 'waiting' | 'sent' | 'over' = 'waiting';
  private verdict: number = Verdict.ran;
  private interruption: SqlError | undefined;
  private interruptionVerdict: number = Verdict.ran;
  private cancelling: Promise<void> | undefined;
  private generation = 0;

  constructor(channel: Channel, run: Run) {
    this.channel = channel;
    this.run = run;
  }

  /** It holds a fence up only because it cannot say that it has taken its one snapshot. */
  get needsFence(): boolean {
    return this.unanswered && this.pass.fenced && this.run.footprint?.accesses.every(isNamed) === true;
  }

  /** Nothing before it has run in its transaction on this shard. */
  get isFirst(): boolean {
    return !this.has(RunFlag.inTransaction);
  }

  start(): void {
    this.attempt(this.enter);
  }

  /** Fails the run with this error, unless it finishes first. */
  interrupt(error: SqlError, verdict: number = Verdict.ran): void {
    if (this.stage === 'waiting') {
      this.end(error);
      return;
    }
    if (this.stage === 'over' || this.interruption) return;
    this.interruption = error;
    this.interruptionVerdict = verdict;
    this.channel.pooled?.backend.endCopy('the statement was cancelled');
    this.cancel();
  }

  /** PostgreSQL has stalled. A question is sent back, since another shard may be able to answer it. */
  sendElsewhere(): void {
    const { pooled } = this.channel;
    const isQuestion = this.has(RunFlag.aside) && !pooled?.pinned;
    if (!isQuestion || this.stage === 'over') return;
    this.verdict = Verdict.overtaken;
    if (this.stage === 'sent') pooled?.backend.destroy();
    else this.end(overtaken());
  }

  output(buffer: Buffer, from: number, to: number): void {
    if (this.has(RunFlag.locksLate)) this.answering();
    if (this.verdict === Verdict.ran) this.channel.sendOutput(buffer, from, to);
  }

  bound(): void {
    if (this.has(RunFlag.snapshotAtBind)) this.answering();
  }

  answering(): void {
    if (!this.unanswered) return;
    this.unanswered = false;
    if (!this.pass.answered()) this.verdict = Verdict.overtaken;
    if (this.has(RunFlag.locksLate) && this.generation !== this.channel.catalog.generation)
      this.verdict = Verdict.stale;
    this.onStarted?.(undefined);
    this.onStarted = undefined;
  }

  finished(error: SqlError | undefined): void {
    const started = this.onStarted;
    this.onStarted = undefined;
    this.answering();
    this.onStarted = started;
    const { channel } = this;
    const backend = (channel.pooled as Pooled).backend;
    if (backend.settingsChanged) channel.soil();
    let failure = error;
    if (error?.code === QUERY_CANCELED && this.interruption) {
      failure = this.interruption;
      this.verdict = this.interruptionVerdict;
    } else if (this.commits() && (!backend.alive || this.verdict === Verdict.overtaken)) {
      failure = outcomeUnknown(channel.shard.id);
      this.verdict = Verdict.ran;
    } else if (this.verdict === Verdict.overtaken) {
      failure = overtaken();
      if (!this.has(RunFlag.repeatable) || backend.status === TransactionStatus.failed) this.verdict = Verdict.ran;
    }
    if (!failure && this.mayHaveSkippedStandby(backend)) this.endOnceDurable();
    else this.end(failure);
  }

  /** A cancel that reaches a commit ends only its wait for the standby, and PostgreSQL then reports a success. */
  private mayHaveSkippedStandby({ status, skippedStandby }: Backend): boolean {
    const mayWrite = !this.has(RunFlag.repeatable | RunFlag.locksLate);
    return skippedStandby || (this.interruption !== undefined && status === TransactionStatus.idle && mayWrite);
  }

  private endOnceDurable(): void {
    const { store, id } = this.channel.shard;
    this.stage = 'over';
    store.awaitStandby().then(
      () => this.end(undefined),
      () => this.end(outcomeUnknown(id)),
    );
  }

  private has(flag: number): boolean {
    return (this.run.flags & flag) !== 0;
  }

  private commits(): boolean {
    return (
      this.has(RunFlag.commit) || (!this.channel.inTransaction && this.run.footprint?.accesses.some(isWrite) === true)
    );
  }

  private attempt(stage: (this: Execution) => void): void {
    try {
      if (this.stage === 'waiting') stage.call(this);
    } catch (error) {
      this.end(toSqlError(error));
    }
  }

  /** Waits while a schema change commits, and then goes on from `stage`. */
  private awaitsCatalog(stage: (this: Execution) => void): boolean {
    if (this.run.version === 0 && this.run.since === 0) return false;
    const { catalog } = this.channel;
    if (catalog.known) return false;
    catalog.learn().then(
      () => this.attempt(stage),
      (error: SqlError) => this.interrupt(error),
    );
    return true;
  }

  private awaitsPause(): boolean {
    const { shard, profile, changingSchema } = this.channel;
    const { database } = profile.identity;
    let over: Promise<void> | undefined;
    if (this.has(RunFlag.changesSchema) && !changingSchema && shard.id === HOME_SHARD)
      over = shard.lulls.over(database);
    else if (this.run.begins !== '' && !this.has(PAST_DRAIN)) over = shard.drains.over(database);
    void over?.then(() => this.attempt(this.enter));
    return over !== undefined;
  }

  private enter(): void {
    const { channel, run } = this;
    if (this.has(RunFlag.inTransaction) && !channel.inTransaction) {
      throw channel.loss ?? retryable(`the transaction was lost with its connection to shard ${channel.shard.id}`);
    }
    if (this.awaitsCatalog(this.enter) || this.awaitsPause()) return;
    if (run.begins !== '') channel.begin(run.begins);
    if (this.has(RunFlag.commit)) this.pass = channel.session.localCommit();
    else if (run.footprint && !this.has(RunFlag.pastGate)) this.pass = channel.session.statement(run.footprint);
    if (this.pass.held) this.pass.wait((error) => (error ? this.interrupt(error) : this.attempt(this.acquire)));
    else this.acquire();
  }

  private acquire(): void {
    const { channel } = this;
    const { pool } = channel.shard;
    const { profile } = channel;
    const urgent = this.has(RunFlag.urgent);
    const preferred = this.has(RunFlag.sequences) ? channel.sequenceBackend : undefined;
    if (!channel.pooled) channel.hold(pool.takeReady(profile, urgent, preferred));
    if (channel.pooled) {
      this.refresh();
      return;
    }
    this.claim = {
      profile,
      urgent,
      granted: (pooled) => {
        if (this.stage !== 'waiting') return pool.release(pooled, profile);
        channel.hold(pooled);
        this.attempt(this.send);
      },
      refused: (error) => this.interrupt(error),
    };
    pool.claim(this.claim);
  }

  private refresh(): void {
    const { profile } = this.channel;
    const pooled = this.channel.pooled as Pooled;
    const { settings, backend } = pooled;
    if (!pooled.pinned || settings === profile.settings || backend.status !== TransactionStatus.idle) {
      this.send();
      return;
    }
    pooled.settings = profile.settings;
    this.channel.runOnBackend(profile.changesSince(settings ?? '[]')).then(
      () => this.attempt(this.send),
      (error: SqlError) => this.interrupt(error),
    );
  }

  private send(): void {
    if (this.awaitsCatalog(this.send)) return;
    const { channel, run } = this;
    const { pooled } = channel;
    if (!pooled) throw channel.loss ?? retryable('the transaction was lost with its connection to a shard');
    const checked = run.version !== 0 || run.since !== 0;
    if (checked && channel.catalog.isStale(run)) {
      this.verdict = Verdict.stale;
      this.end(undefined);
      return;
    }
    if (checked && channel.catalog.hasMoved(run)) throw tableMoved();
    if (this.has(RunFlag.pins)) channel.shard.pool.pin(pooled);
    if (this.has(RunFlag.soils)) channel.soil();
    if (this.has(RunFlag.changesSchema)) channel.noteSchemaChange();
    if (checked) {
      this.generation = channel.catalog.generation;
      if (pooled.preparedIn !== this.generation) pooled.backend.statements.clear();
      pooled.preparedIn = this.generation;
    }
    this.stage = 'sent';
    this.unanswered = true;
    pooled.backend.request(this.steps(pooled), this, {
      keep: checked && channel.catalog.openChanges === 0 && !pooled.pinned,
      reportBind: this.has(RunFlag.snapshotAtBind),
      copyIn: this.has(RunFlag.copyIn),
    });
  }

  /** `currval` must never answer from another client's `nextval`, nor from an older one of this client's. */
  private steps(pooled: Pooled): readonly Step[] {
    const { channel, run } = this;
    if (!this.has(RunFlag.sequences)) return run.steps;
    if (pooled.sequenceOwner === channel && channel.sequenceBackend === pooled) return run.steps;
    pooled.sequenceOwner = channel;
    channel.sequenceBackend = pooled;
    return [DISCARD_SEQUENCES, ...run.steps];
  }

  private cancel(): void {
    if (this.stage !== 'sent') return;
    this.cancelling = this.channel.pooled?.backend.cancel().then(() => {
      this.cancelling = undefined;
      setTimeout(() => this.cancel(), CANCEL_AGAIN_MS);
    });
  }

  private async cleanUp(leftOpen: boolean): Promise<void> {
    await this.cancelling;
    const backend = this.channel.pooled?.backend;
    if (leftOpen) await backend?.run([ROLLBACK_STEP]).catch(() => backend.destroy());
  }

  private end(error: SqlError | undefined): void {
    const { channel } = this;
    this.stage = 'over';
    if (this.claim) channel.shard.pool.withdraw(this.claim);
    const isOpen = (channel.pooled?.backend.status ?? TransactionStatus.idle) !== TransactionStatus.idle;
    // A first run that fails may not have got as far as the transaction's savepoints, and leaves nothing to keep.
    const leftOpen = isOpen && (!channel.inTransaction || this.has(RunFlag.ends) || (this.isFirst && !!error));
    if (this.cancelling || leftOpen) void this.cleanUp(leftOpen).then(() => this.report(error));
    else this.report(error);
  }

  private report(error: SqlError | undefined): void {
    this.pass.end();
    this.onStarted?.(error);
    const status = this.channel.pooled?.backend.status ?? TransactionStatus.idle;
    const done: Done = { status, verdict: this.verdict, error };
    this.channel.finish(this, done);
  }
}

export function tableMoved(): SqlError {
  return retryable('could not serialize access: a table was converted, renamed or replaced meanwhile');
}
