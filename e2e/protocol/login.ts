import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { type ConnectionOptions, connect as connectTls, type TLSSocket } from 'node:tls';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { findPostgres } from '../../common/postgres-programs.ts';
import { GSS_REQUEST, int32, join, message, packet, query, startup, TLS_REQUEST } from './support/messages.ts';
import { dial, RawClient } from './support/raw-client.ts';
import type { Servers } from './support/servers.ts';

const READY = 'Z I';
const refusal = (user: string): string => `E FATAL 28P01 password authentication failed for user "${user}"`;

export function testLogin(servers: Servers): void {
  const authority = (): string => joinPath(servers.group.dir, 'credentials/endpoint/ca.crt');

  function urlFor(username: string, password: string, router = 1): string {
    return Object.assign(new URL(servers.group.routerUrls[router] as string), { username, password }).href;
  }

  /** How a login ends. */
  async function outcome(user: string, password: string, parameters = {}): Promise<string | undefined> {
    return (await servers.connect(parameters, urlFor(user, password))).greeting.at(-1);
  }

  async function secure(options: ConnectionOptions): Promise<TLSSocket> {
    const socket = connectTls({ ca: readFileSync(authority()), servername: 'localhost', ...options });
    await once(socket, 'secureConnect');
    return socket;
  }

  async function psql(url: string, parameters: string): Promise<string> {
    const program = joinPath(findPostgres().binDir, 'psql');
    return (await promisify(execFile)(program, ['-XAtc', 'SELECT current_user', `${url}?${parameters}`])).stdout.trim();
  }

  test('libpq verifies the certificate, and binds the password to the channel', async () => {
    const strict = `sslmode=verify-full&sslrootcert=${authority()}&channel_binding=require`;
    expect(await psql(servers.group.url, strict)).toBe('app');
    await expect(psql(urlFor('app', 'wrong'), strict)).rejects.toThrow('password authentication failed');
    await expect(psql(servers.group.url, 'sslmode=disable&channel_binding=require')).rejects.toThrow('channel binding');
  });

  test('declines GSS encryption, and then takes TLS', async () => {
    const socket = await dial(servers.group.url);
    for (const [request, answer] of [
      [GSS_REQUEST, 'N'],
      [TLS_REQUEST, 'S'],
    ] as const) {
      socket.write(request);
      expect(String(await once(socket, 'data'))).toBe(answer);
    }
    const client = await RawClient.logIn(servers.group.url, {}, await secure({ socket }));
    expect(await client.rows('SELECT 1')).toEqual(['1']);
    await client.end();
  });

  test("takes direct TLS, under PostgreSQL's ALPN name only", async () => {
    const direct = async (ALPNProtocols?: string[]): Promise<RawClient> =>
      RawClient.logIn(servers.group.url, {}, await secure({ socket: await dial(servers.group.url), ALPNProtocols }));
    const client = await direct(['postgresql']);
    expect(await client.rows('SELECT 1')).toEqual(['1']);
    await client.end();
    expect((await direct()).greeting).toEqual([expect.stringMatching(/^E FATAL 08P01 .*ALPN/)]);
    await expect(direct(['h2'])).rejects.toThrow();
  });

  test('offers version 3.0 to a client that asks for more', async () => {
    const client = new RawClient(await dial(servers.group.url));
    client.send(startup({ user: 'app', '_pq_.new': 'on' }, 0x30002));
    expect(await client.until('v')).toEqual([`v 0x${join(int32(0x30000), int32(1), '_pq_.new\0').toString('hex')}`]);
    await client.authenticate(new URL(servers.group.url).password);
    expect(client.greeting.at(-1)).toBe(READY);
    await client.end();
  });

  test.each([
    ['version 2', startup({ user: 'app' }, 0x20000), '0A000'],
    ['no user', startup({ database: 'app' }), '28000'],
    ['replication', startup({ user: 'app', replication: 'database' }), '0A000'],
    ['an unfinished parameter', packet(int32(0x30000), 'user\0app'), '08P01'],
    ['a huge packet', int32(1 << 30), '08P01'],
    ['HTTP', Buffer.from('GET / HTTP/1.1\r\n\r\n'), '08P01'],
    ['plain text behind a request for TLS', join(TLS_REQUEST, startup({ user: 'app' })), '08P01'],
    ['a query in place of the password', join(startup({ user: 'app' }), query('SELECT 1')), '08P01'],
    ['a password in the clear', join(startup({ user: 'app' }), message('p', 'secret\0')), '08P01'],
  ])('refuses %s', async (_, bytes, code) => {
    const replies = await new RawClient(await dial(servers.group.url)).send(bytes).until();
    expect(replies.filter((line) => line[0] !== 'R')).toEqual([expect.stringMatching(`^E FATAL ${code}`)]);
  });

  test("follows a role's life at once, on every router", async () => {
    const admin = await servers.connect();
    for (const [sql, password, expected] of [
      ['SELECT', 'one', refusal('ann')],
      ['CREATE ROLE ann LOGIN', '', refusal('ann')],
      ["ALTER ROLE ann PASSWORD 'one'", 'one', READY],
      ["ALTER ROLE ann PASSWORD 'two'", 'one', refusal('ann')],
      ["BEGIN; ALTER ROLE ann PASSWORD 'three'; ROLLBACK", 'two', READY],
      ["ALTER ROLE ann VALID UNTIL '2020-01-01'", 'two', refusal('ann')],
      ["ALTER ROLE ann VALID UNTIL 'infinity'", 'two', READY],
      ['ALTER ROLE ann NOLOGIN', 'two', 'E FATAL 28000 role "ann" is not permitted to log in'],
      ['ALTER ROLE ann LOGIN', 'two', READY],
      ['REVOKE CONNECT ON DATABASE app FROM PUBLIC', 'two', expect.stringMatching(/^E FATAL 42501/)],
      ['GRANT CONNECT ON DATABASE app TO PUBLIC', 'two', READY],
      ['DROP ROLE ann', 'two', refusal('ann')],
    ]) {
      await admin.rows(sql);
      expect(await outcome('ann', password), sql).toEqual(expected);
    }
  });

  test('never lets a superuser in, even with its password', async () => {
    const everywhere = (sql: string): Promise<unknown> =>
      Promise.all([0, 1].map((shard) => servers.group.queryShard(shard, sql)));
    await everywhere("CREATE ROLE boss LOGIN PASSWORD 'secret'");
    expect(await outcome('boss', 'secret')).toBe(READY);
    await everywhere('ALTER ROLE boss SUPERUSER');
    expect(await outcome('boss', 'secret')).toBe(refusal('boss'));
  });

  test('tells nothing of a database before the password is right', async () => {
    expect(await outcome('app', 'wrong', { database: 'absent' })).toBe(refusal('app'));
  });

  test('cuts a long name short, as PostgreSQL does', async () => {
    const name = 'n'.repeat(70);
    await (await servers.connect()).rows(`CREATE ROLE ${name} LOGIN PASSWORD 'secret'`);
    expect(await outcome(name, 'secret')).toBe(READY);
    expect(await outcome(name, 'wrong')).toBe(refusal(name.slice(0, 63)));
  });

  test("gives a role's own settings to its new sessions, and leaves its open ones as they were", async () => {
    const admin = await servers.connect();
    await admin.rows("CREATE ROLE bea LOGIN PASSWORD 'secret'; ALTER ROLE bea SET TimeZone = 'CET'");
    const open = await servers.connect({}, urlFor('bea', 'secret'));
    expect(open.greeting).toContain('S TimeZone=CET');
    await admin.rows("ALTER ROLE bea SET TimeZone = 'EET'; ALTER ROLE bea SET search_path = other");
    const later = await servers.connect({}, urlFor('bea', 'secret'));
    const show = "SELECT current_setting('TimeZone'), current_setting('search_path')";
    expect(await later.rows(show)).toEqual(['EET|other']);
    expect(await open.rows(show)).toEqual(['CET|"$user", public']);
    expect(await open.rows(`SET TIME ZONE 'UTC'; RESET ALL; ${show}`)).toEqual(['CET|"$user", public']);
  });

  test("does not hand a dropped role's sessions to a new role of its name", async () => {
    const admin = await servers.connect();
    await admin.rows("CREATE ROLE cy LOGIN PASSWORD 'old'");
    const [fresh, discarded] = [
      await servers.connect({}, urlFor('cy', 'old')),
      await servers.connect({}, urlFor('cy', 'old')),
    ];
    await admin.rows("ALTER ROLE cy PASSWORD 'changed'");
    await discarded.rows('DISCARD ALL');
    await admin.rows("DROP ROLE cy; CREATE ROLE cy LOGIN PASSWORD 'new'");
    for (const old of [fresh, discarded])
      expect(await old.until()).toEqual(['E FATAL 28000 role "cy" was dropped or renamed']);
  });
}
