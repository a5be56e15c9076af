import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { connect as connectTls } from 'node:tls';
import { expect, test } from 'vitest';
import { PEER_NAMES } from '../../common/agent-api.ts';
import { createAuthority, issue } from '../../operator/credentials/certificates.ts';
import { query, startup } from './support/messages.ts';
import type { Servers } from './support/servers.ts';

/** Whether the other end says anything before it closes. */
async function isAnswered(socket: Socket): Promise<boolean> {
  let answered = false;
  socket.on('error', () => {});
  socket.on('data', () => {
    answered = true;
    socket.destroy();
  });
  await new Promise((resolve) => socket.on('close', resolve));
  return answered;
}

export function testLink(servers: Servers): void {
  const read = (path: string): Buffer => readFileSync(join(servers.group.dir, path));
  const identity = (name: string): { cert: Buffer; key: Buffer } => ({
    cert: read(`credentials/${name}/tls.crt`),
    key: read(`credentials/${name}/tls.key`),
  });

  function agent(): { host: string; port: number } {
    const { host, linkPort } = JSON.parse(read('run/topology.json').toString()).shards[0].members[0];
    return { host, port: linkPort };
  }

  const isServed = (shown: object): Promise<boolean> =>
    isAnswered(connectTls({ ...agent(), ...shown, rejectUnauthorized: false }));

  test("serves the group's routers, and no other holder of a certificate", async () => {
    expect(await isServed(identity('router'))).toBe(true);
    for (const shown of [{}, identity('endpoint'), identity('operator')]) expect(await isServed(shown)).toBe(false);
  });

  test("does not serve another group's router", async () => {
    const subject = { commonName: PEER_NAMES.router, serverNames: [], client: true };
    const { cert, key } = await issue(await createAuthority(new Date()), subject, new Date());
    expect(await isServed({ cert, key })).toBe(false);
  });

  test('does not speak PostgreSQL', async () => {
    const socket = connect(agent());
    await once(socket, 'connect');
    socket.write(Buffer.concat([startup({ user: 'postgres' }), query('SELECT 1')]));
    const chunks: Buffer[] = [];
    await new Promise((resolve) =>
      socket
        .on('data', (chunk) => chunks.push(chunk))
        .on('error', resolve)
        .on('close', resolve),
    );
    // At most a TLS alert.
    expect([undefined, 0x15]).toContain(Buffer.concat(chunks)[0]);
  });
}
