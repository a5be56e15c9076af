import { expect, test } from 'vitest';
import { Ceiling, HORIZON } from './ceiling.ts';
import { HybridClock } from './hybrid-clock.ts';
import { ShardClocks, SILENCE } from './shard-clocks.ts';
import { VirtualTime } from './testing/virtual-time.ts';
import { SECOND } from './time.ts';

test('the clock runs on from the latest time seen, and each tick is above all before it', async () => {
  const time = new VirtualTime();
  const clock = new HybridClock(time);
  clock.observe(5000);
  clock.observe(10);
  await time.run(100);
  expect([clock.now(), clock.tick(), clock.tick(), clock.now()]).toEqual([5100, 5101, 5102, 5102]);
});

test('a reading is never above the stored ceiling, and a successor starts past every bound', async () => {
  const time = new VirtualTime();
  let stored = 0;
  const store = (value: number) =>
    new Promise<void>((resolve) => time.after(1000, resolve)).then(() => {
      stored = value;
    });
  const ceiling = new Ceiling(new HybridClock(time), stored, store);
  const reached = ceiling.reach(500 * SECOND);
  expect(ceiling.reading()).toBe(0);
  await Promise.all([reached, time.run(1000)]);
  expect(ceiling.reading()).toBeGreaterThanOrEqual(500 * SECOND);

  await time.run(1000 * SECOND);
  expect(ceiling.reading()).toBe(stored);
  const successor = new HybridClock(time);
  new Ceiling(successor, stored, store);
  expect(successor.tick()).toBeGreaterThan(ceiling.reading() + HORIZON);
});

test('the ceiling is raised ahead of need, once for many calls', async () => {
  const time = new VirtualTime();
  let writes = 0;
  const ceiling = new Ceiling(new HybridClock(time), 0, async () => void writes++);
  for (let second = 0; second < 100; second++) {
    ceiling.keepAhead();
    await time.run(SECOND);
    expect(ceiling.reading()).toBe(HORIZON + time.now());
  }
  expect(writes).toBe(4);
});

function unansweredShards(count: number) {
  const time = new VirtualTime();
  const shards = Array.from({ length: count }, (_, shard) => shard);
  const advance = () => new Promise<number>(() => {});
  return { time, clocks: new ShardClocks(new HybridClock(time), { time, shards: () => shards, advance }) };
}

test('a bound grows with time, less drift, as far as the horizon', async () => {
  const { time, clocks } = unansweredShards(1);
  clocks.heard(0, 1000);
  expect([clocks.passed({ time: 1000, involved: [0] }), clocks.passed({ time: 1001, involved: [0] })]).toEqual([
    true,
    false,
  ]);
  await time.run(100_000);
  expect([clocks.passed({ time: 100_800, involved: [0] }), clocks.passed({ time: 101_000, involved: [0] })]).toEqual([
    true,
    false,
  ]);
  await time.run(60 * SECOND);
  expect([
    clocks.passed({ time: 1000 + HORIZON, involved: [0] }),
    clocks.passed({ time: 1001 + HORIZON, involved: [0] }),
  ]).toEqual([true, false]);
});

test('one shard that is not involved may lag; two only once both are silent; an involved one never', async () => {
  const { time, clocks } = unansweredShards(4);
  const stamp = 100 * SECOND;
  for (const shard of [0, 1]) clocks.heard(shard, stamp);
  const waited = clocks
    .waitUntilPassed({ time: stamp, involved: [0, 1] }, 10 * SECOND)
    .then((passed) => [passed, time.now()]);
  const involved = clocks.waitUntilPassed({ time: stamp, involved: [0, 3] }, SECOND);
  await time.run(2 * SECOND);
  expect(await waited).toEqual([true, SILENCE]);
  expect(await involved).toBe(false);

  const fresh = unansweredShards(3).clocks;
  for (const shard of [0, 1]) fresh.heard(shard, stamp);
  expect(fresh.passed({ time: stamp, involved: [0, 1] })).toBe(true);
});

test("a commit's lead is not waited for", () => {
  const { clocks } = unansweredShards(3);
  clocks.heard(1, SECOND);
  expect(clocks.passed({ time: SECOND, involved: [1] })).toBe(false);
  expect(clocks.passed({ time: SECOND, involved: [1], lead: 0 })).toBe(true);
});
