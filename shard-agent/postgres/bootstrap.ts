import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { APPLICATION_DATABASE, APPLICATION_ROLE, type Assignment } from '../../common/agent-api.ts';
import { renameDurably, writeDurably } from '../../common/durable-file.ts';
import type { MemberAddress } from '../../common/topology.ts';
import { installCatalog } from '../catalog/install.ts';
import { DATA } from '../volume.ts';
import {
  composeParameters,
  LOCALE,
  renderParameters,
  replicationConninfo,
  SUPERUSER,
  slotName,
} from './configuration.ts';
import { readControlData } from './control-data.ts';
import type { Installation } from './installation.ts';
import { Server } from './server.ts';
import { connect, using } from './session.ts';

const STAGING_PREFIX = 'staging-';

/** Makes a new shard, with the catalog and the application's role and database. */
export function initialise(installation: Installation, assignment: Assignment, signal: AbortSignal): Promise<void> {
  const { config } = installation;
  return stage(installation, async (entry) => {
    const directory = ['-D', installation.pathOf(entry)];
    const choices = ['--encoding=UTF8', `--locale=${LOCALE}`, '--data-checksums', `--username=${SUPERUSER}`];
    await installation.run('initdb', [...directory, ...choices, '--auth=reject', '--no-sync'], signal);

    const setting = { ...config, host: '', port: config.postgresPort, volumeMiB: 0, syncSet: [] };
    const parameters = composeParameters({ fsync: 'off', shared_buffers: '16MB' }, setting);
    const server = new Server(
      installation,
      entry,
      installation.writeRunFile('bootstrap.conf', renderParameters(parameters)),
    );
    try {
      while (!server.hasStarted()) {
        if (!server.alive) throw new Error(server.failure);
        await sleep(10, undefined, { signal });
      }
      const { shardId, shardCount } = assignment;
      for (const database of ['template1', 'postgres']) {
        await using(connect(config, { database }), (client) => installCatalog(client, { shardId, shardCount }));
      }
      await using(connect(config, { database: 'postgres' }), async (client) => {
        await client.query(`CREATE ROLE ${APPLICATION_ROLE} LOGIN CREATEDB CREATEROLE`);
        await client.query(`CREATE DATABASE ${APPLICATION_DATABASE} OWNER ${APPLICATION_ROLE}`);
      });
    } finally {
      await server.stop();
    }
    if ((await server.exited).code !== 0) throw new Error(server.failure);
    await installation.run('initdb', [...directory, '--sync-only'], signal);
  });
}

/** Makes a standby from a copy of its primary. */
export function clone(
  installation: Installation,
  primary: MemberAddress,
  systemId: string | null,
  signal: AbortSignal,
): Promise<void> {
  const { member, runDir, volumeDir } = installation.config;
  return stage(installation, async (entry) => {
    // Under the member's own name, the copy's stream of WAL could confirm commits that a failed copy would then lose.
    const source = replicationConninfo(primary, runDir, `${member}-clone`);
    const how = [
      '--wal-method=stream',
      `--slot=${slotName(member)}`,
      '--checkpoint=fast',
      '--no-manifest',
      '--no-password',
    ];
    await installation.run('pg_basebackup', ['-D', installation.pathOf(entry), '-d', source, ...how], signal);
    if ((await readControlData(installation, entry, signal)).systemId !== systemId) {
      throw new Error(`the server at the address of ${primary.name} holds another database`);
    }
    const marker = join(volumeDir, entry, 'standby.signal');
    writeDurably(marker, '');
    installation.giveToPostgres(marker);
  });
}

/** Builds the data directory under another name, so that a crash leaves nothing that could be taken for data. */
async function stage(installation: Installation, build: (entry: string) => Promise<void>): Promise<void> {
  const { volumeDir } = installation.config;
  for (const name of readdirSync(volumeDir).filter((each) => each.startsWith(STAGING_PREFIX))) {
    await rm(join(volumeDir, name), { recursive: true, force: true, maxRetries: 5 });
  }
  // A new name each time, since a killed agent's programs may still be clearing up the last.
  const entry = STAGING_PREFIX + randomBytes(4).toString('hex');
  installation.makePrivateDirectory(join(volumeDir, entry));
  await build(entry);
  // A rename fails rather than replace a directory that holds anything.
  renameDurably(join(volumeDir, entry), join(volumeDir, DATA));
}
