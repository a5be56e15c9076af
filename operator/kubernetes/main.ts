import { randomUUID } from 'node:crypto';
import { KubeConfig } from '@kubernetes/client-node';
import { fastify } from 'fastify';
import { pino } from 'pino';
import { runController } from './controller/controller.ts';
import { groupReconciler, SOURCES } from './reconciler.ts';

/** The chart's Role allows this Lease and no other. */
const LEASE = 'tranche-operator';

/** Runs in the chart's Pod, which sets the environment, until SIGTERM or SIGINT. */
export async function runOperator(): Promise<void> {
  const image = { name: setting('TRANCHE_IMAGE'), pullPolicy: setting('TRANCHE_IMAGE_PULL_POLICY') };
  const identity = `${setting('TRANCHE_POD_NAME')}_${randomUUID()}`;
  const candidate = { namespace: setting('TRANCHE_NAMESPACE'), name: LEASE, identity };
  const log = pino({ name: 'operator', level: setting('TRANCHE_LOG_LEVEL') });
  const config = new KubeConfig();
  config.loadFromCluster();

  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  const health = fastify({ forceCloseConnections: true }).get('/healthz', async () => 'ok');
  await health.listen({ host: '0.0.0.0', port: Number(setting('TRANCHE_HEALTH_PORT')) });
  await runController(
    { config, candidate, log, sources: SOURCES, reconciler: (cluster) => groupReconciler(cluster, image, log) },
    stop.signal,
  );
  await health.close();
}

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: install the operator with its Helm chart, or use \`tranche dev\``);
  return value;
}
