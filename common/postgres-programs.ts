import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';

/** An installation of the PostgreSQL server. */
export interface PostgresPrograms {
  readonly binDir: string;
  readonly major: number;
}

const OLDEST_MAJOR = 15;
const NEWEST_MAJOR = 18;
const NEEDED = ['postgres', 'initdb', 'pg_basebackup', 'pg_controldata'];

/** Finds the server's programs on PATH, or else the newest where packages put them. `major` asks for one version. */
export function findPostgres(major?: number, directories: readonly string[] = usualDirectories()): PostgresPrograms {
  const others = new Set<number>();
  for (const directory of directories) {
    const found = inspect(directory);
    if (!found) continue;
    const supported = found.major >= OLDEST_MAJOR && found.major <= NEWEST_MAJOR;
    if (supported && (major === undefined || found.major === major)) return found;
    others.add(found.major);
  }
  const wanted = major === undefined ? `${OLDEST_MAJOR} to ${NEWEST_MAJOR}` : `${major}, which made this data,`;
  const seen = others.size > 0 ? ` (only version ${[...others].join(', ')})` : '';
  throw new Error(`PostgreSQL ${wanted} was not found${seen}. Install it with: ${installCommand(major)}`);
}

function usualDirectories(): string[] {
  const versioned = (parent: string, pattern: RegExp): string[] =>
    (existsSync(parent) ? readdirSync(parent) : [])
      .filter((name) => pattern.test(name))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
      .map((name) => join(parent, name, 'bin'));
  return [
    ...(process.env.PATH ?? '').split(delimiter).filter(Boolean),
    ...versioned('/usr/lib/postgresql', /^\d+$/),
    ...versioned('/usr', /^pgsql-\d+$/),
    ...versioned('/opt/homebrew/opt', /^postgresql@\d+$/),
    ...versioned('/usr/local/opt', /^postgresql@\d+$/),
  ];
}

function inspect(directory: string): PostgresPrograms | undefined {
  if (!existsSync(join(directory, 'postgres'))) return undefined;
  const binDir = dirname(realpathSync(join(directory, 'postgres')));
  if (!NEEDED.every((name) => existsSync(join(binDir, name)))) return undefined;
  const version = execFileSync(join(binDir, 'postgres'), ['--version'], { encoding: 'utf8', timeout: 30_000 });
  return { binDir, major: Number(/\) (\d+)/.exec(version)?.[1]) };
}

function installCommand(major: number | undefined): string {
  if (process.platform === 'darwin') return `brew install postgresql@${major ?? NEWEST_MAJOR}`;
  if (existsSync('/etc/debian_version')) return `sudo apt-get install postgresql${major ? `-${major}` : ''}`;
  return `conda install -c conda-forge postgresql=${major ?? NEWEST_MAJOR}`;
}
