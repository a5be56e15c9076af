import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { Random } from '../simulation/random.ts';
import { signalAll, stillRunning } from '../support/processes.ts';
import {
  ABSENT,
  balances,
  LEAD,
  PARTICIPANT,
  stopWhileDeciding,
  stopWhileFinishing,
  stopWhilePreparing,
  WHOLE,
} from './support/commit-steps.ts';
import { type Action, inTransaction, Load, summing, times, transferSteps } from './support/load.ts';
import { codeOf, eventually, Rig, TOTAL } from './support/rig.ts';

type Pids = Awaited<ReturnType<Rig['pids']>>;

let rig: Rig;

beforeAll(async () => {
  rig = await Rig.start();
});
afterEach(() => rig.reset());
afterAll(() => rig?.stop());

async function kill(pid: number | undefined) {
  const pids = [pid ?? expect.fail('no such process')];
  signalAll(pids, 'SIGKILL');
  await eventually(() => expect(stillRunning(pids)).toEqual([]));
}

function expectTrueAnswer(answer: string, state: number[]) {
  const allowed = { ok: [WHOLE], '40001': [ABSENT], '08007': [WHOLE, ABSENT], disconnected: [WHOLE, ABSENT] }[answer];
  expect(allowed ?? [], answer).toContainEqual(state);
}

describe.each([
  ['preparing', stopWhilePreparing],
  ['deciding', stopWhileDeciding],
  ['finishing', stopWhileFinishing],
])('a commit that is %s is whole or absent, as its client is told,', (_, stop) => {
  test.each([
    ['its router', ({ routers }: Pids) => routers[0]],
    ["the lead's agent", ({ agents }: Pids) => agents[LEAD]],
    ["the lead's PostgreSQL", ({ postgres }: Pids) => postgres[LEAD]],
    ["a participant's agent", ({ agents }: Pids) => agents[PARTICIPANT]],
    ["a participant's PostgreSQL", ({ postgres }: Pids) => postgres[PARTICIPANT]],
  ])('after kill -9 of %s', async (_, victim) => {
    const pids = await rig.pids();
    const commit = await stop(rig, pids.agents);
    await kill(victim(pids));
    await commit.resume();
    const answer = await commit.answer;
    await rig.settled();
    expectTrueAnswer(answer, await balances(rig));
  });
});

test.each([stopWhilePreparing, stopWhileDeciding])('a commit goes on when its client disconnects: %#', async (stop) => {
  const commit = await stop(rig);
  commit.client.connection.stream.destroy();
  expect(await commit.answer).toBe('disconnected');
  await commit.resume();
  await rig.settled();
  expect(await balances(rig)).toEqual(WHOLE);
});

test('random kills under load lose no acknowledged transfer, and spoil no sum', async () => {
  await (await rig.client()).query(`CREATE TABLE receipts (id int); SELECT create_distributed_table('receipts', 'id')`);
  const seed = Number(process.env.KILL_SEED ?? 1);
  const answers: string[] = [];
  const sums: unknown[] = [];
  const transfer: Action = async (client, random) => {
    const id = answers.push('') - 1;
    try {
      await inTransaction(client, [...transferSteps(random), `INSERT INTO receipts VALUES (${id})`]);
      answers[id] = 'ok';
    } catch (error) {
      answers[id] = codeOf(error);
      throw error;
    }
  };
  const load = new Load(rig, [...times(6, transfer), ...times(2, summing(sums))], seed);
  const random = new Random(seed);
  for (let kills = 0; kills < Number(process.env.KILLS ?? 5); kills++) {
    const { routers, agents, postgres } = await rig.pids();
    await kill(random.pick([...routers, ...agents, ...postgres]));
    await load.advance(10, true);
  }
  const errors = await load.stop();
  await rig.settled();

  const kept = new Set((await rig.onShards('SELECT id FROM receipts')).map(({ id }) => id));
  const isUnknown = (answer: string) => answer === '08007' || answer === 'disconnected';
  const untrue = answers.flatMap((answer, id) =>
    isUnknown(answer) || kept.has(id) === (answer === 'ok') ? [] : { id, answer },
  );
  expect(untrue).toEqual([]);
  expect(new Set(sums)).toEqual(new Set([TOTAL]));
  expect(errors.length).toBeGreaterThan(0);
  expect(errors.filter(({ code }) => !isUnknown(code) && code !== '40001' && code !== '57P03')).toEqual([]);
});
