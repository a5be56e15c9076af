import { rmSync } from 'node:fs';
import { type Logger, pino } from 'pino';
import type { AgentConfig } from '../common/agent-config.ts';
import { lockDirectory } from '../common/directory-lock.ts';
import { readVersioned } from '../common/durable-file.ts';
import { readIdentity } from '../common/identity.ts';
import { findPostgres } from '../common/postgres-programs.ts';
import type { Topology } from '../common/topology.ts';
import { controlApi } from './api/control.ts';
import { healthApi } from './api/health.ts';
import { maxConnections } from './postgres/configuration.ts';
import { Installation } from './postgres/installation.ts';
import { measureUsage } from './postgres/usage.ts';
import { Service } from './service.ts';
import { Supervisor } from './supervisor.ts';
import { Volume } from './volume.ts';

/** Long enough for an earlier agent to finish stopping. */
const LOCK_WAIT_MS = 30_000;
const WATCH_INTERVAL_MS = 500;

/** Runs until SIGTERM or SIGINT, or until it needs a fresh start. */
export async function runAgent(configFile: string): Promise<void> {
  const config = readVersioned<AgentConfig>(configFile);
  const log = pino({ base: { member: config.member } });
  const lock = await lockDirectory(config.volumeDir, LOCK_WAIT_MS);
  if (!lock) throw new Error(`another agent is using the volume ${config.volumeDir}`);
  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => stop.abort());
  try {
    await runMember(config, stop, log);
  } finally {
    lock.release();
  }
}

async function runMember(config: AgentConfig, stop: AbortController, log: Logger): Promise<void> {
  const { shardId, host, linkPort, postgresPort, runDir } = config;
  const identity = readIdentity(config.identityDir);
  const volume = new Volume(config.volumeDir);
  const programs = findPostgres(volume.postgresMajor ?? config.postgresMajor);
  const installation = new Installation(config, programs.binDir, identity);
  process.once('exit', () => rmSync(runDir, { recursive: true, force: true }));

  let latest = readVersioned<Topology>(config.topologyFile);
  const topology = (): Topology => latest;
  const restart = (why: string): void => {
    log.warn(`stopping, to be started again: ${why}`);
    stop.abort();
  };
  const watch = setInterval(() => {
    try {
      if (volume.vanished) restart('the volume has been emptied');
      if (!readIdentity(config.identityDir).ca.equals(identity.ca)) restart('the group has a new authority');
      latest = readVersioned<Topology>(config.topologyFile);
    } catch (error) {
      log.warn({ err: error }, 'could not read a mounted file, and keeps what it last held');
    }
  }, WATCH_INTERVAL_MS);
  stop.signal.addEventListener('abort', () => clearInterval(watch));

  const service = await Service.start({
    ...{ shardId, host, linkPort, postgresPort, identity, topology, log },
    socketDir: runDir,
    maxConnections: maxConnections(volume.memory.provenParameters),
  });
  const supervisor = new Supervisor({ installation, volume, service, topology, log }, stop.signal);
  await supervisor.inspectVolume();
  const control = controlApi(
    {
      report: () => supervisor.report(),
      accept: (orders) => supervisor.accept(orders),
      usage: () => measureUsage(config),
    },
    identity,
  );
  const health = healthApi(() => supervisor.report().phase);
  await Promise.all([control.listen({ host, port: config.apiPort }), health.listen({ host, port: config.healthPort })]);
  log.info({ postgres: programs.major }, 'listening');

  await supervisor.supervise();
  await Promise.all([service.close(), control.close(), health.close()]);
  log.info('stopped');
}
