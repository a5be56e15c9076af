import pg from 'pg';
import { afterAll, beforeAll, expect } from 'vitest';
import { startPostgres } from '../../../common/testing/postgres.ts';
import { type DevGroup, startDevGroup } from '../../support/dev-group.ts';

const FIRST_USER_OID = 16384;

export type Outcome =
  | { columns: string[]; tag: string; rows: string[]; error?: undefined }
  | { error: string; message: string; hint?: string; position?: string };

/** A connection that gives each statement's outcome as PostgreSQL sent it. */
export class Side {
  private tag = '';

  static async connect(connectionString: string): Promise<Side> {
    const client = new pg.Client({ connectionString, types: { getTypeParser: () => (text) => text } });
    await client.on('error', () => {}).connect();
    return new Side(client);
  }

  constructor(readonly client: pg.Client) {
    client.connection.on('commandComplete', ({ text }) => {
      this.tag = text;
    });
  }

  async run(text: string, values?: unknown[]): Promise<Outcome> {
    try {
      const results = await this.client.query({ text, values, rowMode: 'array' });
      const { fields, rows } = Array.isArray(results) ? results.at(-1) : results;
      const columns = fields.map(
        ({ name, dataTypeID }) => `${name}:${dataTypeID < FIRST_USER_OID ? dataTypeID : 'user'}`,
      );
      return { columns, tag: this.tag, rows: rows.map((row) => JSON.stringify(row)) };
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      return { error: error.code, message: error.message, hint: error.hint, position: error.position };
    }
  }

  async rows(text: string, values?: unknown[]): Promise<string[][]> {
    return (await this.client.query({ text, values, rowMode: 'array' })).rows;
  }
}

/** What must be equal on both sides. Rows are a set unless the statement's own ORDER BY or RETURNING orders them. */
export function comparable(sql: string, outcome: Outcome): object {
  if (outcome.error !== undefined) return { error: outcome.error };
  let outer = sql.replace(/'[^']*'/g, '');
  while (/\([^()]*\)/.test(outer)) outer = outer.replace(/\([^()]*\)/g, '');
  const isOrdered = /\bORDER BY\b|\bVALUES\b.*\bRETURNING\b/s.test(outer);
  return { ...outcome, rows: isOrdered ? outcome.rows : outcome.rows.toSorted() };
}

/** A group and one plain PostgreSQL that get the same statements. */
export class Twins {
  group: DevGroup;
  oracleUrl: string;
  oracle: Side;
  subject: Side;

  /** Expects the same outcome on both, and returns it. */
  async same(sql: string, values?: unknown[]): Promise<Outcome> {
    const [expected, actual] = await Promise.all([this.oracle.run(sql, values), this.subject.run(sql, values)]);
    const context = `${sql}\n${expected.error ? expected.message : ''}\n${actual.error ? actual.message : ''}`;
    expect(comparable(sql, actual), context).toEqual(comparable(sql, expected));
    return actual;
  }

  /** The same, for statements that must succeed. */
  async run(...statements: string[]): Promise<void> {
    for (const sql of statements) expect(await this.same(sql), sql).not.toHaveProperty('error');
  }

  /** Expects the group to refuse what PostgreSQL accepts, and to say why. */
  async refused(sql: string, cause: RegExp): Promise<void> {
    expect(await this.subject.run(sql), sql).toMatchObject({ error: '0A000', message: expect.stringMatching(cause) });
  }

  async rolledBack(work: () => Promise<unknown>): Promise<void> {
    await this.run('BEGIN');
    try {
      await work();
    } finally {
      await Promise.all([this.oracle.run('ROLLBACK'), this.subject.run('ROLLBACK')]);
    }
  }
}

/** Starts both for the tests of one file. Plain PostgreSQL accepts the tranche.* settings and ignores them. */
export function useTwins(schema = ''): Twins {
  const twins = new Twins();
  const stops: (() => Promise<unknown>)[] = [];
  beforeAll(async () => {
    const [postgres, group] = await Promise.all([startPostgres(), startDevGroup({ shards: 3 })]);
    stops.push(postgres.stop, group.stop);
    const admin = await Side.connect(postgres.url);
    await admin.rows('CREATE ROLE app LOGIN CREATEDB CREATEROLE');
    await admin.rows('CREATE DATABASE app OWNER app');
    await admin.client.end();
    twins.group = group;
    twins.oracleUrl = `postgres://app@127.0.0.1:${postgres.port}/app`;
    twins.oracle = await Side.connect(twins.oracleUrl);
    twins.subject = await Side.connect(group.url);
    await twins.run(...schema.split(/;\n/).filter((sql) => sql.trim() !== ''));
  });
  afterAll(() => Promise.all(stops.map((stop) => stop())));
  return twins;
}
