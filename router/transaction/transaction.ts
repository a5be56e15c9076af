import { type CatalogChange, type Done, RunFlag, type Step, Verdict } from '../../common/link/frames.ts';
import { ROLLBACK_STEP, silentStep } from '../../common/link/steps.ts';
import { quoteLiteral, quoteName } from '../../common/sql-text.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { retryable } from '../../common/transactions/errors.ts';
import { type Footprint, READS_EVERYTHING } from '../../common/transactions/footprint.ts';
import { TransactionStatus } from '../../common/wire/backend-messages.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { SharedSnapshots } from '../coordinator/shared-cuts.ts';
import { Effect } from '../planner/effects.ts';
import type { Characteristics, Isolation } from '../planner/plan.ts';
import type { Settings } from '../session/settings.ts';
import type { Channels } from '../shards/channels.ts';
import { IGNORE, type Receiver, type ShardChannel } from '../shards/shard-channel.ts';
import { characteristicsSql, type Entry, entrySql, History } from './history.ts';
import { importFailed, throwIfFailed, type Work } from './work.ts';

/** A shard on which the transaction is open. */
export interface Member {
  readonly channel: ShardChannel;
  wrote: boolean;
  holdsLocks: boolean;
  hasSnapshot: boolean;
  /** Tidying that goes with the next run. */
  readonly deferred: Step[];
}

/**
 * One client transaction. A shard joins when it is first needed, by repeating the transaction's history. `implicit`
 * is for the block that PostgreSQL puts around a statement, a pipeline or a string of several statements.
 */
export class Transaction {
  readonly id: string;
  readonly members = new Map<number, Member>();
  readonly history = new History();
  /** Which shard each open cursor is on, and its query. */
  readonly cursors = new Map<string, { readonly shard: number; readonly query: string }>();
  implicit: boolean;
  failed = false;
  characteristics: Characteristics & { readonly isolation: Isolation };
  /** What its commit must tell the agents, once it has changed the schema. */
  schemaChange: Omit<CatalogChange, 'kind'> | undefined;
  /** The catalog version at its snapshot, under REPEATABLE READ and SERIALIZABLE. */
  since = 0;
  /** The catalog version of its latest statement. */
  version = 0;
  hasDeferrable = false;
  /** It has made a setting that outlasts it on the backends. */
  soils = false;
  /** Its statement can be tried again after a deadlock. */
  givesWay = false;
  /** Its start time as text, once another shard than the first has needed it. */
  time: string | undefined;
  private readonly channels: Channels;
  private readonly settings: Settings;
  private snapshots: SharedSnapshots | undefined;
  private serializedOn: number | undefined;
  /** A shard has rolled it back, so no savepoint can save it. */
  private broken = false;

  constructor(
    channels: Channels,
    settings: Settings,
    implicit: boolean,
    characteristics: Transaction['characteristics'],
  ) {
    this.id = channels.shards.coordinator.newTransactionId();
    this.channels = channels;
    this.settings = settings;
    this.implicit = implicit;
    this.characteristics = characteristics;
  }

  get isolation(): Isolation {
    return this.characteristics.isolation;
  }

  /** The shard that it joined first, whose `now()` is the transaction's. */
  get firstShard(): number | undefined {
    for (const shard of this.members.keys()) return shard;
    return undefined;
  }

  /** Where work that any shard could do is cheapest. */
  get preferredShard(): number | undefined {
    return this.serializedOn ?? this.firstShard;
  }

  get awaitsSnapshot(): boolean {
    return this.isolation === 'repeatable read' && !this.snapshots;
  }

  get hasQueried(): boolean {
    return this.snapshots !== undefined || [...this.members.values()].some(({ hasSnapshot }) => hasSnapshot);
  }

  /** Cuts all shards that answer, since it cannot know which it will touch. */
  async takeSnapshot(required: readonly number[]): Promise<void> {
    const { shards } = this.channels;
    const { database } = this.settings.identity;
    this.since = this.version;
    this.snapshots = await this.channels.snapshots({
      database,
      footprint: READS_EVERYTHING,
      required,
      optional: shards.responsiveIds,
    });
  }

  /** No snapshot can be imported inside a savepoint, so the shards that have only locked tables import theirs first. */
  async importOnMembers(): Promise<void> {
    if (this.isolation !== 'repeatable read') return;
    const shards = [...this.members].filter(([, { hasSnapshot }]) => !hasSnapshot).map(([shard]) => shard);
    if (shards.length > 0 && this.awaitsSnapshot) await this.takeSnapshot(shards);
    for (const shard of shards) throwIfFailed(await this.run(shard, { steps: [] }, IGNORE));
  }

  /** Lets a first statement that was planned with an old catalog start again. */
  forgetUnusedSnapshot(): void {
    if ([...this.members.values()].some(({ hasSnapshot }) => hasSnapshot)) return;
    this.releaseSnapshots();
    this.snapshots = this.serializedOn = undefined;
    this.since = 0;
  }

  releaseSnapshots(): void {
    this.snapshots?.release();
  }

  /** Declares that a statement reads or writes rows on these shards. */
  touch(shards: readonly number[]): void {
    if (this.isolation !== 'serializable') return;
    this.since ||= this.version;
    for (const shard of shards) {
      this.serializedOn ??= shard;
      if (shard === this.serializedOn) continue;
      throw unsupported(
        'a SERIALIZABLE transaction cannot use more than one shard',
        'Keep it to one shard key, or use REPEATABLE READ.',
      );
    }
  }

