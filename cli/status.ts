import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { visitHolder } from '../common/directory-lock.ts';
import type { LocalStatus } from '../operator/local/local-status.ts';

const ANSWER_TIMEOUT_MS = 20_000;

/** Asks the `tranche dev` that holds the directory, so nothing is ever shown of a group that has gone. */
export async function readStatus(dir: string): Promise<LocalStatus> {
  const directory = resolve(dir);
  const holder = existsSync(directory) ? await visitHolder(directory) : null;
  if (!holder) throw new Error(`no group is running in ${directory}: start one with "tranche dev", or give its --dir`);
  holder.setTimeout(ANSWER_TIMEOUT_MS, () => holder.destroy(new Error(`the group in ${directory} does not answer`)));
  const answer = await text(holder);
  if (!answer) throw new Error(`the group in ${directory} is only just starting: try again`);
  const status = JSON.parse(answer) as LocalStatus;
  if (status.version !== 1) throw new Error(`the group in ${directory} is run by another release of Tranche`);
  return status;
}

export function formatStatus(status: LocalStatus): string {
  const problems = status.conditions
    .filter(({ type, status: holds }) => (type === 'Ready' || type === 'SpecApplied') && holds !== 'True')
    .map(({ reason, message }) => `${reason}: ${message}`);
  const routers = status.routers.map(({ id, ready, pid, url }) => [id, ready, pid, url]);
  const members = status.shards.flatMap(({ id, rows, members }) =>
    members.map(({ name, role, zone, ready, pid, postgresPid }) => [
      id,
      name,
      role,
      zone,
      ready,
      pid,
      postgresPid,
      role === 'primary' ? rows : null,
    ]),
  );
  return [
    [`Group ${status.name} is ${status.ready ? 'ready' : 'not ready'}`, ...problems].join('\n'),
    table(['ROUTER', 'READY', 'PID', 'URL'], routers),
    table(['SHARD', 'MEMBER', 'ROLE', 'ZONE', 'READY', 'PID', 'POSTGRES', 'ROWS'], members),
  ].join('\n\n');
}

type Cell = string | number | boolean | null;

function table(header: readonly string[], body: readonly Cell[][]): string {
  const show = (cell: Cell): string => (typeof cell === 'boolean' ? (cell ? 'yes' : 'no') : String(cell ?? '-'));
  const rows = [header, ...body.map((row) => row.map(show))];
  const widths = header.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}
