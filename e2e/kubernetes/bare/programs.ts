import { execFileSync } from 'node:child_process';

/** Runs a short command that sets the cluster up, and throws what it said if it fails. */
export function system(command: readonly string[], input = ''): string {
  const [program = '', ...args] = command;
  return execFileSync(program, args, { input, encoding: 'utf8', stdio: 'pipe' });
}
