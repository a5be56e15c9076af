import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { startPostgres, type TestPostgres } from '../../../common/testing/postgres.ts';
import { type DevGroup, startDevGroup } from '../../support/dev-group.ts';
import { query } from './messages.ts';
import { RawClient } from './raw-client.ts';

/** Messages to send. A string waits for the next reply of that type. */
export type Script = readonly (Buffer | string)[];

export interface PlayOptions {
  readonly parameters?: Record<string, string>;
  /** Sends each message in a packet of its own. */
  readonly singly?: boolean;
}

const KINDS = ['sharded', 'reference', 'standard'] as const;

const TABLES = `
  CREATE TYPE mood AS ENUM ('sad', 'fine');
  CREATE TABLE items (id int PRIMARY KEY, name text, price numeric(8, 2) CHECK (price >= 0), mood mood);
  CREATE TABLE pairs (id int, n int, UNIQUE (id, n) DEFERRABLE INITIALLY DEFERRED);
  CREATE TABLE words (word text NOT NULL, note text);
  CREATE SEQUENCE counter;
  CREATE ROLE reader;
  GRANT reader TO app;
  ${KINDS.map(
    (kind) => `
    CREATE TABLE ${kind} (id int PRIMARY KEY, body text, n int);
    CREATE TABLE ${kind}_filled (id serial PRIMARY KEY, token uuid NOT NULL DEFAULT gen_random_uuid(),
      at timestamptz NOT NULL DEFAULT now(), body text, n int);`,
  ).join('')}`;

const DISTRIBUTION = [
  ...['items', 'pairs', 'sharded', 'sharded_filled'].map((name) => `create_distributed_table('${name}', 'id')`),
  `create_distributed_table('words', 'word')`,
  ...['reference', 'reference_filled'].map((name) => `create_reference_table('${name}')`),
];

const RESET = `DELETE FROM items; DELETE FROM pairs;
  INSERT INTO items VALUES ${[1, 2, 3, 4, 5, 6, 7, 8].map((id) => `(${id}, 'item ${id}', ${id}.5, 'fine')`)}`;

/**
 * Leaves out the differences that docs/connecting.md allows: how far a failing statement got before its error, and
 * the order of rows.
 */
function comparable(lines: readonly string[]): string[] {
  const kept: string[] = [];
  for (const line of lines) {
    if (line[0] === 'E') while (/^[2TnD]/.test(kept.at(-1) ?? '')) kept.pop();
    let at = kept.length;
    if (line[0] === 'D') while (kept[at - 1]?.[0] === 'D' && (kept[at - 1] as string) > line) at--;
    kept.splice(at, 0, line);
  }
  return kept;
}

async function play(url: string, script: Script, { parameters, singly }: PlayOptions): Promise<string[]> {
  const client = await RawClient.logIn(url, parameters);
  const lines = [client.greeting];
  if (!singly) client.socket.cork();
  for (const step of script) {
    if (typeof step === 'string') {
      client.socket.uncork();
      lines.push(await client.until(step));
    } else client.send(step);
    if (singly) await nextTurn();
  }
  client.socket.uncork();
  return comparable([...lines, await client.end()].flat());
}

/** A group and one plain PostgreSQL, with the same role, database and tables. */
export class Servers {
  group!: DevGroup;
  plainUrl = '';
  private plain: TestPostgres | undefined;

  async start(): Promise<void> {
    await Promise.all([this.startGroup(), this.startPlain()]);
  }

  async stop(): Promise<void> {
    await Promise.all([this.group?.stop(), this.plain?.stop()]);
  }

  /** A client of the group, until the end of the test. */
  async connect(parameters: Record<string, string> = {}, url = this.group.url): Promise<RawClient> {
    const client = await RawClient.logIn(url, parameters);
    onTestFinished(() => void client.socket.destroy());
    return client;
  }

  /** The replies of the group and of PostgreSQL, each on a new connection. */
  play(script: Script, options: PlayOptions = {}): Promise<[group: string[], plain: string[]]> {
    return Promise.all([play(this.group.url, script, options), play(this.plainUrl, script, options)]);
  }

  async expectSame(script: Script, options: PlayOptions = {}): Promise<string[]> {
    const [group, plain] = await this.play(script, options);
    expect(group).toEqual(plain);
    return group;
  }

  /** Starts from the same items, and also compares what the script made of them. */
  async expectSameOnItems(script: Script, options: PlayOptions = {}): Promise<void> {
    await this.play([query(RESET)]);
    await this.expectSame(script, options);
    await this.expectSame([query('SELECT * FROM items'), query('SELECT * FROM pairs')]);
  }

  /** Waits until some shard is in pg_sleep, or none is. */
  async awaitSleepers(some: boolean): Promise<void> {
    const sleepers = (shard: number): Promise<unknown[]> =>
      this.group.queryShard(shard, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    const isAnyAsleep = async (): Promise<boolean> => (await Promise.all([0, 1].map(sleepers))).flat().length > 0;
    await expect.poll(isAnyAsleep, { timeout: 60_000, interval: 20 }).toBe(some);
  }

  private async startGroup(): Promise<void> {
    this.group = await startDevGroup();
    await runAll(this.group.url, [TABLES, ...DISTRIBUTION.map((call) => `SELECT ${call}`)]);
  }

  private async startPlain(): Promise<void> {
    this.plain = await startPostgres();
    await runAll(this.plain.url, ['CREATE ROLE app LOGIN CREATEDB CREATEROLE', 'CREATE DATABASE app OWNER app']);
    this.plainUrl = `postgres://app@127.0.0.1:${this.plain.port}/app`;
    await runAll(this.plainUrl, [TABLES]);
  }
}

async function runAll(url: string, statements: readonly string[]): Promise<void> {
  const client = await RawClient.logIn(url);
  for (const sql of statements) await client.rows(sql);
  await client.end();
}
