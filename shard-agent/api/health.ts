import { type FastifyInstance, fastify } from 'fastify';
import type { Phase } from '../../common/agent-api.ts';

/** For the kubelet, which has no certificate. It tells nothing but the phase. */
export function healthApi(phase: () => Phase): FastifyInstance {
  const api = fastify({ requestTimeout: 10_000, forceCloseConnections: true });
  api.get('/healthz', () => 'ok');
  api.get('/readyz', (_request, reply) => reply.code(phase() === 'running' ? 200 : 503).send(phase()));
  return api;
}
