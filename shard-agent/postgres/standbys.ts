import type pg from 'pg';
import type { Assignment, Replication } from '../../common/agent-api.ts';
import { slotName, syncStandbyNames } from './configuration.ts';

/** A primary's view of its replication, at one moment. Positions are bytes of WAL. */
export interface Sample {
  readonly syncStandbyNames: string;
  readonly flushed: bigint;
  readonly senders: readonly Sender[];
}

export interface Sender {
  readonly name: string;
  readonly streaming: boolean;
  readonly confirmsCommits: boolean;
  readonly flushed: bigint;
}

/** Follows the standbys through one run of a primary. */
export class StandbyWatch {
  readonly #lastSeen = new Map<string, number>();
  #inEffect: { readonly syncSet: readonly string[]; readonly since: bigint; settled: boolean } | undefined;

  /** Null until the ordered sync set has taken effect. */
  observe(sample: Sample, assignment: Assignment, nowMs: number): Replication | null {
    const { syncSet, members, primary } = assignment;
    const standbys = members
      .filter(({ name }) => name !== primary)
      .map(({ name }) => {
        const streaming = sample.senders.some((sender) => sender.name === name && sender.streaming);
        const lastSeen = streaming ? nowMs : (this.#lastSeen.get(name) ?? nowMs);
        this.#lastSeen.set(name, lastSeen);
        return { name, absentMs: streaming ? 0 : Math.max(Math.round(nowMs - lastSeen), 1) };
      });

    const confirming = sample.senders.filter((sender) => sender.confirmsCommits);
    if (
      sample.syncStandbyNames !== syncStandbyNames(syncSet) ||
      confirming.some(({ name }) => !syncSet.includes(name))
    ) {
      this.#inEffect = undefined;
      return null;
    }
    if (this.#inEffect?.syncSet.join() !== syncSet.join()) {
      this.#inEffect = { syncSet, since: sample.flushed, settled: syncSet.length === 0 };
    }
    const { since } = this.#inEffect;
    this.#inEffect.settled ||= confirming.some((sender) => sender.flushed >= since);
    return { standbys, syncSet, settled: this.#inEffect.settled };
  }
}

export async function sampleReplication(session: pg.Client): Promise<Sample> {
  const senders = await session.query<Omit<Sender, 'flushed'> & { flushed: string }>(`
    SELECT application_name AS name, state = 'streaming' AS streaming, sync_priority > 0 AS "confirmsCommits",
           coalesce(flush_lsn, '0/0') - '0/0' AS flushed
    FROM pg_stat_replication`);
  // Read second, so that it covers whatever a standby confirmed before it was seen to have left.
  const own = await session.query<{ names: string; flushed: string }>(
    `SELECT current_setting('synchronous_standby_names') AS names, pg_current_wal_flush_lsn() - '0/0' AS flushed`,
  );
  const [row] = own.rows;
  if (!row) throw new Error('PostgreSQL did not give its position in the WAL');
  return {
    syncStandbyNames: row.names,
    flushed: BigInt(row.flushed),
    senders: senders.rows.map((sender) => ({ ...sender, flushed: BigInt(sender.flushed) })),
  };
}

/** Gives each standby a slot. One that has passed the retention cap is useless, even to a new clone, and is replaced. */
export async function keepSlots(session: pg.Client, { members, primary }: Assignment): Promise<void> {
  const slots = members.filter(({ name }) => name !== primary).map(({ name }) => slotName(name));
  if (slots.length === 0) return;
  await session.query(
    `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
     WHERE slot_name = ANY ($1::name[]) AND wal_status = 'lost' AND NOT active`,
    [slots],
  );
  await session.query(
    `SELECT pg_create_physical_replication_slot(slot, true) FROM unnest($1::name[]) AS slot
     WHERE slot NOT IN (SELECT slot_name FROM pg_replication_slots)`,
    [slots],
  );
}
