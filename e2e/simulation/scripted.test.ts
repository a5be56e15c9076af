import { describe, expect, test } from 'vitest';
import { MILLISECOND, SECOND } from '../../common/clock/time.ts';
import { READS_EVERYTHING } from '../../common/transactions/footprint.ts';
import type { Client } from './client.ts';
import { type Agent, PRODUCTION, type Router } from './group.ts';
import { World } from './world.ts';

// Every message and every half of a PostgreSQL round trip takes 100 µs here, and all times are virtual.
const STEP = 100;

const start = (shards: number) => new World(1, PRODUCTION, { shards, routers: 2, rows: 2 }).start();
const rowOn = (...shards: number[]) => new Map(shards.map((shard) => [shard, [0]]));
const agentOf = (world: World, shard: number) => world.group.agents[shard] as Agent;
const routerOf = (world: World, index = 0) => world.group.routers[index] as Router;
const writersOf = (world: World) => world.group.databases.map((database) => database.rows[0]?.length);

function launch(world: World, work: (client: Client) => Promise<void>, router = 0) {
  const began = world.time.now();
  const result: { ending?: string; took?: number } = {};
  void world.request(routerOf(world, router), work).then((ending) => {
    Object.assign(result, { ending, took: world.time.now() - began });
  });
  return result;
}

async function perform(world: World, work: (client: Client) => Promise<void>, router = 0) {
  const result = launch(world, work, router);
  await world.time.run(60 * SECOND, () => result.ending !== undefined);
  return result;
}

const untilPrepared = (world: World, shard: number) =>
  world.time.run(SECOND, () => agentOf(world, shard).database.prepared.size > 0);

describe('a kill at each step of a commit leaves it whole or absent, and frees its locks within 3 s', () => {
  const DOWN = 200 * MILLISECOND;
  const kills: Record<string, (world: World) => unknown> = {
    'the router': ({ group }) => group.killRouter(0),
    "the lead's agent": ({ group }) => group.killAgent(0, DOWN),
    "the lead's PostgreSQL": ({ group }) => group.killPostgres(0, DOWN),
    "a participant's agent": ({ group }) => group.killAgent(1, DOWN),
    "a participant's PostgreSQL": ({ group }) => group.killPostgres(1, DOWN),
    everything: ({ group }) => [group.killRouter(0), group.shards.map((shard) => group.killAgent(shard, DOWN))],
  };
  test.for(Object.entries(kills))('%s', async ([, kill]) => {
    const outcomes = new Set();
    for (let moment = STEP / 2; moment < 35 * STEP; moment += STEP) {
      const world = await start(3);
      launch(world, (client) => client.transaction(rowOn(0, 1, 2)));
      await world.time.run(moment);
      kill(world);
      expect(await world.verdict(DOWN + 3 * SECOND), `at ${moment} µs`).toBeUndefined();
      if (world.history.writes.length > 0) expect(['', 'ok', '40001']).toContain(world.endings.join());
      outcomes.add(String(writersOf(world)));
    }
    expect([...outcomes]).toEqual(['0,0,0', '1,1,1']);
  });
});

test('a transfer is answered after two round trips to the agents, each with one to PostgreSQL', async () => {
  const world = await start(2);
  await perform(world, (client) => client.transaction(rowOn(0, 1)));
  await world.time.run(10 * MILLISECOND);
  const { took } = await perform(world, (client) => client.transaction(rowOn(0, 1)));
  const [updates, commit] = [2 * 4 * STEP, 2 * 4 * STEP];
  expect(took).toBe(updates + commit);
});

test('a commit whose lead stays down gives 08007, and is finished when the lead returns', async () => {
  const world = await start(2);
  const transfer = launch(world, (client) => client.transaction(rowOn(0, 1)));
  await world.time.run(SECOND, () => writersOf(world)[0] === 1);
  world.group.killAgent(0, 60 * SECOND);
  await world.time.run(59 * SECOND);
  expect(transfer.ending).toBe('08007');
  expect(writersOf(world)).toEqual([1, 0]);
  expect(await world.verdict(4 * SECOND)).toBeUndefined();
  expect(writersOf(world)).toEqual([1, 1]);
});

