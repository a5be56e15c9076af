import { join } from 'node:path';
import { destination, pino } from 'pino';
import { lockDirectory } from '../../common/directory-lock.ts';
import { findPostgres } from '../../common/postgres-programs.ts';
import { startingMembers } from '../../crds/members.ts';
import { GroupDirectory, type StoredGroup } from './directory.ts';
import { LocalGroup, type Terminal } from './local-group.ts';
import { LocalRuntime } from './local-runtime.ts';
import { chooseManifest, inferManifest, readManifest, type ShapeFlags } from './manifest.ts';
import { Ports } from './ports.ts';
import { choosePostgresUser } from './postgres-user.ts';

const USUAL_PORT = 5432;
const LOCK_WAIT_MS = 500;

export interface DevOptions extends ShapeFlags {
  readonly dir: string;
  readonly file?: string | undefined;
  /** 0 for any. */
  readonly port?: number | undefined;
}

/** Runs a group until told to stop, and returns when none of its processes is left. */
export async function runLocalGroup(options: DevOptions, terminal: Terminal): Promise<void> {
  const given = options.file === undefined ? undefined : readManifest(options.file);
  const directory = new GroupDirectory(options.dir);
  directory.admit(options.file);
  let group: LocalGroup | undefined;
  const lock = await lockDirectory(directory.path, LOCK_WAIT_MS, (visitor) =>
    group ? group.answer(visitor) : visitor.end(),
  );
  if (!lock) throw new Error(`a group is already running in ${directory.path}: "tranche status" shows it`);
  const ports = new Ports();
  try {
    const stored = directory.loadGroup();
    const manifest = chooseManifest(given, options, stored?.manifest ?? inferManifest(directory.volumes()));
    const { shards, routers } = startingMembers(manifest.spec);
    const programs = findPostgres(directory.postgresMajor());
    const runAs = choosePostgresUser(programs);
    const port = await claimRouterPorts(ports, routers, options.port, stored?.port);
    const chosen: StoredGroup = { version: 1, manifest, port };
    if (!stored) directory.saveGroup(chosen);

    const log = pino({ base: null }, destination(join(directory.folder('logs'), 'operator.log')));
    const runtime = new LocalRuntime({
      ...{ directory, ports, port, runAs },
      program: terminal.program,
      memberCount: shards * (1 + manifest.spec.computeRedundancy),
      postgresMajor: programs.major,
      announce: ({ type, reason, message }) => {
        log.info({ reason }, message);
        if (type === 'Warning') terminal.say(message);
      },
    });
    terminal.say(
      `starting in ${directory.path} on PostgreSQL ${programs.major} (shards: ${shards}, routers: ${routers}, redundancy: ${manifest.spec.computeRedundancy})`,
    );
    group = new LocalGroup(chosen, directory, runtime, terminal, log);
    await group.run().finally(() => runtime.stop());
  } finally {
    ports.release();
    lock.release();
  }
}

/** Without a wish, the ports of the last run or the usual ones, or else the next that are free. */
async function claimRouterPorts(
  ports: Ports,
  count: number,
  wished: number | undefined,
  last: number | undefined,
): Promise<number> {
  if (!wished) return ports.claimFree(count, wished === 0 ? undefined : (last ?? USUAL_PORT));
  if (wished + count > 65_536) throw new Error(`${count} routers need ports from ${wished} on, and the last is 65535`);
  const refused = await ports.claim(wished, count);
  if (!refused) return wished;
  const why = refused.code === 'EACCES' ? 'is not open to this user' : 'is in use';
  throw new Error(
    `port ${refused.port} ${why}, and the routers need ${wished} to ${wished + count - 1}: give another --port`,
  );
}
