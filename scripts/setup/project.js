import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, run, SetupError, say } from './commands.js';

/**
 * @param {string} lockFile
 * @returns {Record<string, { version: string, optional?: boolean }>}
 */
function lockedPackages(lockFile) {
  const path = join(ROOT, lockFile);
  return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')).packages : {};
}

/** @returns {boolean} */
function packagesAreCurrent() {
  const installed = lockedPackages('node_modules/.package-lock.json');
  return Object.entries(lockedPackages('package-lock.json')).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}

/**
 * Installs the npm packages, if they are not the lock file's, and builds dist/.
 * @returns {void}
 */
export function setUpProject() {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    throw new SetupError(`Node.js 20.19 or later is needed, and this is ${process.versions.node}`);
  }
  if (!packagesAreCurrent()) {
    say('installing the npm packages');
    // A global install from a git URL passes its own setting down, and leaves the clone without a compiler.
    run(['npm', 'ci', '--global=false', '--include=dev', '--ignore-scripts']);
  }
  run(['npm', 'run', '--silent', 'build']);
}