test('a commit whose router freezes is given up, and the router is told so when it wakes', async () => {
  const world = await start(2);
  const transfer = launch(world, (client) => client.transaction(rowOn(0, 1)));
  await untilPrepared(world, 1);
  routerOf(world).process.frozenUntil = world.time.now() + 20 * SECOND;
  await world.time.run(12 * SECOND);
  expect(world.group.databases.map((database) => database.locks.size)).toEqual([0, 0]);
  expect(await world.verdict(10 * SECOND)).toBeUndefined();
  expect(transfer.ending).toBe('40001');
});

test('a decision is kept while a participant is down, and deleted after it has finished', async () => {
  const world = await start(3);
  await perform(world, (client) => client.transaction(rowOn(0, 2)));
  launch(world, (client) => client.transaction(rowOn(0, 1)));
  await world.time.run(SECOND, () => writersOf(world)[0] === 2);
  world.group.killAgent(1, 100 * SECOND);
  const kept = () => [...agentOf(world, 0).database.decisions.values()].map((decision) => decision.participants);
  await world.time.run(99 * SECOND);
  expect(kept()).toEqual([[1]]);
  await world.time.run(40 * SECOND);
  expect(writersOf(world)).toEqual([2, 1, 1]);
  expect(kept()).toEqual([]);
});

describe('work that never touches a frozen shard goes on, even when the clocks jump meanwhile', () => {
  test.for([
    { frozen: [2], firstWait: 10 * MILLISECOND },
    { frozen: [2, 3], firstWait: 600 * MILLISECOND },
  ])('shards $frozen', async ({ frozen, firstWait }) => {
    const world = await start(4);
    await perform(world, (client) => client.transaction(rowOn(0, 1, 2, 3)));
    for (const shard of frozen) agentOf(world, shard).process.frozenUntil = 1e12;
    for (const limit of [firstWait, 10 * MILLISECOND, 10 * MILLISECOND]) {
      const { transactions } = agentOf(world, 1);
      transactions.heard(transactions.reading() + 300 * SECOND);
      for (const work of [(c: Client) => c.transaction(rowOn(0, 1)), (c: Client) => c.cut(rowOn(0, 1))]) {
        const { ending, took } = await perform(world, work);
        expect(ending).toBe('ok');
        expect(took).toBeLessThan(limit);
      }
    }
  });

  test('a cut of all shards leaves out the frozen one, soon without waiting, and takes it back when it wakes', async () => {
    const world = await start(3);
    agentOf(world, 2).process.frozenUntil = world.time.now() + 5 * SECOND;
    const read = (client: Client) => client.shared(rowOn(0, 1, 2), [0]);
    await perform(world, read);
    await world.time.run(SECOND);
    expect((await perform(world, read)).took).toBeLessThan(10 * MILLISECOND);
    await world.time.run(5 * SECOND);
    await perform(world, read);
    expect(world.history.reads.map(({ snapshots }) => [...snapshots.keys()].join())).toEqual(['0,1', '0,1', '0,1,2']);
    expect(await world.verdict(SECOND)).toBeUndefined();
  });

  test('a commit in doubt holds up only those who read its rows', async () => {
    const world = await start(3);
    launch(world, (client) => client.transaction(rowOn(0, 1)));
    await untilPrepared(world, 1);
    agentOf(world, 0).process.frozenUntil = 1e12;
    await world.time.run(2 * SECOND);
    const otherRows = new Map([1, 2].map((shard) => [shard, [1]]));
    const blockedCut = launch(world, (client) => client.cut(rowOn(1, 2)), 1);
    const blockedRead = launch(world, (client) => client.read(1, [0]), 1);
    for (const work of [(c: Client) => c.transaction(otherRows), (c: Client) => c.cut(otherRows)]) {
      const { ending, took } = await perform(world, work, 1);
      expect(ending).toBe('ok');
      expect(took).toBeLessThan(10 * MILLISECOND);
    }
    await world.time.run(31 * SECOND);
    expect([blockedCut.ending, blockedRead.ending]).toEqual(['40001', '40001']);
  });
});

