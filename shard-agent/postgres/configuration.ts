import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { PEER_NAMES } from '../../common/agent-api.ts';
import type { MemberAddress } from '../../common/topology.ts';

export type Parameters = Readonly<Record<string, string>>;

export const SUPERUSER = 'postgres';
export const LOCALE = 'C.UTF-8';
const LEAST_CONNECTIONS = 100;

/** The agent's socket is in a directory that only PostgreSQL's user can enter. Over TCP there is only replication. */
export const HBA = `local all all trust\nhostssl replication ${SUPERUSER} all cert map=members\n`;
export const IDENT = `members ${PEER_NAMES.agent} ${SUPERUSER}\n`;

/** The spec may change these. */
const DEFAULTS: Parameters = {
  max_connections: '200',
  max_worker_processes: '8',
  max_locks_per_transaction: '64',
  timezone: 'UTC',
  log_timezone: 'UTC',
  datestyle: 'iso, mdy',
  default_text_search_config: 'pg_catalog.english',
  lc_messages: LOCALE,
  lc_monetary: LOCALE,
  lc_numeric: LOCALE,
  lc_time: LOCALE,
  // A failed statement may hold a password.
  log_min_error_statement: 'panic',
  // Ends a busy backend whose agent has gone. One left from a killed postmaster keeps the next from starting.
  client_connection_check_interval: '2s',
  wal_sender_timeout: '15s',
  wal_receiver_timeout: '15s',
  wal_retrieve_retry_interval: '500ms',
  max_wal_size: '1GB',
};

export interface Setting {
  readonly member: string;
  readonly runDir: string;
  readonly host: string;
  readonly port: number;
  readonly volumeMiB: number;
  readonly syncSet: readonly string[];
  /** For a standby: its primary, and the limits that the primary ran with, below which it cannot replay. */
  readonly upstream?: {
    readonly address: MemberAddress | undefined;
    readonly limits: Readonly<Record<string, number>>;
  };
}

export function composeParameters(ordered: Parameters, setting: Setting): Parameters {
  const { member, runDir, upstream } = setting;
  const chosen = { ...DEFAULTS, ...ordered };
  for (const [name, least] of Object.entries(upstream?.limits ?? {})) {
    if (Number(chosen[name]) < least) chosen[name] = String(least);
  }
  return {
    ...chosen,
    cluster_name: member,
    listen_addresses: setting.host,
    port: String(setting.port),
    unix_socket_directories: `"${runDir.replaceAll('"', '""')}"`,
    hba_file: join(runDir, 'pg_hba.conf'),
    ident_file: join(runDir, 'pg_ident.conf'),
    ssl: 'on',
    ssl_min_protocol_version: 'TLSv1.3',
    ssl_ca_file: join(runDir, 'ca.crt'),
    ssl_cert_file: join(runDir, 'tls.crt'),
    ssl_key_file: join(runDir, 'tls.key'),
    password_encryption: 'scram-sha-256',
    standard_conforming_strings: 'on',
    // The agent must see every crash: recovery shows commits that no standby has confirmed.
    restart_after_crash: 'off',
    wal_level: 'logical',
    hot_standby: 'on',
    max_prepared_transactions: String(maxConnections(chosen)),
    max_wal_senders: '32',
    max_replication_slots: '32',
    max_slot_wal_keep_size: `${Math.max(Math.floor(setting.volumeMiB / 4), 128)}MB`,
    synchronous_commit: 'on',
    synchronous_standby_names: syncStandbyNames(setting.syncSet),
    ...(upstream?.address && {
      primary_conninfo: replicationConninfo(upstream.address, runDir, member),
      primary_slot_name: slotName(member),
    }),
  };
}

export function renderParameters(parameters: Parameters): string {
  const lines = Object.entries(parameters).map(([name, value]) => {
    // The file's syntax gives these three names a meaning of their own.
    if (!/^[a-z_][\w.]*$/i.test(name) || /^include(_dir|_if_exists)?$/i.test(name)) {
      throw new Error(`"${name}" is not the name of a parameter`);
    }
    return `${name} = '${value.replace(/['\\]/g, '$&$&').replaceAll('\n', '\\n')}'\n`;
  });
  return lines.join('');
}

/** A reload is not acknowledged, so each file sets this to a value of its own, which a session can look for. */
export const MARK_PARAMETER = 'tranche.configuration_mark';

export function markConfiguration(parameters: Parameters): { text: string; mark: string } {
  const mark = createHash('sha256').update(JSON.stringify(parameters)).digest('hex').slice(0, 16);
  return { text: renderParameters({ ...parameters, [MARK_PARAMETER]: mark }), mark };
}

export function maxConnections(parameters: Parameters): number {
  const text = parameters.max_connections ?? DEFAULTS.max_connections ?? '';
  if (/^[1-9]\d*$/.test(text) && Number(text) >= LEAST_CONNECTIONS) return Number(text);
  throw new Error(`max_connections must be a whole number, ${LEAST_CONNECTIONS} or more`);
}

export function syncStandbyNames(syncSet: readonly string[]): string {
  return syncSet.length === 0 ? '' : `ANY 1 (${syncSet.map((name) => `"${name}"`).join(', ')})`;
}

export function slotName(member: string): string {
  return member.replaceAll('-', '_');
}

/** The primary takes `applicationName` for the name of a standby. Only the group holds certificates of its authority. */
export function replicationConninfo(primary: MemberAddress, runDir: string, applicationName: string): string {
  const options = {
    host: primary.host,
    port: primary.postgresPort,
    user: SUPERUSER,
    application_name: applicationName,
    sslmode: 'verify-ca',
    sslrootcert: join(runDir, 'ca.crt'),
    sslcert: join(runDir, 'tls.crt'),
    sslkey: join(runDir, 'tls.key'),
    connect_timeout: 5,
    keepalives_idle: 10,
    keepalives_interval: 5,
    keepalives_count: 3,
  };
  return Object.entries(options)
    .map(([name, value]) => `${name}='${String(value).replace(/['\\]/g, '\\$&')}'`)
    .join(' ');
}
