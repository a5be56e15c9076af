import type { Installation } from './installation.ts';

export interface ControlData {
  readonly systemId: string;
  /** The limits that the primary last ran with. */
  readonly limits: Readonly<Record<string, number>>;
}

export async function readControlData(
  installation: Installation,
  entry: string,
  signal: AbortSignal,
): Promise<ControlData> {
  const output = await installation.run('pg_controldata', ['-D', installation.pathOf(entry)], signal);
  const field = (label: string): string => {
    const value = new RegExp(`^${label}: +(\\d+)$`, 'm').exec(output)?.[1];
    if (!value) throw new Error(`pg_controldata did not print "${label}"`);
    return value;
  };
  return {
    systemId: field('Database system identifier'),
    limits: {
      max_connections: Number(field('max_connections setting')),
      max_worker_processes: Number(field('max_worker_processes setting')),
      max_locks_per_transaction: Number(field('max_locks_per_xact setting')),
    },
  };
}
