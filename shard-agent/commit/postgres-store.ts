import { createHash } from 'node:crypto';
import { arrayText, quoteLiteral } from '../../common/sql-text.ts';
import { GID_PREFIX, type Gid } from '../../common/transactions/names.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { LOCK_WAITS } from '../deadlock/lock-waits.ts';
import { COMMIT_SCHEMA_VERSION } from './schema.ts';
import type { ClientBackend, Decision, LockWait, SqlStatement, Store, StoredState } from './store.ts';

export type TextRow = Readonly<Record<string, string | null>>;

/** Runs one statement in autocommit on one of the agent's own connections. Its errors carry a SQLSTATE as `code`. */
export type SuperuserQuery = (database: string, text: string, values?: readonly string[]) => Promise<TextRow[]>;

// Comes first in every batch. It fails in a failed transaction, where COMMIT and PREPARE would quietly roll back, and
// it runs the deferred triggers before synchronous_commit is set, which they could otherwise undo.
const CHECK: SqlStatement = { text: 'SET CONSTRAINTS ALL IMMEDIATE' };
const COMMIT: SqlStatement = { text: 'COMMIT' };

const NO_SUCH_OBJECT = '42704';
const NO_SUCH_TABLE = '42P01';

const END_LEFTOVERS = `
SELECT pg_terminate_backend(pid, 5000)::text AS ended, pid::text FROM pg_stat_activity
WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
  AND (backend_xid IS NOT NULL OR state LIKE 'idle in transaction%')`;

export class PostgresStore implements Store {
  readonly #query: SuperuserQuery;
  readonly #stateDatabase: string;
  readonly #tokenKeys = new Map<string, string>();
  #lastWrite = Promise.resolve();
  #nextWrite: Promise<void> | undefined;

  /** The clock's ceiling lives in `stateDatabase`, which must never be dropped. */
  constructor(query: SuperuserQuery, stateDatabase: string) {
    this.#query = query;
    this.#stateDatabase = stateDatabase;
  }

  /** Another database may take the name, and will have another key. */
  forgetDatabase(database: string): void {
    this.#tokenKeys.delete(database);
  }

