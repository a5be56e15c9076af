import { once } from 'node:events';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { AGENT_SERVER_NAME } from '../common/identity.ts';
import { freePort } from '../common/testing/postgres.ts';
import { renewCredentials } from '../operator/credentials/credentials.ts';
import { type DataPathOptions, startDataPath } from '../shard-agent/data-path.ts';

test('a link whose handshake ends after the data path has closed is cut off, so that its router dials again', async () => {
  const { agent, router } = await renewCredentials({}, ['localhost'], new Date());
  const address = { host: '127.0.0.1', port: await freePort() };
  const options = { host: address.host, linkPort: address.port, identity: agent, log: pino({ enabled: false }) };
  const path = await startDataPath(options as DataPathOptions);
  const secure = (socket) => connectTls({ socket, servername: AGENT_SERVER_NAME, ...router }).on('error', () => {});
  const late = connect(address);
  await once(late, 'connect');
  // Connections are accepted in order, so once this one has had a heartbeat, the other has been accepted too.
  await once(secure(connect(address)), 'data');
  await path.close();

  const link = secure(late);
  const outcome = await new Promise((resolve) =>
    link.on('data', () => resolve('heartbeat')).on('close', () => resolve('closed')),
  );
  link.destroy();
  expect(outcome).toBe('closed');
});
