import { once } from 'node:events';
import { fastify } from 'fastify';
import { pino } from 'pino';
import { readVersioned } from '../common/durable-file.ts';
import { readIdentity } from '../common/identity.ts';
import type { RouterConfig } from '../common/router-config.ts';
import type { Topology } from '../common/topology.ts';
import { Endpoint } from './endpoint.ts';
import { Shards } from './shards/shards.ts';

const WATCH_INTERVAL_MS = 1000;

/** Serves clients until SIGTERM or SIGINT. */
export async function runRouter(configFile: string): Promise<void> {
  const stopped = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  const config = readVersioned<RouterConfig>(configFile);
  const log = pino({ name: 'router' });
  const shards = new Shards(readVersioned<Topology>(config.topologyFile), readIdentity(config.linkIdentityDir), log);
  let identity = readIdentity(config.endpointIdentityDir);
  const endpoint = new Endpoint(shards, identity, config.requireTls, log);
  const watch = setInterval(() => {
    try {
      shards.follow(readVersioned<Topology>(config.topologyFile));
      const latest = readIdentity(config.endpointIdentityDir);
      if (!latest.cert.equals(identity.cert)) endpoint.useIdentity(latest);
      identity = latest;
    } catch (error) {
      log.warn({ err: error }, 'could not read a mounted file, and keeps what it last held');
    }
  }, WATCH_INTERVAL_MS);
  await endpoint.listen(config.host, config.port);

  // Once ready it stays so: a shard that is away must not take every router out of the Service.
  let ready = false;
  const health = fastify({ forceCloseConnections: true });
  health.get('/healthz', async () => 'ok');
  health.get('/readyz', async (_request, reply) => {
    ready ||= shards.allLinked;
    return reply.code(ready ? 200 : 503).send(ready ? 'ok' : 'waiting for the shards');
  });
  await health.listen({ host: config.host, port: config.healthPort });

  await stopped;
  clearInterval(watch);
  await Promise.all([health.close(), endpoint.close()]);
  shards.close();
}