  async takeOver(): Promise<StoredState> {
    this.#tokenKeys.clear();
    for (const { ended, pid } of await this.#shardQuery(END_LEFTOVERS)) {
      if (ended !== 'true' && (await this.isRunning(Number(pid)))) {
        throw new Error(`backend ${pid} is still in a transaction from before, and would not end`);
      }
    }
    const state = await this.#state(this.#stateDatabase);
    const prepared = await this.#shardQuery('SELECT database::text, gid FROM pg_prepared_xacts WHERE gid ^@ $1', [
      GID_PREFIX,
    ]);
    return {
      ceiling: Number(state.clock_ceiling),
      prepared: prepared.map((row) => ({ database: String(row.database), gid: String(row.gid) })),
    };
  }

  async raiseCeiling(ceiling: number): Promise<void> {
    await this.#shardQuery('UPDATE tranche.commit_state SET clock_ceiling = greatest(clock_ceiling, $1)', [
      String(ceiling),
    ]);
  }

  /**
   * A commit waits for the standby to flush all the log before it. Callers share the next one, so that they do not
   * use up the agent's connections while the standby is away.
   */
  awaitStandby(): Promise<void> {
    this.#nextWrite ??= this.#lastWrite.then(() => {
      const write = this.raiseCeiling(0);
      this.#nextWrite = undefined;
      this.#lastWrite = write.catch(() => {});
      return write;
    });
    return this.#nextWrite;
  }

  check(backend: ClientBackend): Promise<void> {
    return backend.run([CHECK]);
  }

  commit(backend: ClientBackend): Promise<void> {
    return backend.run([CHECK, COMMIT]);
  }

  prepare(backend: ClientBackend, gid: Gid): Promise<void> {
    const prepare = { text: `PREPARE TRANSACTION ${quoteLiteral(gid)}` };
    return backend.run([CHECK, { text: 'SET LOCAL synchronous_commit = on' }, prepare]);
  }

  async decide(backend: ClientBackend, database: string, { gid, time, participants }: Decision): Promise<void> {
    const key = this.#tokenKeys.get(database) ?? String((await this.#state(database)).token_key);
    this.#tokenKeys.set(database, key);
    const values = [gid, String(time), `{${participants.join()}}`];
    values.push(
      createHash('sha256')
        .update(`${values.join(' ')} ${key}`)
        .digest('hex'),
    );
    try {
      await backend.run([CHECK, { text: 'SELECT tranche.decide($1, $2, $3, $4)', values }, COMMIT]);
    } catch (error) {
      this.forgetDatabase(database);
      // With log_parameter_max_length_on_error, which any client can set, the context would show the token.
      throw error instanceof SqlError ? error.with({ where: undefined }) : error;
    }
  }

  rollback(backend: ClientBackend): Promise<void> {
    return backend.run([{ text: 'ROLLBACK' }]);
  }

  async isRunning(pid: number): Promise<boolean> {
    return (await this.#shardQuery('SELECT pid::text FROM pg_stat_activity WHERE pid = $1', [String(pid)])).length > 0;
  }

  async finish(database: string, gid: Gid, verb: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    try {
      await this.#query(database, `${verb} PREPARED ${quoteLiteral(gid)}`);
    } catch (error) {
      if (!hasCode(error, NO_SUCH_OBJECT)) throw error;
      // An earlier attempt ended it, and may have been cut off while it waited for the standby.
      await this.awaitStandby();
    }
  }

  async decidedTime(database: string, gid: Gid): Promise<number | undefined> {
    const [row] = await this.#query(database, 'SELECT commit_time::text FROM tranche.decisions WHERE gid = $1', [gid]);
    return row && Number(row.commit_time);
  }

  async databases(): Promise<string[]> {
    const rows = await this.#shardQuery(
      'SELECT datname::text FROM pg_database WHERE datallowconn AND NOT datistemplate',
    );
    return rows.map((row) => String(row.datname));
  }

  async mark(): Promise<string> {
    const [row] = await this.#shardQuery('SELECT pg_current_snapshot()::text AS mark');
    return String(row?.mark);
  }

  async participants(database: string): Promise<number[]> {
    try {
      const rows = await this.#query(
        database,
        'SELECT DISTINCT unnest(participants)::text AS id FROM tranche.decisions',
      );
      return rows.map((row) => Number(row.id));
    } catch (error) {
      if (hasCode(error, NO_SUCH_TABLE)) return [];
      throw error;
    }
  }

  async deleteDecisions(
    database: string,
    mark: string,
    shards: readonly number[],
    keep: readonly Gid[],
  ): Promise<void> {
    await this.#query(
      database,
      'DELETE FROM tranche.decisions WHERE pg_visible_in_snapshot(made_by, $1) AND participants <@ $2 AND gid <> ALL ($3)',
      [mark, `{${shards.join()}}`, arrayText(keep)],
    );
  }

  async lockWaits(): Promise<LockWait[]> {
    const rows = await this.#shardQuery(LOCK_WAITS);
    return rows.map((row) => ({ pid: Number(row.pid), holder: row.gid ?? Number(row.holder), since: `${row.since}` }));
  }

  async #state(database: string): Promise<TextRow> {
    const text = 'SELECT version::text, token_key, clock_ceiling::text FROM tranche.commit_state';
    const [state] = await this.#query(database, text);
    if (state?.version === String(COMMIT_SCHEMA_VERSION)) return state;
    throw new Error(
      `database "${database}" keeps its commits in format ${state?.version}, ` +
        `and this version of Tranche reads only format ${COMMIT_SCHEMA_VERSION}`,
    );
  }

  #shardQuery(text: string, values?: readonly string[]): Promise<TextRow[]> {
    return this.#query(this.#stateDatabase, text, values);
  }
}

function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && 'code' in error && error.code === code;
}
