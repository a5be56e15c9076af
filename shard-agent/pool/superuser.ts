import pg from 'pg';
import { retryable } from '../../common/transactions/errors.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { TextRow } from '../commit/postgres-store.ts';
import { SUPERUSER } from '../postgres/configuration.ts';

const CONNECTIONS_PER_DATABASE = 6;

/** A database's owner can set defaults for every role, and none of them may reach the agent's own work. */
const FIXED_SETTINGS = [
  'search_path=pg_catalog',
  'role=none',
  'synchronous_commit=on',
  'default_transaction_read_only=off',
  'default_transaction_isolation=read\\ committed',
  'statement_timeout=0',
  'lock_timeout=0',
  'idle_in_transaction_session_timeout=0',
  'idle_session_timeout=0',
];

/** An error on one of these connections may reach a client, to which a lost one is a reason to try again. */
export function throwForClient(error: Error): never {
  const code = error instanceof pg.DatabaseError ? error.code : undefined;
  if (code && !/^(08|57P)/.test(code)) throw new SqlError(code, error.message);
  throw retryable(`the connection to a shard's PostgreSQL was lost: ${error.message}`);
}

/** The agent's own connections, which never run a client's SQL. */
export class Superuser {
  private readonly socketDir: string;
  private readonly port: number;
  private readonly pools = new Map<string, pg.Pool>();

  constructor(socketDir: string, port: number) {
    this.socketDir = socketDir;
    this.port = port;
  }

  readonly query = async (database: string, text: string, values?: readonly string[]): Promise<TextRow[]> => {
    const result = await this.pool(database)
      .query<TextRow>(text, values && [...values])
      .catch(throwForClient);
    return result.rows;
  };

  /** A connection outside the pools, for work that holds a transaction open. */
  async connect(database: string): Promise<pg.Client> {
    // A lost connection fails the next query, which is where it is handled.
    const client = new pg.Client(this.config(database)).on('error', () => {});
    await client.connect();
    return client;
  }

  close(): void {
    for (const pool of this.pools.values()) void pool.end();
    this.pools.clear();
  }

  private pool(database: string): pg.Pool {
    let pool = this.pools.get(database);
    if (!pool) {
      pool = new pg.Pool({ ...this.config(database), max: CONNECTIONS_PER_DATABASE }).on('error', () => {});
      this.pools.set(database, pool);
    }
    return pool;
  }

  private config(database: string): pg.ClientConfig {
    return {
      host: this.socketDir,
      port: this.port,
      user: SUPERUSER,
      database,
      ssl: false,
      options: FIXED_SETTINGS.map((setting) => `-c ${setting}`).join(' '),
      connectionTimeoutMillis: 30_000,
    };
  }
}
