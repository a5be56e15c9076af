import {
  type ChannelCall,
  type ClientIdentity,
  type Done,
  encodeError,
  Frame,
  type Run,
  RunFlag,
  type Step,
  WINDOW,
  writeDone,
} from '../../common/link/frames.ts';
import { type Link, linkLost } from '../../common/link/link.ts';
import { queryStep, ROLLBACK_STEP } from '../../common/link/steps.ts';
import { cutVoid, retryable } from '../../common/transactions/errors.ts';
import { failed, type Reply, type SessionRequest } from '../../common/transactions/messages.ts';
import { TransactionStatus } from '../../common/wire/backend-messages.ts';
import { cancelledByUser, SqlError } from '../../common/wire/sql-error.ts';
import type { CatalogVersion } from '../catalog/catalog-version.ts';
import type { Session } from '../commit/session.ts';
import type { Listener } from '../pool/backend.ts';
import type { Pooled } from '../pool/pool.ts';
import { Profile } from '../pool/profile.ts';
import { Execution } from './execution.ts';
import type { ServingShard } from './serving-shard.ts';

interface QueuedCall {
  readonly request: ChannelCall;
  readonly settle: (reply: Promise<unknown>) => void;
}

/** One client's requests to this shard, in order. It holds a backend only while it must. */
export class Channel {
  readonly shard: ServingShard;
  readonly session: Session;
  profile: Profile;
  pooled: Pooled | undefined;
  inTransaction = false;
  changingSchema = false;
  /** As its latest run said. */
  givesWay = false;
  /** Why the transaction's backend went away. */
  loss: SqlError | undefined;
  sequenceBackend: Pooled | undefined;
  execution: Execution | undefined;
  private readonly id: number;
  private readonly link: Link;
  private readonly queue: (Run | QueuedCall)[] = [];
  private cancelledEarly: Run | undefined;
  private check: { readonly error?: SqlError; readonly cancelled?: Promise<void> } | undefined;
  private knownCatalog: CatalogVersion | undefined;
  /** Calls, and requests of the agent's own, that are using the backend. */
  private busy = 0;
  private unacknowledged = 0;
  private closed = false;

  constructor(id: number, link: Link, shard: ServingShard, identity: ClientIdentity) {
    this.id = id;
    this.link = link;
    this.shard = shard;
    this.profile = new Profile(identity);
    this.session = shard.transactions.openSession({
      database: identity.database,
      pid: () => this.pooled?.backend.pid,
      run: (statements) => this.runOnBackend(statements.map(({ text, values }) => queryStep(text, values))),
      takeSnapshot: () => this.startStaged(),
      interrupt: (error) => this.interrupt(error),
      givesWay: () => this.givesWay,
    });
  }

  get catalog(): CatalogVersion {
    this.knownCatalog ??= this.shard.catalogOf(this.profile.identity.database);
    return this.knownCatalog;
  }

  submit(run: Run): void {
    this.queue.push(run);
    this.advance();
  }

  call(request: ChannelCall): Promise<unknown> {
    return new Promise((settle) => {
      this.queue.push({ request, settle });
      this.advance();
    });
  }

  /** A commit is never cancelled: an interrupted wait for the standby would pass for a success. */
  cancel(): void {
    const last = this.queue.at(-1);
    if (last && 'flags' in last && last.flags & RunFlag.staged) this.cancelledEarly = last;
    if (!((this.execution?.run.flags ?? 0) & RunFlag.ends)) this.interrupt(cancelledByUser());
  }

  /** The session's router may not be the one that took the CancelRequest, and may have more statements to send. */
  cancelForClient(): void {
    if (!this.closed) this.link.frame(Frame.cancel, this.id).end();
    this.cancel();
  }

  /** Has the router end the session. */
  lose(cause: SqlError): void {
    this.link.frame(Frame.lost, this.id).bytes(encodeError(cause)).end();
  }

  credit(bytes: number): void {
    this.unacknowledged -= bytes;
    if (this.unacknowledged < WINDOW) this.pooled?.backend.setPaused(false);
  }

  copyData(data: Buffer): void {
    const written = (): void => void this.link.frame(Frame.credit, this.id).int32(data.length).end();
    if (this.pooled) this.pooled.backend.copyData(data, written);
    else written();
  }

  close(): void {
    this.closed = true;
    for (const queued of this.queue.splice(0)) if ('request' in queued) queued.settle(Promise.reject(linkLost()));
    this.pooled?.backend.setPaused(false);
    this.cancel();
    this.advance();
  }

  begin(transaction: string): void {
    this.session.begin(transaction);
    this.inTransaction = true;
    this.loss = undefined;
  }

