import type { SuperuserQuery } from '../commit/postgres-store.ts';
import type { Channel } from './channel.ts';

const PERIOD_MS = 250;
const STALLED_AFTER_MS = 1000;

/** A backend has a transaction id, or waits for a row, only once a statement is under way. */
const PROGRESS = `
SELECT pid::text, (backend_xid IS NOT NULL)::text AS wrote,
  (wait_event_type = 'Lock' AND wait_event IN ('transactionid', 'tuple'))::text AS waits
FROM unnest($1::integer[]) wanted, pg_stat_get_activity(wanted)`;

/**
 * Keeps asking PostgreSQL about the writes that make fences of commits. One that has its snapshot needs no fence, and
 * must not be voided if such a commit stalls. A PostgreSQL that does not answer is stalled itself.
 */
export class Watch {
  private readonly query: (values: readonly string[]) => ReturnType<SuperuserQuery>;
  private readonly channels: ReadonlySet<Channel>;
  private readonly timer = setInterval(() => void this.look(), PERIOD_MS);
  /** For how many periods the last question has been open. */
  private waited: number | undefined;

  constructor(query: SuperuserQuery, database: string, channels: ReadonlySet<Channel>) {
    this.query = (values) => query(database, PROGRESS, values);
    this.channels = channels;
  }

  get stalled(): boolean {
    return (this.waited ?? 0) * PERIOD_MS >= STALLED_AFTER_MS;
  }

  close(): void {
    clearInterval(this.timer);
  }

  private async look(): Promise<void> {
    if (this.waited !== undefined) {
      const wasStalled = this.stalled;
      this.waited++;
      if (this.stalled && !wasStalled) for (const { execution } of this.channels) execution?.sendElsewhere();
      return;
    }
    const writes = new Map<string, Channel['execution']>();
    for (const { execution, pooled } of this.channels) {
      if (execution?.needsFence) writes.set(String(pooled?.backend.pid), execution);
    }
    this.waited = 0;
    const rows = await this.query([`{${[...writes.keys()]}}`]).catch(() => []);
    this.waited = undefined;
    for (const { pid, wrote, waits } of rows) {
      const execution = writes.get(String(pid));
      if (waits === 'true' || (wrote === 'true' && execution?.isFirst)) execution?.answering();
    }
  }
}
