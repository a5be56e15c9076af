import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { signalAll } from '../support/processes.ts';
import { balances, stopWhileDeciding, WHOLE } from './support/commit-steps.ts';
import { type Action, inTransaction, Load, move, SUM, summing, times, transfer } from './support/load.ts';
import { eventually, OPENING_BALANCE, outcome, Rig, TOTAL, value } from './support/rig.ts';

/** Longer than a fence's deadline, and than it takes to call a shard stalled. */
const PAST_DEADLINES_MS = 2000;

let rig: Rig;

/** Sends a CancelRequest for the client's running query. */
function cancel(client: pg.Client) {
  const { processID, secretKey } = client as unknown as { processID: number; secretKey: number };
  const request = new pg.Connection() as unknown as NodeJS.EventEmitter &
    Record<'connect' | 'cancel', (...args: unknown[]) => void>;
  request.on('error', () => {}).on('connect', () => request.cancel(processID, secretKey));
  request.connect(client.port, client.host);
  return new Promise((resolve) => request.on('end', resolve));
}

describe('on three shards', () => {
  beforeAll(async () => {
    rig = await Rig.start();
  });
  afterEach(() => rig.reset());
  afterAll(() => rig?.stop());

  /** Transfers, sums and snapshots on two shards. Each text is new, so that it has to be planned. */
  function workOn(shards: number[], sums: unknown[]): Action[] {
    const ids = shards.map((shard) => rig.key(shard));
    let texts = 0;
    const sum = () => `SELECT sum(balance)::int AS t${texts++} FROM accounts WHERE id IN (${ids})`;
    const moves = ids.map((id, index) => move(id, index === 0 ? 1 : -1));
    return [
      (client) => inTransaction(client, moves),
      (client) => inTransaction(client, moves),
      (client, ...rest) => summing(sums, sum())(client, ...rest),
      (client) => inTransaction(client, [sum()], 'BEGIN ISOLATION LEVEL REPEATABLE READ'),
    ];
  }

  test.each([
    ['the home shard', 0, 'agents'],
    ["the home shard's PostgreSQL", 0, 'postgres'],
    ['another shard', 2, 'agents'],
  ] as const)('work that never touches it goes on while %s is frozen', async (_, frozen, part) => {
    const sums: unknown[] = [];
    const actions = workOn(
      [0, 1, 2].filter((shard) => shard !== frozen),
      sums,
    );
    const pids = await rig.pids();
    const early = new Load(rig, actions);
    await early.advance(3);
    rig.freeze(pids[part][frozen]);
    await sleep(PAST_DEADLINES_MS);
    // These log in during the stall.
    expect(await new Load(rig, actions).finish(20)).toEqual([]);
    expect(await early.finish(3)).toEqual([]);
    expect(new Set(sums)).toEqual(new Set([2 * OPENING_BALANCE]));
  });

  test('work that never touches it goes on while the home shard is dead', async () => {
    const sums: unknown[] = [];
    const { agents, postgres } = await rig.pids();
    const load = new Load(rig, workOn([1, 2], sums));
    await load.advance(3);
    // Nothing starts the agent again while this process is stopped.
    const starter = [rig.group.process.child.pid as number];
    signalAll(starter, 'SIGSTOP');
    signalAll([agents[0] as number, postgres[0] as number], 'SIGKILL');
    expect(await load.finish(30).finally(() => signalAll(starter, 'SIGCONT'))).toEqual([]);
    expect(new Set(sums)).toEqual(new Set([2 * OPENING_BALANCE]));
  });

  test('writers go on while a router is frozen in the middle of its cuts', async () => {
    const sums: unknown[] = [];
    const { routers } = await rig.pids();
    const idle: Action = () => sleep(5);
    const readers = new Load(rig, [
      idle,
      summing(sums),
      idle,
      summing(sums),
      idle,
      (client) => inTransaction(client, [SUM]),
    ]);
    const writers = new Load(rig, [transfer]);
    for (let round = 0; round < 3; round++) {
      await readers.advance(3);
      rig.freeze(routers[1]);
      await writers.advance(10);
      rig.thaw();
    }
    expect([await writers.stop(), await readers.finish(3)]).toEqual([[], []]);
    expect(new Set(sums)).toEqual(new Set([TOTAL]));
  });

  test('writers go on while a client does not read its rows', async () => {
    const reader = await rig.client();
    const reading = reader.query("SELECT balance, repeat('x', 500000) FROM accounts");
    reader.connection.stream.pause();
    expect(await new Load(rig, times(2, transfer)).finish(50)).toEqual([]);
    reader.connection.stream.resume();
    expect((await reading).rows.reduce((sum, { balance }) => sum + balance, 0)).toBe(TOTAL);
  });

  test('statements on several shards wait out a stalled commit, and can be cancelled meanwhile', async () => {
    const commit = await stopWhileDeciding(rig);
    const start = async (sql: string) => {
      const client = await rig.client(1);
      await client.query('BEGIN');
      return { client, result: client.query(sql) };
    };
    const alone = value(await rig.client(1), SUM);
    const sum = await start(SUM);
    const update = await start(`UPDATE accounts SET balance = balance + 1 WHERE balance <> ${OPENING_BALANCE}`);
    const impatient = [await rig.client(0), await rig.client(0)];
    const cancelled = impatient.map((client, inBlock) => outcome(client.query(inBlock ? `BEGIN; ${SUM}` : SUM)));
    await sleep(PAST_DEADLINES_MS);
    await Promise.all(impatient.map(cancel));
    expect(await Promise.all(cancelled)).toEqual(['57014', '57014']);
    await commit.resume();
    expect([await commit.answer, await alone, (await sum.result).rows]).toEqual(['ok', TOTAL, [{ sum: TOTAL }]]);
    expect((await update.result).rowCount).toBe(3);
    await update.client.query('COMMIT');
    await rig.settled();
    expect(await balances(rig)).toEqual(WHOLE.map((balance) => balance + 1));
  });

  test.each(['', 'BEGIN; SELECT 1;'])(
    'an UPDATE that has its snapshot outlives a stalled commit: %j',
    async (before) => {
      const [holder, updater, writer] = [await rig.client(), await rig.client(), await rig.client()];
      await holder.query(`BEGIN; ${move(rig.key(1, 1), 0)}`);
      await updater.query(before);
      const waitsForRow = `UPDATE accounts SET balance = 0 WHERE id IN (${rig.key(1)}, ${rig.key(1, 1)}) AND id + 0 <> ${rig.key(1)}`;
      const update = outcome(updater.query(waitsForRow));
      await rig.lockWaiters(1);
      const commit = await stopWhileDeciding(rig);
      await Promise.all([writer.query(move(rig.key(1, 2), 0)), sleep(PAST_DEADLINES_MS)]);
      await commit.resume();
      await holder.query('COMMIT');
      expect([await commit.answer, await update]).toEqual(['ok', 'ok']);
    },
  );
});

describe('with a standby', () => {
  beforeAll(async () => {
    rig = await Rig.start({ shards: 1, routers: 1, redundancy: 1 });
  });
  afterAll(() => rig?.stop());

  test('a cancel does not let a write be acknowledged before the standby has it', async () => {
    const client = await rig.client();
    await client.query('SET client_min_messages = error');
    const { standbys } = await rig.pids();
    await eventually(async () =>
      expect(await rig.onShard(0, "SELECT FROM pg_stat_replication WHERE sync_state = 'quorum'")).toHaveLength(1),
    );
    rig.freeze(standbys[0]);
    const answer = outcome(client.query(move(rig.key(0), 1)));
    const waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND usename = 'app'";
    await eventually(async () => expect(await rig.onShard(0, waiting)).toHaveLength(1));
    await cancel(client);
    await eventually(async () => expect(await rig.onShard(0, waiting)).toEqual([]));
    expect(await Promise.race([answer, sleep(500, 'no answer')])).toBe('no answer');
    rig.thaw();
    expect(await answer).toBe('ok');
  });
});
