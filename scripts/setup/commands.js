// The scripts are JavaScript, and import no package, because they run before anything is installed or built.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A failure whose message tells the user all that they need. */
export class SetupError extends Error {}

/**
 * Set-up speaks on standard error, which leaves standard output to the program that it prepares.
 * @param {string} message
 * @returns {void}
 */
export function say(message) {
  console.error(`tranche: ${message}`);
}

/**
 * @param {readonly string[]} command
 * @returns {string} the command as it would be typed in a shell
 */
export function typed(command) {
  return command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}

/**
 * @param {readonly string[]} command
 * @param {import('node:child_process').SpawnSyncOptions} [options]
 * @returns {void}
 */
export function run(command, options) {
  const [program = '', ...args] = command;
  const result = spawnSync(program, args, { cwd: ROOT, stdio: ['ignore', 2, 2], ...options });
  if (result.status !== 0) {
    throw new SetupError(
      `${typed(command)} failed: ${result.error?.message ?? result.signal ?? `exit ${result.status}`}`,
    );
  }
}

/**
 * @param {readonly string[]} command
 * @returns {string | undefined} what it printed, if it succeeded
 */
export function ask([program = '', ...args]) {
  const result = spawnSync(program, args, { cwd: ROOT, encoding: 'utf8' });
  return result.status === 0 ? result.stdout : undefined;
}

/**
 * @param {string} program
 * @returns {string | undefined}
 */
export function which(program) {
  const directories = (process.env.PATH ?? '').split(delimiter);
  return directories.map((directory) => join(directory, program)).find((path) => existsSync(path));
}

/**
 * @param {string} directory
 * @returns {void}
 */
export function putOnPath(directory) {
  process.env.PATH = `${directory}${delimiter}${process.env.PATH}`;
}

/**
 * @param {() => void | Promise<void>} script
 * @returns {Promise<void>}
 */
export async function main(script) {
  try {
    await script();
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    say(error.message);
    process.exitCode = 1;
  }
}
