import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

export interface Load {
  readonly url: string;
  readonly script: string;
  readonly mode: 'simple' | 'prepared';
  readonly clients: number;
  readonly seconds: number;
  /** Transactions a second. Without it, clients do not pause. */
  readonly rate?: number;
  /** Settings, as in PGOPTIONS. */
  readonly options?: string;
}

/** Returns transactions a second, and throws if any failed. */
export async function pgbench({ url, script, mode, clients, seconds, rate, options }: Load): Promise<number> {
  const address = new URL(url);
  const env = { ...process.env, PGPASSWORD: address.password, PGSSLMODE: 'disable', PGOPTIONS: options ?? '' };
  address.password = '';
  const flags = [`--protocol=${mode}`, `--client=${clients}`, `--time=${seconds}`, ...(rate ? [`--rate=${rate}`] : [])];
  const running = promisify(execFile)('pgbench', ['--no-vacuum', '--file=-', ...flags, address.href], { env });
  running.child.stdin?.end(script);
  const { stdout } = await running;
  const tps = /^tps = ([\d.]+)/m.exec(stdout)?.[1];
  if (tps === undefined || !stdout.includes('failed transactions: 0 ')) throw new Error(`pgbench failed:\n${stdout}`);
  return Number(tps);
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}
