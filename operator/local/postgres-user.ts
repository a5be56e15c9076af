import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import type { SystemUser } from '../../common/agent-config.ts';
import type { PostgresPrograms } from '../../common/postgres-programs.ts';

/** PostgreSQL will not run as root, so root runs it as `postgres`, or as `nobody` where there is no such user. */
export function choosePostgresUser({ binDir }: PostgresPrograms): SystemUser | undefined {
  if (process.getuid?.() !== 0) return undefined;
  if (process.platform !== 'linux') throw new Error('on this system, run tranche dev as an ordinary user');
  for (const name of ['postgres', 'nobody']) {
    const ids = /^uid=(\d+)\S* gid=(\d+)/.exec(
      spawnSync('id', [name], { encoding: 'utf8', env: { ...process.env, LC_ALL: 'C' } }).stdout,
    );
    if (!ids) continue;
    const user = { uid: Number(ids[1]), gid: Number(ids[2]) };
    if (spawnSync(join(binDir, 'postgres'), ['--version'], { ...user, cwd: '/' }).status === 0) return user;
    throw new Error(
      `PostgreSQL must run as the user ${name}, who cannot run the programs in ${binDir}: install it where all users can`,
    );
  }
  throw new Error(
    'PostgreSQL cannot run as root, and there is no user postgres or nobody: run tranche dev as an ordinary user',
  );
}
