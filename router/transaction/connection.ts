import { type Done, RunFlag, type Step, Verdict } from '../../common/link/frames.ts';
import { queryStep, ROLLBACK_STEP, silentStep } from '../../common/link/steps.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import type { Characteristics } from '../planner/plan.ts';
import { isolationOf } from '../planner/session.ts';
import type { Settings } from '../session/settings.ts';
import type { Channels } from '../shards/channels.ts';
import { TextRows } from '../shards/receivers.ts';
import type { Receiver } from '../shards/shard-channel.ts';
import { commit } from './commit.ts';
import { Transaction } from './transaction.ts';
import { throwIfFailed, type Work } from './work.ts';

export interface Aside {
  readonly version?: number;
  /** It leaves something that must be rolled back unless it runs in the transaction itself. */
  readonly undo?: boolean;
  /** In the transaction itself, it makes a setting that outlasts it on the backend. */
  readonly soils?: boolean;
  readonly withoutSnapshot?: boolean;
}

/** For a statement that PostgreSQL is only to check, unless the transaction is open there. */
export const TRIAL: Aside = { undo: true, withoutSnapshot: true };

const START_TIME = `SELECT pg_catalog.to_json(pg_catalog.now()) OPERATOR(pg_catalog.#>>) '{}'`;

/** A session's connection to the group: its settings, its channels, and its transaction if it has one. */
export class Connection {
  readonly channels: Channels;
  readonly settings: Settings;
  transaction: Transaction | undefined;
  private readonly notices: Receiver;

  constructor(channels: Channels, settings: Settings, notices: Receiver) {
    this.channels = channels;
    this.settings = settings;
    this.notices = notices;
  }

  /** Where names are resolved and statements described. */
  get catalogShard(): number {
    const isBound = this.channels.pinned || this.transaction?.members.has(HOME_SHARD);
    return isBound ? HOME_SHARD : this.channels.shards.responsive();
  }

  get anyShard(): number {
    return this.transaction?.preferredShard ?? this.catalogShard;
  }

  get isolation(): Transaction['isolation'] {
    return (
      this.transaction?.isolation ?? isolationOf(this.settings.get('default_transaction_isolation') ?? 'read committed')
    );
  }

  begin(implicit: boolean, characteristics: Characteristics = {}): Transaction {
    this.transaction ??= new Transaction(this.channels, this.settings, implicit, {
      isolation: this.isolation,
      ...characteristics,
    });
    return this.transaction;
  }

  async commit(): Promise<void> {
    const { transaction, settings } = this;
    if (!transaction) return;
    const { coordinator, ids } = this.channels.shards;
    try {
      await commit(transaction, {
        coordinator,
        database: settings.identity.database,
        shards: ids,
        notices: this.notices,
      });
      if (!transaction.history.isEmpty) settings.keep(transaction.history.changes);
    } catch (error) {
      await transaction.rollBack();
      throw error;
    } finally {
      this.forget(transaction);
    }
  }

  async rollBack(): Promise<void> {
    const { transaction } = this;
    if (!transaction) return;
    this.forget(transaction);
    await transaction.rollBack();
  }

  /** Follows any error. */
  fail(): Promise<void> {
    return this.transaction && !this.transaction.implicit ? this.transaction.fail() : this.rollBack();
  }

  run(shard: number, work: Work, receiver: Receiver): Promise<Done> {
    return this.transaction ? this.transaction.run(shard, work, receiver) : this.runAlone(shard, work, receiver);
  }

  /** Asks a shard something with the session's settings, without making it join the transaction. */
  async aside(shard: number, steps: readonly Step[], receiver: Receiver, options: Aside = {}): Promise<Done> {
    const { transaction } = this;
    const { version, undo, soils, withoutSnapshot } = options;
    if (transaction?.members.has(shard)) {
      if (transaction.awaitsSnapshot && !withoutSnapshot) await transaction.takeSnapshot([shard]);
      return transaction.run(shard, { steps, version, withoutSnapshot, flags: soils ? RunFlag.soils : 0 }, receiver);
    }
    const opening = transaction ? transaction.opening() : undo ? [silentStep('BEGIN')] : [];
    const wrapped = opening.length > 0 ? [...opening, ...steps, ROLLBACK_STEP] : steps;
    // It may wait for a table here while the transaction holds that table elsewhere.
    const party = transaction && transaction.members.size > 0 ? transaction.id : undefined;
    return this.runAlone(
      shard,
      { steps: wrapped, version, party, flags: RunFlag.aside | RunFlag.repeatable },
      receiver,
    );
  }

  /** An `aside` that is sent again if its shard is lost or stalls. Without a shard it goes to any that answers. */
  async insist(shard: number | undefined, steps: readonly Step[], receiver: Receiver, options?: Aside): Promise<void> {
    const send = (): Promise<Done> => this.aside(shard ?? this.catalogShard, steps, receiver, options);
    const done = await send();
    throwIfFailed(done.verdict === Verdict.overtaken ? await send() : done);
  }

  async ask(shard: number | undefined, sql: string, values: readonly (string | null)[] = []): Promise<TextRows> {
    const rows = new TextRows();
    await this.insist(shard, [queryStep(sql, values)], rows);
    return rows;
  }

  /** What `now()` is for the statement about to run. */
  async time(): Promise<string> {
    const { transaction } = this;
    if (!transaction) return (await this.ask(undefined, START_TIME)).value;
    if (transaction.time === undefined) {
      const shard = this.anyShard;
      if (transaction.awaitsSnapshot) await transaction.takeSnapshot([shard]);
      const rows = new TextRows();
      throwIfFailed(await transaction.run(transaction.firstShard ?? shard, { steps: [queryStep(START_TIME)] }, rows));
      transaction.time = rows.value;
    }
    return transaction.time;
  }

  private runAlone(shard: number, work: Work, receiver: Receiver): Promise<Done> {
    const { steps, footprint, flags = 0, version = 0, since = 0, party = '' } = work;
    const urgent = this.transaction && this.transaction.members.size > 0 ? RunFlag.urgent : 0;
    return this.channels
      .to(shard)
      .run({ flags: flags | urgent, version, since, begins: party, footprint, steps }, receiver);
  }

  private forget(transaction: Transaction): void {
    this.transaction = undefined;
    transaction.releaseSnapshots();
    this.settings.showTransaction([]);
  }
}
