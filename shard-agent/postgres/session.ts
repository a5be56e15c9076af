import pg from 'pg';
import type { AgentConfig } from '../../common/agent-config.ts';
import { MARK_PARAMETER, SUPERUSER } from './configuration.ts';

const TIMEOUT_MS = 10_000;

/** What neither the spec nor a database's owner may change under a superuser's feet. */
const OWN_SETTINGS = [
  'search_path=pg_catalog,pg_temp',
  'role=none',
  'default_transaction_read_only=off',
  'idle_session_timeout=0',
  `statement_timeout=${TIMEOUT_MS}`,
  'lock_timeout=1s',
  // This session is how the agent learns that no standby is left to wait for.
  'synchronous_commit=local',
  // It sets a password's verifier.
  'log_statement=none',
  'log_min_duration_statement=-1',
  'log_min_duration_sample=-1',
  'log_transaction_sample_rate=0',
  'log_min_error_statement=panic',
];

/** A superuser's session for the agent's own short statements. */
export function openSession(config: AgentConfig, database: string): Promise<pg.Client> {
  const options = OWN_SETTINGS.map((setting) => `-c ${setting}`).join(' ');
  return connect(config, { database, options, query_timeout: 2 * TIMEOUT_MS });
}

/** The parameters that await a restart, or undefined until the session has read the configuration with this mark. */
export async function readPendingRestart(session: pg.Client, mark: string): Promise<string[] | undefined> {
  const { rows } = await session.query<{ names: string[] }>(
    `SELECT ARRAY(SELECT name FROM pg_settings WHERE pending_restart ORDER BY name) AS names
     WHERE current_setting($1) = $2`,
    [MARK_PARAMETER, mark],
  );
  return rows[0]?.names;
}

export async function connect(config: AgentConfig, overrides: pg.ClientConfig): Promise<pg.Client> {
  const client = new pg.Client({
    host: config.runDir,
    port: config.postgresPort,
    user: SUPERUSER,
    ssl: false,
    application_name: 'tranche-agent',
    connectionTimeoutMillis: TIMEOUT_MS,
    ...overrides,
  });
  // A lost connection fails the next query, which is where it is handled.
  client.on('error', () => {});
  await client.connect();
  return client;
}

export async function using<Result>(
  opening: Promise<pg.Client>,
  use: (client: pg.Client) => Promise<Result>,
): Promise<Result> {
  const client = await opening;
  try {
    return await use(client);
  } finally {
    await client.end();
  }
}
