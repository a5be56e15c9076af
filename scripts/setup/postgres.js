import { existsSync, mkdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ask, putOnPath, SetupError, which } from './commands.js';
import {
  CACHE,
  canUseApt,
  condaForgeHas,
  installFromCondaForge,
  installFromDebian,
  isInstalled,
  needsDebianPackages,
} from './sources.js';

const VERSIONS = [18, 17, 16, 15];
const CONDA_PREFIX = join(CACHE, 'postgresql');
const CONDA_PACKAGES = ['postgresql>=15,<19'];

/** @returns {string | undefined} the directory of a supported PostgreSQL's programs */
function findPostgres() {
  const onPath = which('postgres');
  const directories = [
    ...(onPath ? [dirname(realpathSync(onPath))] : []),
    ...VERSIONS.flatMap((version) => [
      `/usr/lib/postgresql/${version}/bin`,
      `/usr/pgsql-${version}/bin`,
      `/opt/homebrew/opt/postgresql@${version}/bin`,
    ]),
    ...(isInstalled(CONDA_PREFIX) ? [join(CONDA_PREFIX, 'bin')] : []),
  ];
  return directories.find((directory) => {
    const version = ask([join(directory, 'postgres'), '--version'])?.match(/\) (\d+)/)?.[1];
    return VERSIONS.includes(Number(version));
  });
}

/** @returns {void} */
function installWithoutCluster() {
  // Left alone, Debian's package makes a cluster and serves it on port 5432.
  const setting = '/etc/postgresql-common/createcluster.d/tranche.conf';
  mkdirSync(dirname(setting), { recursive: true });
  writeFileSync(setting, 'create_main_cluster = false\n');
  try {
    installFromDebian(['postgresql']);
  } finally {
    rmSync(setting);
  }
}

/** @returns {void} */
function installPostgres() {
  if (canUseApt()) installWithoutCluster();
  else if (condaForgeHas(CONDA_PACKAGES)) installFromCondaForge(CONDA_PREFIX, CONDA_PACKAGES);
  else if (process.platform === 'darwin')
    throw new SetupError('missing PostgreSQL. Run:\n\n  brew install postgresql@18\n');
  else if (existsSync('/etc/fedora-release'))
    throw new SetupError('missing PostgreSQL. Run:\n\n  sudo dnf install postgresql-server postgresql-contrib\n');
  else throw needsDebianPackages(['postgresql']);
}

/**
 * Puts PostgreSQL 15 to 18 first on the PATH, installing it if there is none.
 * @returns {string} the directory of its programs
 */
export function setUpPostgres() {
  if (!findPostgres()) installPostgres();
  const directory = findPostgres();
  if (!directory) {
    throw new SetupError(
      "this system's PostgreSQL is not 15 to 18. Run:\n\n  conda install -c conda-forge postgresql=18\n",
    );
  }
  putOnPath(directory);
  return directory;
}
