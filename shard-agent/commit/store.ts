import type { Gid } from '../../common/transactions/names.ts';

export interface SqlStatement {
  readonly text: string;
  readonly values?: readonly string[];
}

/** The backend on which a client's transaction is open. */
export interface ClientBackend {
  readonly pid: number | undefined;
  /** Runs the statements in one round trip, and rejects with the first error. */
  run(statements: readonly SqlStatement[]): Promise<void>;
}

export interface Decision {
  readonly gid: Gid;
  readonly time: number;
  /** The shards that prepared, which the lead is not among. */
  readonly participants: readonly number[];
}

export interface StoredState {
  readonly ceiling: number;
  readonly prepared: readonly { readonly database: string; readonly gid: Gid }[];
}

/** A backend waits for a lock that another backend, or a prepared transaction, holds. */
export interface LockWait {
  readonly pid: number;
  readonly holder: number | Gid;
  readonly since: string;
}

/** All that transactions ask of a shard's PostgreSQL. "Durable" includes the standby. */
export interface Store {
  /** Ends the transactions that an earlier agent left open, then reads what it left behind. */
  takeOver(): Promise<StoredState>;
  raiseCeiling(ceiling: number): Promise<void>;
  /** Resolves once all that has been read so far is durable. It never does on a deposed primary. */
  awaitStandby(): Promise<void>;

  /** Runs the deferred constraints. Fails if the transaction has. */
  check(backend: ClientBackend): Promise<void>;
  commit(backend: ClientBackend): Promise<void>;
  prepare(backend: ClientBackend, gid: Gid): Promise<void>;
  /** Records the decision in the backend's transaction, and commits that durably. */
  decide(backend: ClientBackend, database: string, decision: Decision): Promise<void>;
  rollback(backend: ClientBackend): Promise<void>;
  isRunning(pid: number): Promise<boolean>;
  /** Durably ends a prepared transaction. Succeeds if it has ended already. */
  finish(database: string, gid: Gid, verb: 'COMMIT' | 'ROLLBACK'): Promise<void>;

  decidedTime(database: string, gid: Gid): Promise<number | undefined>;
  databases(): Promise<string[]>;
  /** Stands for the decisions that are committed now. */
  mark(): Promise<string>;
  /** The shards that the database's decisions name. */
  participants(database: string): Promise<number[]>;
  /** Deletes the decisions under the mark that name only the given shards, except those to keep. */
  deleteDecisions(database: string, mark: string, shards: readonly number[], keep: readonly Gid[]): Promise<void>;

  lockWaits(): Promise<LockWait[]>;
}
