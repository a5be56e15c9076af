// Where missing programs come from: Debian's archive and conda-forge.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { ask, run, SetupError, say, typed, which } from './commands.js';

/** Outside the clone, so that every clone shares it and `git clean` spares it. */
export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tranche');

const APT_INSTALL = ['apt-get', 'install', '--yes', '--no-install-recommends'];

/** @returns {boolean} */
export function canUseApt() {
  return process.getuid?.() === 0 && which('apt-get') !== undefined;
}

/**
 * @param {readonly string[]} packages
 * @returns {SetupError}
 */
export function needsDebianPackages(packages) {
  const command = `sudo ${typed([...APT_INSTALL, ...packages])}`;
  const where = which('apt-get') ? 'Run' : "Install your system's equivalent of what this installs on Debian";
  return new SetupError(`missing ${packages.join(', ')}. ${where}:\n\n  ${command}\n`);
}

/**
 * @param {readonly string[]} packages
 * @returns {void}
 */
export function installFromDebian(packages) {
  if (packages.length === 0) return;
  if (!canUseApt()) throw needsDebianPackages(packages);
  say(`installing ${packages.join(', ')} with apt-get`);
  run(['apt-get', 'update', '-qq']);
  run([...APT_INSTALL, '-qq', ...packages], { env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } });
}

/**
 * Takes a package's files without installing it, so that it adds no user and starts no service.
 * @param {string} name
 * @param {string} directory
 * @returns {void}
 */
export function unpackFromDebian(name, directory) {
  say(`unpacking Debian's ${name} into ${directory}`);
  mkdirSync(CACHE, { recursive: true });
  const download = mkdtempSync(join(CACHE, 'download-'));
  try {
    if (canUseApt()) run(['apt-get', 'update', '-qq']);
    // apt's own user cannot write to the cache.
    run(['apt-get', 'download', '-qq', '-o', 'APT::Sandbox::User=root', name], { cwd: download });
    run(['dpkg-deb', '--extract', ...readdirSync(download), 'files'], { cwd: download });
    renameSync(join(download, 'files'), directory);
  } finally {
    rmSync(download, { recursive: true, force: true });
  }
}

/**
 * @param {string} prefix
 * @param {readonly string[]} packages
 * @returns {string[]}
 */
function condaCreate(prefix, packages) {
  return [
    'micromamba',
    'create',
    '--yes',
    '--quiet',
    '--prefix',
    prefix,
    '--override-channels',
    '-c',
    'conda-forge',
    ...packages,
  ];
}

/**
 * Whether conda-forge has the packages for this machine's processor.
 * @param {readonly string[]} packages
 * @returns {boolean}
 */
export function condaForgeHas(packages) {
  return ask([...condaCreate(join(CACHE, 'dry-run'), packages), '--dry-run']) !== undefined;
}

/**
 * Whether an installation ran to its end: an interrupted one leaves some of its programs behind.
 * @param {string} prefix
 * @returns {boolean}
 */
export function isInstalled(prefix) {
  return existsSync(join(prefix, '.complete'));
}

/**
 * @param {string} prefix
 * @param {readonly string[]} packages
 * @param {{ emulated: boolean }} [options] `emulated` takes the x86-64 Linux build
 * @returns {void}
 */
export function installFromCondaForge(prefix, packages, { emulated } = { emulated: false }) {
  if (!which('micromamba')) {
    throw new SetupError(
      `missing ${packages.join(', ')}. Put micromamba on the PATH and they are installed for you, or run:\n\n` +
        `  ${typed(['conda', 'install', '-c', 'conda-forge', ...packages])}\n`,
    );
  }
  say(`installing ${packages.join(', ')} from conda-forge into ${prefix}`);
  rmSync(prefix, { recursive: true, force: true });
  const platform = emulated ? ['--platform', 'linux-64'] : [];
  const env = emulated ? { ...process.env, CONDA_OVERRIDE_GLIBC: '2.36' } : process.env;
  run([...condaCreate(prefix, packages), ...platform], { env });
  writeFileSync(join(prefix, '.complete'), '');
}