  /** What a shard runs to be in the transaction's state, apart from its snapshot. */
  opening(afterBegin: readonly Step[] = []): Step[] {
    const begin = silentStep(`BEGIN ${characteristicsSql(this.characteristics)}`);
    return [begin, ...afterBegin, ...this.history.statements().map((sql) => silentStep(sql))];
  }

  async run(shard: number, work: Work, receiver: Receiver): Promise<Done> {
    const known = this.members.get(shard);
    const takesSnapshot = !known?.hasSnapshot && (!work.withoutSnapshot || (!known && this.snapshots !== undefined));
    const imports = takesSnapshot && this.isolation === 'repeatable read' ? [this.importStep(shard)] : [];
    const member = known ?? {
      channel: this.channels.to(shard),
      wrote: false,
      holdsLocks: false,
      hasSnapshot: false,
      deferred: [],
    };
    const before = known ? [...imports, ...known.deferred] : this.opening(imports);
    const effects = work.effects ?? 0;
    const writes = (effects & Effect.writes) !== 0;
    let flags = (work.flags ?? 0) | (known ? RunFlag.inTransaction : 0) | (this.soils ? RunFlag.soils : 0);
    if (this.members.size > 0) flags |= RunFlag.urgent;
    if (this.givesWay) flags |= RunFlag.givesWay;
    if (this.isolation === 'repeatable read' && !writes) flags |= RunFlag.pastGate;
    const isNative = takesSnapshot && this.isolation === 'serializable';
    if (isNative) flags &= ~RunFlag.repeatable;

    this.members.set(shard, member);
    const done = await member.channel.run(
      {
        flags,
        version: work.version ?? 0,
        since: work.since ?? 0,
        begins: known ? '' : this.id,
        footprint: this.footprintFor(work.footprint, isNative),
        steps: before.length > 0 ? [...before, ...work.steps] : work.steps,
      },
      receiver,
    );
    if (done.status === TransactionStatus.idle) {
      this.members.delete(shard);
      if (known) this.broken = true;
    } else if (done.verdict !== Verdict.stale) {
      member.wrote ||= writes;
      member.holdsLocks ||= (effects & Effect.locksRows) !== 0;
      member.hasSnapshot ||= takesSnapshot;
      member.deferred.length = 0;
    }
    if (imports.length === 0 || !importFailed(done)) return done;
    this.broken = true;
    return { ...done, error: snapshotLost(shard) };
  }

  /** Runs a statement that changes the transaction's state on every shard that has joined, and on those that will. */
  async record(entry: Entry, ranOn?: number): Promise<void> {
    this.history.add(entry);
    if (entry.kind === 'setting') {
      this.soils ||= !entry.change.local;
      this.settings.showTransaction(this.history.changes);
    }
    await this.everywhere(entrySql(entry), ranOn);
  }

  async release(name: string): Promise<void> {
    this.history.release(name);
    await this.everywhere(`RELEASE ${quoteName(name)}`);
  }

  async rollBackTo(name: string): Promise<void> {
    this.history.rollBackTo(name);
    if (this.broken) throw retryable('the transaction has been rolled back on one of its shards');
    this.settings.showTransaction(this.history.changes);
    await this.everywhere(`ROLLBACK TO ${quoteName(name)}`);
  }

  /** Undoes on every shard what PostgreSQL undoes at an error, so that its locks go at once. */
  async fail(): Promise<void> {
    if (this.failed) return;
    this.failed = true;
    const savepoint = this.history.lastSavepoint;
    if (savepoint === undefined || this.broken) return this.rollBack();
    await this.rollBackTo(savepoint).catch(() => this.rollBack());
  }

  async rollBack(): Promise<void> {
    const members = [...this.members.values()];
    this.members.clear();
    this.broken = true;
    this.settings.showTransaction([]);
    await Promise.all(members.map(({ channel }) => endOn(channel, ROLLBACK_STEP)));
  }

  async everywhere(sql: string, except?: number): Promise<void> {
    const work = { steps: [silentStep(sql)], withoutSnapshot: true };
    const shards = [...this.members.keys()].filter((shard) => shard !== except);
    const dones = await Promise.all(shards.map((shard) => this.run(shard, work, IGNORE)));
    for (const done of dones) throwIfFailed(done);
  }

  private footprintFor(footprint: Footprint | undefined, takesNativeSnapshot: boolean): Footprint | undefined {
    // A native snapshot covers every table, whichever its first statement names.
    if (takesNativeSnapshot) {
      return { accesses: [...(footprint?.accesses ?? []), ...READS_EVERYTHING.accesses], oneRow: false };
    }
    // A statement that takes no snapshot of its own needs no fence, like one that looks at one row.
    const needsNoFence = footprint && !footprint.oneRow && this.isolation !== 'read committed';
    return needsNoFence ? { accesses: footprint.accesses, oneRow: true } : footprint;
  }

  private importStep(shard: number): Step {
    const name = this.snapshots?.on(shard);
    if (name === undefined) throw snapshotLost(shard);
    return silentStep(`SET TRANSACTION SNAPSHOT ${quoteLiteral(name)}`);
  }
}

export function endOn(channel: ShardChannel, step: Step, flags = 0, receiver: Receiver = IGNORE): Promise<Done> {
  const run = { version: 0, since: 0, begins: '', footprint: undefined, steps: [step] };
  return channel.run({ ...run, flags: flags | RunFlag.inTransaction | RunFlag.ends }, receiver);
}

function snapshotLost(shard: number): ReturnType<typeof retryable> {
  const which = shard === HOME_SHARD ? 'the home shard' : `shard ${shard}`;
  return retryable(`could not serialize access: ${which} does not have this transaction's snapshot`);
}
