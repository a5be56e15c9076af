import { overtaken } from '../../common/transactions/errors.ts';
import type { Footprint } from '../../common/transactions/footprint.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Session } from '../../shard-agent/commit/session.ts';
import type { ShardTransactions } from '../../shard-agent/commit/transactions.ts';
import type { Pass } from '../../shard-agent/gate/parties.ts';
import type { Backend, Database, Snapshot } from './database.ts';
import { DATABASE } from './model-store.ts';
import type { Process } from './process.ts';

export interface Statement {
  readonly footprint: Footprint;
  readonly write?: { readonly writer: string; readonly rows: readonly number[] };
}

/** The agent's end of a client's channel: it drives a production session as the data path does. */
export class Channel {
  readonly session: Session;
  readonly backend: Backend;
  /** What the statement of the last cut saw. */
  cutSnapshot: Snapshot = [];
  readonly #database: Database;
  readonly #process: Process;
  #queue: Promise<unknown> = Promise.resolve();
  #held: (() => void) | undefined;
  #closed = false;

  constructor(transactions: ShardTransactions, database: Database, process: Process) {
    this.#database = database;
    this.#process = process;
    this.backend = database.connect();
    this.session = transactions.openSession({
      database: DATABASE,
      pid: () => this.backend.pid,
      run: () => Promise.reject(new Error('the model runs no SQL')),
      takeSnapshot: async () => {
        this.cutSnapshot = await this.#run(() => database.snapshot());
      },
      interrupt: (error) => database.cancel(this.backend, error),
    });
  }

  inTurn<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.#queue.then(() => (this.#closed ? Promise.reject(new SqlError('08006', 'closed')) : work()));
    this.#queue = result.catch(() => {});
    return result;
  }

  statement({ footprint, write }: Statement): Promise<Snapshot> {
    const database = this.#database;
    const autocommit = this.session.transactionId === undefined;
    return this.#through(this.session.statement(footprint), async () => {
      const snapshot = database.snapshot();
      if (write) await database.write(this.backend, write.writer, write.rows);
      if (write && autocommit) await this.#commit();
      return snapshot;
    });
  }

  /** The rest of a statement that started in a cut. */
  write(writer: string, rows: readonly number[]): Promise<void> {
    return this.#run(() => this.#database.write(this.backend, writer, rows));
  }

  async localCommit(): Promise<void> {
    await this.#through(this.session.localCommit(), () => this.#commit());
    this.session.end();
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#held?.();
    await this.session.close();
    this.#database.disconnect(this.backend);
  }

  async #through<T>(pass: Pass, effect: () => T | Promise<T>): Promise<T> {
    try {
      await new Promise<void>((resolve, reject) => {
        this.#held = () => reject(new SqlError('08006', 'closed'));
        pass.wait((error) => (error ? reject(error) : resolve()));
      });
      const result = await this.#run(effect);
      if (!pass.answered()) throw overtaken();
      return result;
    } catch (error) {
      // A backend whose connection is lost may yet commit, so its pass stands until it has exited.
      while (this.backend.busy > 0) await this.#process.receive(this.#database.pause());
      throw error;
    } finally {
      pass.end();
    }
  }

  async #commit(): Promise<void> {
    await this.#database.pause();
    this.#database.commit(this.#database.detach(this.backend));
  }

  #run<T>(effect: () => T | Promise<T>): Promise<T> {
    return this.#process.receive(this.#database.on(this.backend, effect));
  }
}
