import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { LOOPBACK, Ports } from './ports.ts';

function newPorts() {
  const ports = new Ports();
  onTestFinished(() => ports.release());
  return ports;
}

test('a claimed port can be listened on, and cannot be claimed by another group', async () => {
  const port = await newPorts().claimFree(2);
  expect(await newPorts().claim(port + 1, 1)).toEqual({ port: port + 1, code: 'EADDRINUSE' });
  expect(await newPorts().claimFree(1, port)).toBeGreaterThan(port + 1);
  const server = createServer().listen(port, LOOPBACK);
  await once(server, 'listening');
  server.close();
});

test("does not claim another program's port", async () => {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address();
  expect(await newPorts().claim(port, 1)).toEqual({ port, code: 'EADDRINUSE' });
});