test("a reader that stalls after arming holds a writer until the fence's deadline, and then reads again", async () => {
  const world = await start(2);
  const sum = launch(world, (client) => client.cut(rowOn(0, 1)));
  await world.time.run(1.5 * STEP);
  routerOf(world).process.frozenUntil = world.time.now() + 5 * SECOND;
  const { ending, took } = await perform(world, (client) => client.autocommit(0, [0], []), 1);
  expect(ending).toBe('ok');
  expect(took).toBeGreaterThan(0.9 * SECOND);
  expect(took).toBeLessThan(1.1 * SECOND);
  expect(await world.verdict(10 * SECOND)).toBeUndefined();
  expect(sum.ending).toBe('ok');
});

test.for([2, 3, 5])('a deadlock around %i shards fails only its youngest transaction, within 2 s', async (size) => {
  const world = await start(size);
  const transactions = [];
  for (const shard of world.group.shards) {
    transactions.push(launch(world, (client) => client.transaction(rowOn(shard, (shard + 1) % size))));
    await world.time.run(10);
  }
  expect(await world.verdict(2 * SECOND)).toBeUndefined();
  expect(transactions.map(({ ending }) => ending)).toEqual([...Array(size - 1).fill('ok'), '40P01']);
});

test('a deadlock through the gate is found too', async () => {
  const world = await start(2);
  const router = routerOf(world);
  const [older, younger] = [router.coordinator.newTransactionId(), router.coordinator.newTransactionId()];
  const open = (id: string, shard: number, row: number) => {
    const channel = router.openChannel(shard);
    const footprint = { accesses: [{ table: 1, key: row, write: true }], oneRow: true };
    const written = channel.call((end) => {
      end.session.begin(id);
      return end.statement({ footprint, write: { writer: id, rows: [row] } });
    });
    return { channel, ending: written.then(() => 'ok').catch((error) => error.code) };
  };
  open(younger, 1, 0);
  const lead = open(older, 0, 0).channel;
  await world.time.run(10 * STEP);
  // The older one is prepared on shard 0 while it waits for a row on shard 1, as a deferred constraint may.
  void lead.send({ kind: 'prepare', gid: `tranche:1:0:${router.reading()}:${older}` });
  open(older, 1, 0);
  const { ending } = open(younger, 0, 0);
  await world.time.run(2 * SECOND);
  expect(await Promise.race([ending, 'still held'])).toBe('40P01');
});

test('readers that arrive while a cut is in flight share the next one', async () => {
  const world = await start(2);
  const request = { database: 'bank', footprint: READS_EVERYTHING, required: [0, 1], optional: [] };
  const asked = Promise.all(Array.from({ length: 50 }, () => routerOf(world).coordinator.snapshots(request)));
  await world.time.run(SECOND);
  const readers = await asked;
  expect(new Set(readers.map((reader) => reader.on(0))).size).toBe(2);
  const last = readers.pop();
  for (const reader of readers) reader.release();
  await world.time.run(SECOND);
  expect([...agentOf(world, 0).exported.keys()]).toEqual([last?.on(0)]);
  last?.release();
  expect(await world.verdict(SECOND)).toBeUndefined();
});

test('the lead refuses a late prepare of a commit that it has reported aborted', async () => {
  const world = await start(2);
  await perform(world, (client) => client.transaction(rowOn(0, 1)));
  const router = routerOf(world);
  const [open, unopened] = [router.coordinator.newTransactionId(), router.coordinator.newTransactionId()];
  const gid = (id: string) => `tranche:1:0:${router.reading()}:${id}`;
  const replies: string[] = [];
  for (const id of [open, unopened]) {
    const [channel, name] = [router.openChannel(0), gid(id)];
    const steps = async () => {
      if (id === open) await channel.call(({ session }) => session.begin(id));
      replies.push((await router.ask(0, { kind: 'outcome', gid: name, database: 'bank', patient: false })).kind);
      if (id === unopened) await channel.call(({ session }) => session.begin(id));
      replies.push((await channel.send({ kind: 'prepare', gid: name })).kind);
    };
    await Promise.all([steps(), world.time.run(SECOND)]);
  }
  expect(replies).toEqual(['aborted', 'failed', 'aborted', 'failed']);
});
