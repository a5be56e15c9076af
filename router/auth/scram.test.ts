import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { TLSSocket } from 'node:tls';
import pg from 'pg';
import sasl from 'pg/lib/crypto/sasl.js';
import { beforeAll, describe, expect, test } from 'vitest';
import { findPostgres } from '../../common/postgres-programs.ts';
import { startPostgres } from '../../common/testing/postgres.ts';
import { endPointHash, ScramExchange } from './scram.ts';

const PLAIN = 'SCRAM-SHA-256';
const PLUS = 'SCRAM-SHA-256-PLUS';
const PASSWORD = 'pässword, =';
const onTls = { certificateHash: Buffer.alloc(32, 1) };

let verifier: string;

beforeAll(async () => {
  const postgres = await startPostgres();
  const client = new pg.Client(postgres.url);
  await client.connect();
  await client.query(`create role ann password '${PASSWORD}'`);
  verifier = (await client.query("select rolpassword from pg_authid where rolname = 'ann'")).rows[0].rolpassword;
  await client.end();
  await postgres.stop();
});

const exchangeWith = (options = {}) =>
  new ScramExchange({ verifier, user: 'ann', mockSecret: Buffer.from('s'), certificateHash: undefined, ...options });

/** Runs node-postgres's side as far as its proof. */
async function prove(exchange, password) {
  const session = sasl.startSession(exchange.mechanisms);
  await sasl.continueSession(session, password, exchange.first(session.mechanism, session.response));
  return session;
}

const refusedWith = (code) => expect.objectContaining({ code });

test('the right password logs in once, and the client accepts the server', async () => {
  const exchange = exchangeWith();
  const session = await prove(exchange, PASSWORD);
  sasl.finalizeSession(session, exchange.final(session.response));
  expect(() => exchange.final(session.response)).toThrow(refusedWith('08P01'));
});

test.each([
  ['a wrong password', {}, 'other'],
  ['an unknown role', { verifier: undefined }, PASSWORD],
  ['an MD5 verifier', { verifier: `md5${'0'.repeat(32)}` }, PASSWORD],
])('%s fails only at the proof', async (_, options, password) => {
  const exchange = exchangeWith(options);
  const { response } = await prove(exchange, password);
  expect(() => exchange.final(response)).toThrow(
    expect.objectContaining({ code: '28P01', message: 'password authentication failed for user "ann"' }),
  );
});

test("an unknown role's challenge looks real, with a lasting salt of its own", () => {
  const challenge = (options) => exchangeWith(options).first(PLAIN, 'n,,n=,r=abc').split(',');
  const unknown = challenge({ verifier: undefined });
  expect(unknown.map((part) => part.length)).toEqual(challenge({}).map((part) => part.length));
  expect(unknown[2]).toBe(challenge({})[2]);
  expect(challenge({ verifier: undefined })[1]).toBe(unknown[1]);
  expect(challenge({ verifier: undefined, user: 'bob' })[1]).not.toBe(unknown[1]);
});

test.each([
  ['PLAIN', 'n,,n=,r=a', {}, '08P01'],
  [PLUS, 'p=tls-server-end-point,,n=,r=a', {}, '08P01'],
  [PLUS, 'n,,n=,r=a', onTls, '08P01'],
  [PLUS, 'p=tls-unique,,n=,r=a', onTls, '08P01'],
  [PLAIN, 'p=tls-server-end-point,,n=,r=a', onTls, '08P01'],
  [PLAIN, 'y,,n=,r=a', onTls, '28000'],
  [PLAIN, '', {}, '08P01'],
  [PLAIN, 'n,a=bob,n=,r=a', {}, '08P01'],
  [PLAIN, 'n,,m=x,n=,r=a', {}, '08P01'],
  [PLAIN, 'n,,n=,r=a b', {}, '08P01'],
])('%s with the first message %j is refused', (mechanism, message, options, code) => {
  expect(() => exchangeWith(options).first(mechanism, message)).toThrow(refusedWith(code));
});

test.each([
  [',r=', ',r=x', '08P01'],
  [',p=', ',p=A', '08P01'],
  [/,p=.*/, '', '08P01'],
  [/$/, ',x=1', '08P01'],
  ['c=biws', 'c=eSws', '28000'],
  [',p=', ',x=1,p=', '28P01'],
])('a final message with %s changed to %j is refused', async (from, to, code) => {
  const exchange = exchangeWith();
  const { response } = await prove(exchange, PASSWORD);
  expect(() => exchange.final(response.replace(from, to))).toThrow(refusedWith(code));
});

describe('channel binding', () => {
  const CURVE = ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'];

  /** A private key followed by its certificate. */
  const selfSigned = (...key) =>
    execFileSync('openssl', ['req', '-x509', '-nodes', '-subj', '/CN=test', '-keyout', '-', '-newkey', ...key], {
      stdio: 'pipe',
    });

  function authenticationRequest(kind, text) {
    const message = Buffer.from(`R${'\0'.repeat(8)}${text}`);
    message.writeInt32BE(message.length - 1, 1);
    message.writeInt32BE(kind, 5);
    return message;
  }

  /** Takes psql, which insists on binding, through an exchange over TLS. Returns the server's last message. */
  async function logInWithPsql(pem, certificateHash) {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const url = `postgres://ann@127.0.0.1:${server.address().port}/?sslmode=require&channel_binding=require`;
    const psql = execFile(join(findPostgres().binDir, 'psql'), ['-X', url], {
      env: { PGPASSWORD: PASSWORD, PGGSSENCMODE: 'disable' },
    });
    try {
      const [socket] = await once(server, 'connection');
      await once(socket, 'data');
      socket.write('S');
      const secure = new TLSSocket(socket, { isServer: true, key: pem, cert: pem });
      const ask = async (kind, text) => {
        secure.write(authenticationRequest(kind, text));
        return (await once(secure, 'data'))[0].toString('latin1', 5);
      };
      await once(secure, 'data');
      const exchange = exchangeWith({ certificateHash });
      const initial = await ask(10, `${exchange.mechanisms.join('\0')}\0\0`);
      const [mechanism] = initial.split('\0');
      const clientFinal = await ask(11, exchange.first(mechanism, initial.slice(mechanism.length + 5)));
      secure.destroy();
      return exchange.final(clientFinal);
    } finally {
      psql.kill();
      server.close();
    }
  }

  test.each([
    ['ECDSA with SHA-256', [...CURVE, '-sha256']],
    ['ECDSA with SHA-384', [...CURVE, '-sha384']],
    ['RSA with SHA-1', ['rsa:2048', '-sha1']],
    ['RSA-PSS with SHA-512', ['rsa:2048', '-sha512', '-sigopt', 'rsa_padding_mode:pss']],
  ])('psql binds to a certificate signed by %s', async (_, key) => {
    const pem = selfSigned(...key);
    expect(await logInWithPsql(pem, endPointHash(pem))).toMatch(/^v=/);
  });

  test('a client that sees another certificate is refused', async () => {
    const login = logInWithPsql(selfSigned(...CURVE), endPointHash(selfSigned(...CURVE)));
    await expect(login).rejects.toThrow('channel binding check failed');
  });

  test('a certificate whose signature has no hash is refused', () => {
    expect(() => endPointHash(selfSigned('ed25519'))).toThrow('names no hash');
  });
});
