import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';
import { expect, onTestFinished, test } from 'vitest';
import { renewCredentials } from '../../credentials/credentials.ts';
import { PODS } from '../kinds.ts';
import { Api } from './api.ts';

// These test what crosses the socket. What the API server makes of it is for the Kubernetes suite.
async function connect(handler, signal = new AbortController().signal) {
  const { endpoint } = await renewCredentials({}, ['127.0.0.1'], new Date());
  const server = createServer(endpoint, handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const config = new KubeConfig();
  const caData = Buffer.from(endpoint.ca).toString('base64');
  config.loadFromClusterAndUser(
    { name: 'c', server: `https://127.0.0.1:${server.address().port}`, caData },
    { name: 'u' },
  );
  return new Api(config, signal);
}

test('a deletion carries its precondition', async () => {
  let body: string | undefined;
  const api = await connect(async (request, response) => {
    body = await text(request);
    response.end('{}');
  });
  await api.delete(PODS, { metadata: { namespace: 'n', name: 'p', uid: 'ü' } });
  expect(body).toBe('{"preconditions":{"uid":"ü"}}');
});

test.each([
  ['before its headers', () => {}],
  ['in its body', (_request, response) => response.write('{')],
])('a reply that stalls %s fails at the deadline', async (_when, handler) => {
  const api = await connect(handler);
  await expect(api.open('GET', '/', 200).then(text)).rejects.toThrow(/timed out|aborted/);
});

test('nothing is sent once the term has ended', async () => {
  let requests = 0;
  const api = await connect((_request, response) => response.end(`${++requests}`), AbortSignal.abort());
  await expect(api.call('GET', '/')).rejects.toThrow('aborted');
  expect(requests).toBe(0);
});
