import type pg from 'pg';
import { expect } from 'vitest';
import { move } from './load.ts';
import { eventually, OPENING_BALANCE, outcome, type Rig } from './rig.ts';

export const LEAD = 0;
export const PARTICIPANT = 1;
const OTHER = 2;

export const WHOLE = [OPENING_BALANCE + 2, OPENING_BALANCE - 1, OPENING_BALANCE - 1];
export const ABSENT = [OPENING_BALANCE, OPENING_BALANCE, OPENING_BALANCE];

/** A commit on three shards, through the first router, that has been stopped at one of its steps. */
export interface StoppedCommit {
  readonly client: pg.Client;
  /** What the client is told. */
  readonly answer: Promise<string>;
  resume(): Promise<unknown>;
}

export async function balances(rig: Rig): Promise<number[]> {
  const read = (shard: number) => rig.onShard(shard, `SELECT balance FROM accounts WHERE id = ${rig.key(shard)}`);
  return (await Promise.all([LEAD, PARTICIPANT, OTHER].map(read))).map(([row]) => row?.balance);
}

async function write(rig: Rig): Promise<pg.Client> {
  const client = await rig.client(0);
  await client.query(
    `BEGIN; ${[LEAD, PARTICIPANT, OTHER].map((shard) => move(rig.key(shard), shard === LEAD ? 2 : -1)).join(';')}`,
  );
  return client;
}

/** One participant has prepared, and the other's backend is frozen before it could. */
export async function stopWhilePreparing(rig: Rig): Promise<StoppedCommit> {
  const client = await write(rig);
  const [backend] = await rig.onShard(
    PARTICIPANT,
    "SELECT pid FROM pg_locks WHERE relation = 'accounts'::regclass AND mode = 'RowExclusiveLock'",
  );
  rig.freeze(backend?.pid);
  const answer = outcome(client.query('COMMIT'));
  await eventually(async () => expect(await rig.onShard(OTHER, 'TABLE pg_prepared_xacts')).toHaveLength(1));
  return { client, answer, resume: async () => rig.thaw() };
}

/** All have prepared, and the lead waits for a lock on its decisions. */
export async function stopWhileDeciding(rig: Rig): Promise<StoppedCommit> {
  const client = await write(rig);
  const blocker = await rig.superuser(LEAD);
  await blocker.query('BEGIN; LOCK tranche.decisions IN SHARE MODE');
  const answer = outcome(client.query('COMMIT'));
  const deciding = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query ^@ 'SELECT tranche.decide'";
  await eventually(async () => expect(await rig.onShard(LEAD, deciding)).toHaveLength(1));
  return { client, answer, resume: () => blocker.end() };
}

/** The client has its answer, and a participant is frozen before it could finish. */
export async function stopWhileFinishing(rig: Rig, agents: readonly number[]): Promise<StoppedCommit> {
  const { client, answer, resume } = await stopWhileDeciding(rig);
  rig.freeze(agents[PARTICIPANT]);
  await resume();
  expect(await answer).toBe('ok');
  return { client, answer, resume: async () => rig.thaw() };
}
