import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemTime } from '../../common/clock/time.ts';
import { type CatalogChange, type Credentials, Verdict } from '../../common/link/frames.ts';
import { ShardLink } from '../../common/link/shard-link.ts';
import type { Reply } from '../../common/transactions/messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { CatalogVersion, isMovedBy } from '../catalog/catalog-version.ts';
import { PostgresStore } from '../commit/postgres-store.ts';
import { ShardTransactions } from '../commit/transactions.ts';
import type { DataPathOptions } from '../data-path.ts';
import { Pool } from '../pool/pool.ts';
import { SnapshotExporter } from '../pool/snapshot-exporter.ts';
import { Superuser } from '../pool/superuser.ts';
import type { Channel } from './channel.ts';
import { tableMoved } from './execution.ts';
import { Pauses, transactionsEnded } from './pauses.ts';
import { Watch } from './watch.ts';

/** For supervision, commits, recovery and exported snapshots. */
const RESERVED_CONNECTIONS = 36;
const STATE_DATABASE = 'postgres';
const EVICTION_LIMIT_MS = 10_000;

/** A superuser never logs in through a router, and neither does a role whose password has expired. */
const CREDENTIALS = `
SELECT (SELECT rolpassword FROM pg_authid
        WHERE rolname = $1::name AND NOT rolsuper AND coalesce(rolvaliduntil > now(), true)) AS verifier,
  (SELECT encode(sha256(convert_to('unknown roles ' || token_key, 'UTF8')), 'hex') FROM tranche.commit_state) AS salt`;

/** All that a member has only while it is its shard's serving primary. */
export class ServingShard {
  readonly id: number;
  readonly pool: Pool;
  readonly transactions: ShardTransactions;
  readonly channels = new Set<Channel>();
  readonly store: PostgresStore;
  readonly watch: Watch;
  /** Of new transactions, for a schema change that needs its locks. */
  readonly drains = new Pauses(2000);
  /** Of new schema changes, for a statement whose plans they keep putting out of date. */
  readonly lulls = new Pauses(250);
  private readonly options: DataPathOptions;
  private readonly superuser: Superuser;
  private readonly catalogs = new Map<string, CatalogVersion>();
  private readonly exporters = new Map<string, SnapshotExporter>();
  private readonly peers = new Map<number, ShardLink>();

  constructor(options: DataPathOptions) {
    const { shardId, socketDir, postgresPort, maxConnections, topology, log } = options;
    this.id = shardId;
    this.options = options;
    this.pool = new Pool(
      join(socketDir, `.s.PGSQL.${postgresPort}`),
      maxConnections - RESERVED_CONNECTIONS,
      () => topology().shards.length,
    );
    this.superuser = new Superuser(socketDir, postgresPort);
    this.store = new PostgresStore(this.superuser.query, STATE_DATABASE);
    this.watch = new Watch(this.superuser.query, STATE_DATABASE, this.channels);
    this.transactions = new ShardTransactions({
      shard: shardId,
      time: systemTime,
      store: this.store,
      shards: () => topology().shards.map(({ id }) => id),
      ask: (shard, request) => this.peer(shard).call<Reply>({ kind: 'transactions', request }),
      exportSnapshot: (database) => this.exporter(database).export(),
      releaseSnapshot: (database, name) => this.exporters.get(database)?.release(name),
      warn: (error, doing) => log.warn({ err: error }, doing),
    });
    for (const { id } of topology().shards) if (id !== shardId) this.peer(id);
  }

  catalogOf(database: string): CatalogVersion {
    const catalog = this.catalogs.get(database) ?? new CatalogVersion((sql) => this.superuser.query(database, sql));
    this.catalogs.set(database, catalog);
    return catalog;
  }

  async credentials(user: string): Promise<Credentials> {
    const [row] = await this.superuser.query(STATE_DATABASE, CREDENTIALS, [user]);
    return { verifier: row?.verifier ?? null, salt: String(row?.salt) };
  }

  cancel(cancelKey: string): void {
    for (const channel of this.channels)
      if (channel.profile.identity.cancelKey === cancelKey) channel.cancelForClient();
  }

  drain(database: string): Promise<void> {
    this.drains.begin(database);
    return transactionsEnded(this.channelsIn(database));
  }

  /**
   * Holds new statements until the change has ended. Those that were planned before it, and now wait for its table
   * locks, would go on to look for rows where they no longer are, so they are sent back.
   */
  async announce(changer: Channel, change: CatalogChange): Promise<void> {
    const { catalog } = changer;
    const { database } = changer.profile.identity;
    const endOrphans = change.logins ? await this.watchRoles() : undefined;
    catalog.announce(change);
    if (endOrphans) void catalog.learn().then(endOrphans).catch(this.warnOfRoles);
    if (change.logins) void catalog.learn().then(this.renewPool, this.renewPool);
    const waiting = this.channelsIn(database).flatMap(({ execution }) =>
      execution?.unanswered && isMovedBy(change, execution.run.footprint) ? [execution] : [],
    );
    for (const execution of waiting) execution.interrupt(tableMoved(), Verdict.stale);
    const deadline = performance.now() + EVICTION_LIMIT_MS;
    while (waiting.some(({ unanswered }) => unanswered)) {
      if (performance.now() > deadline) throw new SqlError('55P03', 'a statement on a changed table would not stop');
      await sleep(2);
    }
  }

  close(): void {
    this.transactions.suspend();
    this.watch.close();
    this.pool.close();
    this.superuser.close();
    for (const part of [...this.exporters.values(), ...this.peers.values()]) part.close();
  }

  private async roles(): Promise<Map<unknown, unknown>> {
    const rows = await this.superuser.query(STATE_DATABASE, 'SELECT rolname, oid FROM pg_authid');
    return new Map(rows.map(({ rolname, oid }) => [rolname, oid]));
  }

  /**
   * Backends log in by name, so the sessions of a dropped or renamed role would pass to the next role of that name.
   * Returns what ends them, once the change has committed.
   */
  private async watchRoles(): Promise<() => Promise<void>> {
    const before = await this.roles();
    const channels = [...this.channels];
    return async () => {
      const after = await this.roles();
      for (const channel of channels) {
        const { user } = channel.profile.identity;
        if (before.get(user) !== after.get(user))
          channel.lose(new SqlError('28000', `role "${user}" was dropped or renamed`));
      }
    };
  }

  private readonly warnOfRoles = (error: unknown): void =>
    this.options.log.warn({ err: error }, 'could not end the sessions of dropped roles');

  private readonly renewPool = (): void => this.pool.renew();

  private channelsIn(database: string): Channel[] {
    return [...this.channels].filter(({ profile }) => profile.identity.database === database);
  }

  private exporter(database: string): SnapshotExporter {
    const exporter = this.exporters.get(database) ?? new SnapshotExporter(() => this.superuser.connect(database));
    this.exporters.set(database, exporter);
    return exporter;
  }

  private peer(shard: number): ShardLink {
    const { identity, topology, log } = this.options;
    const peer =
      this.peers.get(shard) ??
      new ShardLink({
        shard,
        identity,
        log,
        members: () => topology().shards.find(({ id }) => id === shard)?.members ?? [],
        reading: () => 0,
        heard: () => {},
        frame: () => {},
        lost: () => {},
      });
    this.peers.set(shard, peer);
    return peer;
  }
}
