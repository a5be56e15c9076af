import pg from 'pg';
import { expect, vi } from 'vitest';
import { type DevGroup, type DevGroupOptions, startDevGroup } from '../../support/dev-group.ts';
import { processTree, signalAll } from '../../support/processes.ts';

export const ACCOUNTS = 60;
export const OPENING_BALANCE = 100;
export const TOTAL = ACCOUNTS * OPENING_BALANCE;

/** The limit only ends a hung test. */
export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 60_000, interval: 20 });
}

export async function connect(config: string | pg.ClientConfig): Promise<pg.Client> {
  const client = new pg.Client(config).on('error', () => {});
  await client.connect();
  return client;
}

export async function value(client: pg.Client, text: string): Promise<unknown> {
  return (await client.query({ text, rowMode: 'array' })).rows[0]?.[0];
}

export function codeOf(error: unknown): string {
  return error instanceof pg.DatabaseError ? String(error.code) : 'disconnected';
}

export function outcome(query: Promise<unknown>): Promise<string> {
  return query.then(() => 'ok', codeOf);
}

export const LOCK_WAITERS = 'SELECT pid FROM pg_locks WHERE NOT granted';

/** A group with two routers and a sharded table of accounts, and the means to look into it and to harm it. */
export class Rig {
  readonly group: DevGroup;
  /** The accounts on each shard. */
  readonly keys: number[][] = [];
  /** Goes up after each test, which ends the loads that a failure has left running. */
  round = 0;
  private readonly superusers: pg.ClientConfig[] = [];
  private readonly watchers: pg.Pool[] = [];
  private clients: pg.Client[] = [];
  private frozen: number[] = [];

  static async start(options: DevGroupOptions = {}): Promise<Rig> {
    const rig = new Rig(await startDevGroup({ shards: 3, routers: 2, ...options }));
    await rig.openAccounts().catch(async (error) => {
      await rig.stop();
      throw error;
    });
    return rig;
  }

  private constructor(group: DevGroup) {
    this.group = group;
  }

  key(shard: number, index = 0): number {
    return this.keys[shard]?.[index] as number;
  }

  /** Numbers take the routers in turn. */
  async client(number = 0): Promise<pg.Client> {
    const { routerUrls } = this.group;
    return this.kept(await connect(routerUrls[number % routerUrls.length] as string));
  }

  async superuser(shard: number): Promise<pg.Client> {
    return this.kept(await connect(this.superusers[shard] as pg.ClientConfig));
  }

  async onShard(shard: number, sql: string): Promise<pg.QueryResultRow[]> {
    return (await (this.watchers[shard] as pg.Pool).query(sql)).rows;
  }

  async onShards(sql: string): Promise<pg.QueryResultRow[]> {
    return (await Promise.all(this.watchers.map((_, shard) => this.onShard(shard, sql)))).flat();
  }

  async lockWaiters(count: number): Promise<void> {
    await eventually(async () => expect(await this.onShards(LOCK_WAITERS)).toHaveLength(count));
  }

  /** Waits until every shard is up, with nothing prepared and no row or table locked for writing. */
  async settled(): Promise<void> {
    const leftovers = `SELECT gid FROM pg_prepared_xacts
      UNION ALL SELECT mode FROM pg_locks WHERE relation = 'accounts'::regclass AND mode <> 'AccessShareLock'`;
    await eventually(async () => expect(await this.onShards(leftovers)).toEqual([]));
    for (const url of this.group.routerUrls) {
      await eventually(async () => {
        const client = await connect(url);
        await client.query('SELECT count(*) FROM accounts').finally(() => client.end());
      });
    }
  }

  async pids(): Promise<{ routers: number[]; agents: number[]; postgres: number[]; standbys: number[] }> {
    return eventually(async () => {
      const { routers, shards } = await this.group.status();
      const members = (role: string) => shards.flatMap((shard) => shard.members.filter((each) => each.role === role));
      const all = (pids: (number | null)[]): number[] => pids.map((pid) => pid ?? expect.fail('a process is down'));
      return {
        routers: all(routers.map(({ pid }) => pid)),
        agents: all(members('primary').map(({ pid }) => pid)),
        postgres: all(members('primary').map(({ postgresPid }) => postgresPid)),
        standbys: all(members('standby').map(({ pid }) => pid)),
      };
    });
  }

  /** Stops a process and all that it has started, until `thaw`. */
  freeze(pid: number | undefined): void {
    const tree = processTree(pid ?? expect.fail('no such process'));
    this.frozen.push(...tree);
    signalAll(tree, 'SIGSTOP');
  }

  thaw(): void {
    signalAll(this.frozen.splice(0), 'SIGCONT');
  }

  /** Follows each test. */
  async reset(): Promise<void> {
    await this.disconnect();
    await this.settled();
    await (await this.client()).query(`UPDATE accounts SET balance = ${OPENING_BALANCE}`);
  }

  async stop(): Promise<void> {
    await this.disconnect();
    await Promise.all(this.watchers.map((pool) => pool.end()));
    await this.group.stop();
  }

  private kept(client: pg.Client): pg.Client {
    this.clients.push(client);
    return client;
  }

  private async disconnect(): Promise<void> {
    this.round++;
    this.thaw();
    await Promise.all(this.clients.splice(0).map((client) => client.end()));
  }

  private async openAccounts(): Promise<void> {
    await (await this.client()).query(`
      CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL);
      SELECT create_distributed_table('accounts', 'id');
      INSERT INTO accounts SELECT n, ${OPENING_BALANCE} FROM generate_series(1, ${ACCOUNTS}) n`);
    for (const { id, members } of (await this.group.status()).shards) {
      const primary = members.find(({ role }) => role === 'primary');
      const config = { host: primary?.socketDir, port: primary?.postgresPort, user: 'postgres', database: 'app' };
      this.superusers.push(config);
      this.watchers.push(new pg.Pool(config).on('error', () => {}));
      this.keys.push((await this.onShard(id, 'SELECT id FROM accounts ORDER BY id')).map((row) => row.id));
    }
  }
}