  hold(pooled: Pooled | undefined): void {
    this.pooled = pooled;
    if (pooled) pooled.backend.idleListener = this.idleListener;
  }

  soil(): void {
    if (this.pooled && !this.pooled.pinned) this.pooled.settings = undefined;
  }

  noteSchemaChange(): void {
    if (!this.changingSchema) this.catalog.openChanges++;
    this.changingSchema = true;
  }

  sendOutput(buffer: Buffer, from: number, to: number): void {
    if (this.closed) return;
    this.link.frame(Frame.output, this.id).bytes(buffer, from, to).end();
    this.unacknowledged += to - from;
    if (this.unacknowledged >= WINDOW) this.pooled?.backend.setPaused(true);
  }

  finish(execution: Execution, done: Done): void {
    if (execution !== this.execution) return;
    this.execution = undefined;
    const out = this.link.frame(Frame.done, this.id);
    writeDone(out, done);
    out.end();
    this.advance();
  }

  async runOnBackend(steps: readonly Step[]): Promise<void> {
    const backend = this.pooled?.backend;
    if (!backend) throw this.loss ?? retryable('the transaction is no longer open on one of its shards');
    this.busy++;
    try {
      backend.setPaused(false);
      await backend.run(steps);
      if (backend.skippedStandby) await this.shard.store.awaitStandby();
    } finally {
      this.busy--;
      this.advance();
    }
  }

  private readonly idleListener: Listener = {
    output: (buffer, from, to) => this.sendOutput(buffer, from, to),
    finished: (error) => {
      this.loss = error;
      this.advance();
    },
  };

  /** Of the steps of a commit only the deferred checks can be stopped, since they may wait for row locks. */
  private interrupt(error: SqlError): void {
    if (this.check && !this.check.cancelled) this.check = { error, cancelled: this.pooled?.backend.cancel() };
    this.execution?.interrupt(error);
  }

  private async checkDeferred(request: SessionRequest): Promise<Reply> {
    this.check = {};
    const reply = await this.session.handle(request);
    const { error, cancelled } = this.check;
    this.check = undefined;
    await cancelled;
    return error && reply.kind === 'failed' ? failed(error) : reply;
  }

  private startStaged(): Promise<void> {
    return new Promise((resolve, reject) => {
      const { execution } = this;
      if (!execution) return reject(cancelledByUser());
      execution.onStarted = (error) => (error ? reject(error) : resolve());
      execution.start();
    });
  }

  private advance(): void {
    if (this.busy > 0) return;
    const next = this.queue[0];
    // A staged run is started by the calls that follow it.
    const passesStaged = next && 'request' in next && (this.execution?.run.flags ?? 0) & RunFlag.staged;
    if (this.execution && !passesStaged) return;
    if (!this.execution) this.letGo();
    if (this.closed) return void this.shutDown();
    if (!next) return;
    this.queue.shift();
    if ('request' in next) {
      next.settle(this.answer(next.request));
      return;
    }
    this.givesWay = (next.flags & RunFlag.givesWay) !== 0;
    this.execution = new Execution(this, next);
    if (next === this.cancelledEarly) this.cancel();
    else if (next.flags & RunFlag.staged) this.advance();
    else this.execution.start();
  }

  private async answer(request: ChannelCall): Promise<unknown> {
    this.busy++;
    try {
      if (request.kind === 'catalog-change') return await this.shard.announce(this, request);
      // Its router disarms a cut only when that has failed.
      if (request.request.kind === 'disarm') this.execution?.interrupt(cutVoid());
      if (request.request.kind === 'check') return await this.checkDeferred(request.request);
      return await this.session.handle(request.request);
    } finally {
      this.busy--;
      this.advance();
    }
  }

  /** Gives up what the channel no longer needs. */
  private letGo(): void {
    const { pooled } = this;
    if (pooled && pooled.backend.status !== TransactionStatus.idle) return;
    if (this.inTransaction) this.session.end();
    this.inTransaction = false;
    if (this.changingSchema) this.catalog.openChanges--;
    this.changingSchema = false;
    if (!pooled || (pooled.pinned && pooled.backend.alive && !this.closed)) return;
    if (pooled.pinned && !this.closed) {
      const cause = this.loss ?? new SqlError('08006', 'the connection to the home shard was lost');
      this.lose(cause);
    }
    this.pooled = undefined;
    this.shard.pool.release(pooled, this.profile);
  }

  private async shutDown(): Promise<void> {
    // Never lowered again, since nothing follows.
    this.busy++;
    await this.session.close();
    const backend = this.pooled?.backend;
    if (backend && backend.status !== TransactionStatus.idle) {
      await backend.run([ROLLBACK_STEP]).catch(() => backend.destroy());
    }
    this.letGo();
    this.shard.channels.delete(this);
  }
}
