import { writeRow } from '../../common/wire/backend-messages.ts';
import { Format, formatAt } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import { Writer } from '../../common/wire/writer.ts';
import type { ScanPlan } from '../planner/plan.ts';
import { shardsOf } from '../planner/routing.ts';
import { Relay, type Results } from '../shards/receivers.ts';
import type { Attempt, Job, Outcome } from './attempt.ts';
import { newPortalName, ShardPortals } from './cursors.ts';
import { openPortals, readTogether } from './snapshots.ts';

/** A job for each shard, that runs this SQL with the client's parameters. */
export async function jobsFor(
  attempt: Attempt,
  shards: readonly number[],
  sql: string,
  results: (shard: number) => Results,
): Promise<(Job & { readonly receiver: Relay })[]> {
  const jobs = [];
  for (const shard of shards) {
    jobs.push({ shard, steps: [attempt.step(sql, await attempt.typesOn(shard))], receiver: new Relay(results(shard)) });
  }
  return jobs;
}

export function totalCount(jobs: readonly { readonly receiver: Relay }[]): number {
  return jobs.reduce((sum, { receiver }) => sum + receiver.count, 0);
}

/** Adds up one row of bigints from each shard. */
class Totals implements Results {
  private readonly attempt: Attempt;
  private readonly sums: (bigint | null)[] = [];

  constructor(attempt: Attempt) {
    this.attempt = attempt;
  }

  columns(message: Buffer): void {
    this.attempt.answer.columns(message);
  }

  other(message: Buffer): void {
    this.attempt.answer.other(message);
  }

  rows(buffer: Buffer, from: number): void {
    const fields = Reader.body(buffer, from).list((field) => field.sized());
    for (const [index, field] of fields.entries()) {
      const value = field && (this.isBinary(index) ? field.readBigInt64BE() : BigInt(field.toString()));
      const sum = this.sums[index] ?? null;
      this.sums[index] = value === null ? sum : (sum ?? 0n) + value;
    }
  }

  send(): void {
    const encode = (sum: bigint | null, index: number): Buffer | string | null => {
      if (sum === null || !this.isBinary(index)) return sum === null ? null : String(sum);
      const bytes = Buffer.allocUnsafe(8);
      bytes.writeBigInt64BE(sum);
      return bytes;
    };
    const out = new Writer(64);
    writeRow(out, this.sums.map(encode));
    const row = out.take();
    this.attempt.answer.rows(row, 0, row.length);
  }

  private isBinary(index: number): boolean {
    return formatAt(this.attempt.bound.binding.resultFormats, index) === Format.binary;
  }
}

export async function runScan(attempt: Attempt, { spread, merge, reach }: ScanPlan): Promise<Outcome> {
  const { answer, connection, prepared, limit } = attempt;
  const shards = shardsOf(spread, attempt.arguments);
  const totals = merge === 'add' ? new Totals(attempt) : undefined;
  const jobs = await jobsFor(attempt, shards, attempt.bound.statement.scanned.text, () => totals ?? answer);
  answer.expect(prepared, false);
  if (limit !== 0) {
    const portal = newPortalName();
    await openPortals(attempt, jobs, reach, [portal], true);
    return new ShardPortals(connection, prepared, portal, shards).fetch(limit, answer);
  }
  await readTogether(attempt, jobs, reach, 'verbatim');
  totals?.send();
  return { tag: `SELECT ${totals ? 1 : totalCount(jobs)}` };
}
