import { type Footprint, READS_EVERYTHING } from '../../common/transactions/footprint.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Snapshot } from './database.ts';
import type { RemoteChannel, Router } from './group.ts';
import type { History, Rows } from './history.ts';
import { DATABASE } from './model-store.ts';

const TABLE = 1;

function footprintOf(reads: readonly number[], writes: readonly number[] = []): Footprint {
  const accesses = [...new Set([...reads, ...writes])].map((key) => ({
    table: TABLE,
    key,
    write: writes.includes(key),
  }));
  return { accesses, oneRow: accesses.length === 1 };
}

interface TransactionOptions {
  readonly reads?: Rows;
  readonly deferred?: boolean;
  /** With one shard, the agent commits without the coordinator. */
  readonly fastPath?: boolean;
}

/** One request of a client, as a router's session would carry it out, recorded in the history. */
export class Client {
  readonly #router: Router;
  readonly #history: History;
  readonly #name: string;
  readonly #channels = new Map<number, RemoteChannel>();

  constructor(router: Router, history: History) {
    this.#router = router;
    this.#history = history;
    this.#name = String(history.moment());
  }

  async read(shard: number, rows: readonly number[]): Promise<void> {
    const start = this.#history.moment();
    const snapshot = await this.#channel(shard).call((channel) => channel.statement({ footprint: footprintOf(rows) }));
    this.#history.addRead(`read${this.#name}`, start, new Map([[shard, rows]]), new Map([[shard, snapshot]]));
  }

  /** What it reads is one operation and its commit another, as under READ COMMITTED. */
  async autocommit(shard: number, rows: readonly number[], reads: readonly number[]): Promise<void> {
    const write = this.#history.startWrite(`update${this.#name}`, new Map([[shard, rows]]));
    const statement = { footprint: footprintOf(reads, rows), write: { writer: write.name, rows } };
    const snapshot = await this.#channel(shard).call((channel) => channel.statement(statement));
    this.#history.endWrite(write, 'committed');
    this.#history.addRead(`read${this.#name}`, write.start, new Map([[shard, reads]]), new Map([[shard, snapshot]]));
  }

  /** Writes shard by shard, may then read in a cut, and commits. */
  async transaction(rows: Rows, options: TransactionOptions = {}): Promise<void> {
    const { coordinator } = this.#router;
    const transaction = coordinator.newTransactionId();
    const writer = `transaction${this.#name}`;
    for (const [shard, each] of rows) {
      await this.#channel(shard).call((channel) => {
        channel.session.begin(transaction);
        return channel.statement({ footprint: footprintOf([], each), write: { writer, rows: each } });
      });
    }
    for (const shard of options.reads?.keys() ?? []) {
      if (!rows.has(shard)) await this.#channel(shard).call(({ session }) => session.begin(transaction));
    }
    if (options.reads) await this.cut(options.reads);
    await this.#commit(writer, rows, transaction, options);
  }

  /** An UPDATE on several shards: it starts in a cut, and takes its row locks after it. */
  async updateInCut(rows: Rows): Promise<void> {
    const transaction = this.#router.coordinator.newTransactionId();
    const writer = `transaction${this.#name}`;
    for (const shard of rows.keys()) await this.#channel(shard).call(({ session }) => session.begin(transaction));
    await this.cut(rows, footprintOf([], [...rows.values()].flat()));
    for (const [shard, each] of rows) await this.#channel(shard).call((channel) => channel.write(writer, each));
    await this.#commit(writer, rows, transaction, {});
  }

  async cut(rows: Rows, footprint = footprintOf([...rows.values()].flat())): Promise<void> {
    const start = this.#history.moment();
    const channels = [...rows.keys()].map((shard) => this.#channel(shard));
    await this.#router.coordinator.cut({ channels, footprint, reset: async () => {} });
    const end = this.#history.moment();
    const snapshots = new Map<number, Snapshot>();
    for (const { shard, call } of channels) snapshots.set(shard, await call((channel) => channel.cutSnapshot));
    this.#history.reads.push({ name: `cut${this.#name}`, start, end, rows, snapshots });
  }

  /** Reads every shard that made the cut, as a REPEATABLE READ transaction might. */
  async shared(rows: Rows, required: readonly number[]): Promise<void> {
    const start = this.#history.moment();
    const request = { database: DATABASE, footprint: READS_EVERYTHING, required, optional: [...rows.keys()] };
    const shared = await this.#router.coordinator.snapshots(request);
    const end = this.#history.moment();
    try {
      const snapshots = new Map<number, Snapshot>();
      for (const shard of rows.keys()) {
        const name = shared.on(shard);
        if (name) snapshots.set(shard, await this.#router.importSnapshot(shard, name));
      }
      this.#history.reads.push({ name: `shared${this.#name}`, start, end, rows, snapshots });
    } finally {
      shared.release();
    }
  }

  close(): void {
    for (const channel of this.#channels.values()) channel.close();
  }

  async #commit(writer: string, rows: Rows, transaction: string, options: TransactionOptions): Promise<void> {
    const writers = [...rows.keys()].map((shard) => this.#channel(shard));
    const holders = [...this.#channels.values()].filter(({ shard }) => !rows.has(shard));
    const write = this.#history.startWrite(writer, rows);
    if (options.fastPath && this.#channels.size === 1) {
      await writers[0]?.call((channel) => channel.localCommit());
    } else {
      const request = { transaction, database: DATABASE, writers, holders, deferred: options.deferred ?? false };
      await this.#router.coordinator.commit(request).catch((error) => {
        if (!(error instanceof SqlError && error.code === '08007')) this.#history.endWrite(write, 'aborted');
        throw error;
      });
    }
    this.#history.endWrite(write, 'committed');
  }

  #channel(shard: number): RemoteChannel {
    const channel = this.#channels.get(shard) ?? this.#router.openChannel(shard);
    this.#channels.set(shard, channel);
    return channel;
  }
}
