import { sleep } from '../../common/clock/time.ts';
import type { Gid } from '../../common/transactions/names.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Decision, LockWait } from '../../shard-agent/commit/store.ts';
import type { Environment } from './process.ts';

/** How many writes each row had had. */
export type Snapshot = readonly number[];

/** A transaction's locks, and the name that it appends to the rows that it has locked. */
export class Work {
  readonly rows = new Set<number>();
  writer = '';
  holder: number | Gid;

  constructor(pid: number) {
    this.holder = pid;
  }
}

export class Backend {
  readonly pid: number;
  work: Work;
  failed = false;
  connected = true;
  busy = 0;
  cancelled: SqlError | undefined;
  lose: (() => void) | undefined;
  waiting: { readonly row: number; readonly since: string; wake(): void } | undefined;

  constructor(pid: number) {
    this.pid = pid;
    this.work = new Work(pid);
  }
}

/** A model of one PostgreSQL. A row is the list of those who wrote it, so the final state gives the order of writes. */
export class Database {
  readonly rows: string[][];
  readonly prepared = new Map<Gid, Work>();
  readonly decisions = new Map<Gid, Decision & { readonly serial: number }>();
  readonly backends = new Map<number, Backend>();
  readonly locks = new Map<number, Work>();
  ceiling = 0;
  serial = 0;
  /** Counts restarts; undefined while it is down. */
  life: number | undefined = 0;
  readonly #environment: Environment;

  constructor(environment: Environment, rows: number) {
    this.#environment = environment;
    this.rows = Array.from({ length: rows }, () => []);
  }

  connect(): Backend {
    const backend = new Backend(++this.serial);
    if (this.life !== undefined) this.backends.set(backend.pid, backend);
    return backend;
  }

  /** The backend finishes what it was sent, and then exits. */
  disconnect(backend: Backend): void {
    backend.connected = false;
    backend.lose?.();
    if (backend.busy === 0 || backend.waiting) this.terminate(backend);
  }

  terminate(backend: Backend): void {
    this.backends.delete(backend.pid);
    this.rollback(backend);
    backend.waiting?.wake();
  }

  crash(): void {
    this.life = undefined;
    for (const backend of this.backends.values()) this.terminate(backend);
  }

  restart(): void {
    this.life = ++this.serial;
  }

  /** A round trip whose effect comes at some moment within it. */
  async query<T>(effect: () => T | Promise<T>): Promise<T> {
    const { life } = this;
    await this.pause();
    if (life === undefined || life !== this.life) throw new SqlError('08006', 'PostgreSQL is down');
    const result = await effect();
    await this.pause();
    if (life !== this.life) throw new SqlError('08006', 'PostgreSQL went down');
    return result;
  }

  async on<T>(backend: Backend, effect: () => T | Promise<T>): Promise<T> {
    if (!backend.connected) throw new SqlError('08006', 'the connection is closed');
    backend.busy++;
    backend.cancelled = undefined;
    const running = this.query(() => {
      this.#assertAlive(backend);
      return effect();
    }).finally(() => {
      if (--backend.busy === 0 && !backend.connected) this.terminate(backend);
    });
    // The agent can lose the connection long before the backend has finished.
    return new Promise((resolve, reject) => {
      backend.lose = () => reject(new SqlError('08006', 'the connection was lost'));
      running.then(resolve, reject);
    });
  }

  pause(): Promise<void> {
    return sleep(this.#environment.time, this.#environment.delay());
  }

  snapshot(): Snapshot {
    return this.rows.map((row) => row.length);
  }

  async write(backend: Backend, writer: string, rows: readonly number[]): Promise<void> {
    backend.work.writer = writer;
    // In one order, since deadlocks within a shard are PostgreSQL's to solve.
    for (const row of [...rows].sort()) {
      const since = String(++this.serial);
      while (this.locks.has(row) && !backend.cancelled) {
        await new Promise<void>((wake) => {
          backend.waiting = { row, since, wake };
        });
        backend.waiting = undefined;
        this.#assertAlive(backend);
      }
      if (backend.cancelled) {
        this.rollback(backend);
        backend.failed = true;
        throw backend.cancelled;
      }
      this.locks.set(row, backend.work);
      backend.work.rows.add(row);
    }
  }

  cancel(backend: Backend, error: SqlError): void {
    backend.cancelled = error;
    backend.waiting?.wake();
  }

  /** Takes the backend's transaction off it, to commit or prepare. */
  detach(backend: Backend): Work {
    this.check(backend);
    const { work } = backend;
    backend.work = new Work(backend.pid);
    return work;
  }

  check(backend: Backend): void {
    if (backend.failed) throw new SqlError('25P02', 'current transaction is aborted');
  }

  commit(work: Work): void {
    for (const row of work.rows) this.rows[row]?.push(work.writer);
    this.unlock(work);
  }

  rollback(backend: Backend): void {
    backend.failed = false;
    this.unlock(this.detach(backend));
  }

  unlock(work: Work): void {
    for (const row of work.rows) this.locks.delete(row);
    for (const { waiting } of this.backends.values()) if (waiting && work.rows.has(waiting.row)) waiting.wake();
  }

  lockWaits(): LockWait[] {
    return [...this.backends.values()].flatMap(({ pid, waiting }) => {
      const holder = waiting && this.locks.get(waiting.row)?.holder;
      return waiting && holder !== undefined ? [{ pid, holder, since: waiting.since }] : [];
    });
  }

  #assertAlive(backend: Backend): void {
    if (!this.backends.has(backend.pid)) throw new SqlError('08006', 'the backend is gone');
  }
}
