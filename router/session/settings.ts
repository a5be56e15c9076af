import type { ClientIdentity } from '../../common/link/frames.ts';
import { quoteLiteral, quoteName } from '../../common/sql-text.ts';

/** A null value resets the setting. */
export interface SettingChange {
  readonly name: string;
  readonly value: string | null;
  readonly local: boolean;
}

/** The settings that PostgreSQL tells a client of, as it spells them. */
export const REPORTED_SETTINGS = [
  'application_name',
  'client_encoding',
  'DateStyle',
  'default_transaction_read_only',
  'in_hot_standby',
  'integer_datetimes',
  'IntervalStyle',
  'is_superuser',
  'scram_iterations',
  'server_encoding',
  'server_version',
  'session_authorization',
  'standard_conforming_strings',
  'TimeZone',
];

/** Those, and the ones that the router acts on. */
export const WATCHED_SETTINGS = [
  ...REPORTED_SETTINGS.map((name) => name.toLowerCase()),
  ...['array_nulls', 'default_transaction_isolation', 'extra_float_digits', 'role', 'search_path'],
  ...['mode', 'shard_key', 'collocate_with'].map((name) => `tranche.create_table_${name}`),
];

/**
 * The router and the client both rely on these. A session keeps the values that it started with, since a backend that
 * logs in later may get other defaults from ALTER ROLE or ALTER DATABASE.
 */
const FIXED_AT_START = new Set([
  ...['client_encoding', 'standard_conforming_strings', 'search_path', 'role'],
  ...['datestyle', 'intervalstyle', 'timezone', 'extra_float_digits'],
  ...['default_transaction_isolation', 'default_transaction_read_only'],
]);

const NAME_LISTS = new Set(['search_path', 'temp_tablespaces', 'local_preload_libraries']);
const KEPT_BY_RESET_ALL = new Set(['role', 'session_authorization']);

/** Unlike set_config, SET takes no snapshot. It quotes each element of a list of names, so they go separately. */
export function settingSql({ name, value, local }: SettingChange): string {
  const names = NAME_LISTS.has(name) && value?.match(/"(?:[^"]|"")*"|[^\s,]+/g);
  const unquoted = (item: string): string =>
    item.startsWith('"')
      ? item.slice(1, -1).replaceAll('""', '"')
      : item.replace(/[A-Z]/g, (upper) => upper.toLowerCase());
  const values = value === null ? 'DEFAULT' : (names ? names.map(unquoted) : [value]).map(quoteLiteral).join();
  return `SET ${local ? 'LOCAL ' : ''}${quoteName(name)} TO ${values}`;
}

/** A session's settings. The router keeps them, since any pooled backend may run its next statement. */
export class Settings {
  identity: ClientIdentity;
  /** Rises whenever the value of any setting may have changed. */
  revision = 0;
  /** What RESET goes back to. */
  private readonly startup: Map<string, string>;
  private readonly session: Map<string, string | null>;
  /** The watched settings as the session started. */
  private initial: ReadonlyMap<string, string> = new Map();
  /** What the open transaction has set. */
  private overlay = new Map<string, string | null>();
  private readonly reported = new Map<string, string>();
  private reportedRevision = -1;

  constructor(login: Omit<ClientIdentity, 'settings'>, startup: ReadonlyMap<string, string>) {
    this.startup = new Map(startup);
    this.session = new Map(startup);
    this.identity = { ...login, settings: [] };
    this.publish();
  }

  get overlaid(): boolean {
    return this.overlay.size > 0;
  }

  start(initial: ReadonlyMap<string, string>): void {
    this.initial = initial;
    for (const [name, value] of initial) {
      if (!FIXED_AT_START.has(name) && !this.startup.has(name)) continue;
      this.startup.set(name, value);
      this.session.set(name, value);
    }
    this.publish();
  }

  /** Known for the watched settings, and for all that the client set. */
  get(name: string): string | undefined {
    return (this.overlay.has(name) ? this.overlay : this.session).get(name) ?? this.initial.get(name);
  }

  /** PostgreSQL has let this session set it, and so would let it reset it. */
  wasSet(name: string): boolean {
    return this.session.has(name) || this.overlay.has(name);
  }

  /** Only a superuser can become another user, so setting the session's user does no more than drop its role. */
  sets(name: string, value: string | null, local: boolean): SettingChange[] {
    return name === 'session_authorization' ? [{ name: 'role', value: 'none', local }] : [{ name, value, local }];
  }

  /** RESET goes back to the value that the client connected with. Without a name it is RESET ALL. */
  resets(name: string | undefined, local: boolean): SettingChange[] {
    const differs = (known: string): boolean =>
      !KEPT_BY_RESET_ALL.has(known) && (this.overlay.has(known) || this.session.get(known) !== this.startup.get(known));
    const all = (): string[] => [...new Set([...this.session.keys(), ...this.overlay.keys()])].filter(differs);
    const names = name === undefined ? all() : name === 'session_authorization' ? [name, 'role'] : [name];
    return names.map((each) => ({ name: each, value: this.startup.get(each) ?? null, local }));
  }

  /** A custom setting exists from its first mention on, even if that is rolled back. Returns how to undo this. */
  declare(name: string): () => void {
    if (!name.includes('.') || this.session.has(name)) return () => {};
    this.session.set(name, null);
    this.publish();
    return () => {
      this.session.delete(name);
      this.publish();
    };
  }

  /** Gives the changes that the open transaction has made so far. */
  showTransaction(changes: readonly SettingChange[]): void {
    if (changes.length === 0 && this.overlay.size === 0) return;
    this.overlay = new Map(changes.map(({ name, value }) => [name, value]));
    this.revision++;
  }

  keep(changes: readonly SettingChange[]): void {
    const lasting = changes.filter(({ local }) => !local);
    for (const { name, value } of lasting) {
      if (value === null && !name.includes('.')) this.session.delete(name);
      else this.session.set(name, value);
    }
    if (lasting.length > 0) this.publish();
  }

  /** The reported settings that have changed since the client was last told. */
  takeReports(): (readonly [name: string, value: string])[] {
    if (this.reportedRevision === this.revision) return [];
    this.reportedRevision = this.revision;
    return REPORTED_SETTINGS.flatMap((name) => {
      const value = this.get(name.toLowerCase());
      if (value === undefined || value === this.reported.get(name)) return [];
      this.reported.set(name, value);
      return [[name, value] as const];
    });
  }

  private publish(): void {
    // The role comes last, since it may lack the right to set the others.
    const order = (name: string): string => `${name === 'role' ? 1 : 0}${name}`;
    const settings = [...this.session].sort(([a], [b]) => (order(a) < order(b) ? -1 : 1));
    this.identity = { ...this.identity, settings };
    this.revision++;
  }
}
