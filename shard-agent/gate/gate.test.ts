import { describe, expect, test, vi } from 'vitest';
import { HybridClock } from '../../common/clock/hybrid-clock.ts';
import { VirtualTime } from '../../common/clock/testing/virtual-time.ts';
import { type Access, READS_EVERYTHING } from '../../common/transactions/footprint.ts';
import { FENCE_DEADLINE, HOLD_LIMIT } from '../../common/transactions/limits.ts';
import type { SqlError } from '../../common/wire/sql-error.ts';
import { FootprintIndex } from './footprint-index.ts';
import { Gate } from './gate.ts';
import { type Cut, FREE_PASS, type Pass } from './parties.ts';

const reads = (key: number | null, table = 1): Access[] => [{ table, key, write: false }];
const writes = (key: number | null, table = 1): Access[] => [{ table, key, write: true }];

/** A gate whose effects are written down. `went()` gives those since it was last called. */
function setUp() {
  const time = new VirtualTime();
  const gate = new Gate(new HybridClock(time), time);
  const log: string[] = [];
  const note = (name: string) => (error?: SqlError) => void log.push(error ? `${name} ${error.code}` : name);
  const owner = (name: string) => ({ transactionId: name, interrupt: note(`interrupt ${name}`) });
  const enter = (name: string, pass: Pass) => {
    pass.wait(note(name));
    return pass;
  };
  return {
    gate,
    note,
    went: () => log.splice(0),
    statement: (name: string, accesses: Access[], oneRow = false) =>
      enter(name, gate.statement(owner(name), { accesses, oneRow }, true)),
    commit: (name: string, accesses: Access[]) => enter(name, gate.localCommit(owner(name), accesses)),
    arm: (name: string) => gate.arm(name, READS_EVERYTHING.accesses) as Cut,
    async pass(duration: number) {
      await time.run(duration);
      gate.expire();
    },
  };
}

test('with no cross-shard work nothing is held, and a one-row read allocates nothing', () => {
  const { statement, commit, went } = setUp();
  expect(statement('lookup', reads(1), true)).toBe(FREE_PASS);
  statement('update', writes(1));
  commit('commit', writes(1));
  statement('scan', reads(null));
  expect(went()).toEqual(['lookup', 'update', 'commit', 'scan']);
});

test('G1: a local commit waits for the fences that stood when it arrived, and no others', () => {
  const { gate, arm, commit, statement, note, went } = setUp();
  commit('running', writes(1));
  const first = arm('first');
  commit('commit', writes(2));
  statement('autocommit', writes(3));
  commit('read-only', []);
  arm('second');
  expect(went()).toEqual(['running', 'read-only']);
  // The snapshot does not wait for the commit that is running.
  gate.snap(first, first.timestamp.time, note('snapshot'));
  expect(went()).toEqual(['snapshot']);
  expect(gate.disarm(first)).toBe(true);
  expect(went()).toEqual(['commit', 'autocommit']);
});

describe('G2: a statement that overlaps an earlier local commit while a fence stands', () => {
  function held() {
    const world = setUp();
    const commits = [world.commit('a', writes(1)), world.commit('b', writes(2))];
    const cut = world.arm('cut');
    world.statement('scan', reads(null));
    world.statement('elsewhere', reads(3), true);
    expect(world.went()).toEqual(['a', 'b', 'elsewhere']);
    return { ...world, commits, cut };
  }

  test('goes when the fence ends', () => {
    const { gate, cut, went } = held();
    gate.disarm(cut);
    expect(went()).toEqual(['scan']);
  });

  test('or when all those commits have, whatever came later', () => {
    const { commits, commit, went } = held();
    commit('later', writes(4));
    commits[0]?.end();
    expect(went()).toEqual([]);
    commits[1]?.end();
    expect(went()).toEqual(['scan']);
  });
});

test('G3: a snapshot waits for prepared transactions to finish, or be stamped above it', () => {
  const { gate, arm, note, went } = setUp();
  const [below, above] = [gate.prepare('below', writes(1)), gate.prepare('above', writes(2))];
  gate.snap(arm('cut'), 100, note('snapshot'));
  gate.prepare('prepared after the snap', writes(3));
  gate.stamp(above, 101);
  gate.stamp(below, 99);
  expect(went()).toEqual([]);
  gate.finish(below);
  expect(went()).toEqual(['snapshot']);
});

test('G3: snapshots are taken one by one in timestamp order, with names to break a tie', () => {
  const { gate, arm, note, went } = setUp();
  const [b, a] = [arm('b'), arm('a')];
  gate.snap(b, 100, note('b'));
  expect(went()).toEqual([]);
  gate.snap(a, 100, note('a'));
  expect(went()).toEqual(['a']);
  gate.disarm(a);
  expect(went()).toEqual(['b']);
});

test('G4: a stamped commit waits for the fences that are, or may yet be, below it', () => {
  const { gate, arm, note, went } = setUp();
  const [early, late] = [gate.prepare('early', writes(1)), gate.prepare('late', writes(2))];
  const cut = arm('cut');
  gate.commit(early, 50, note('early'));
  gate.commit(late, 200, note('late'));
  expect(went()).toEqual([]);
  gate.snap(cut, 100, note('snapshot'));
  expect(went()).toEqual(['early']);
  gate.finish(early);
  expect(went()).toEqual(['snapshot']);
  gate.disarm(cut);
  expect(went()).toEqual(['late']);
});

test('G5: a statement waits for the overlapping transactions that were prepared when it arrived', () => {
  const { gate, statement, went } = setUp();
  const before = gate.prepare('before', writes(1));
  statement('same row', reads(1), true);
  statement('scan', reads(null));
  statement('other row', reads(2));
  statement('other table', reads(null, 2));
  gate.prepare('after', writes(3));
  expect(went()).toEqual(['other row', 'other table']);
  gate.finish(before);
  expect(went()).toEqual(['same row', 'scan']);
});

test('a recovered transaction holds every statement, and no cut is armed, until it ends', () => {
  const { gate, statement, arm, went } = setUp();
  const recovered = gate.recover('old');
  statement('any', reads(7, 7), true);
  expect(arm('cut')).toBeUndefined();
  expect(went()).toEqual([]);
  gate.finish(recovered);
  expect(went()).toEqual(['any']);
  expect(arm('cut')).toBeDefined();
});

describe('a transaction prepared under an unanswered statement', () => {
  function fenced(accesses: Access[], oneRow = false) {
    const world = setUp();
    const pass = world.statement('statement', accesses, oneRow);
    const prepared = world.gate.prepare('transfer', writes(1));
    world.went();
    return { ...world, running: pass, prepared };
  }

  test('is a fence until the statement is answered', () => {
    const { running, commit, went } = fenced(reads(null));
    commit('commit', writes(2));
    expect(went()).toEqual([]);
    expect(running.answered()).toBe(true);
    expect(went()).toEqual(['commit']);
  });

  test('or until it finishes, and it never waits for itself', () => {
    const { gate, prepared, commit, note, went } = fenced(reads(null));
    commit('commit', writes(2));
    gate.commit(prepared, 10, note('transfer'));
    expect(went()).toEqual(['transfer']);
    gate.finish(prepared);
    expect(went()).toEqual(['commit']);
  });

  test.for([
    ['looks at one row', writes(1), true],
    ['reads other rows', reads(2), false],
  ] as const)('is no fence if the statement %s', ([, accesses, oneRow]) => {
    const { commit, went } = fenced(accesses, oneRow);
    commit('commit', writes(2));
    expect(went()).toEqual(['commit']);
  });

  test('voids the statement at the deadline, to let a commit by', async () => {
    const { running, commit, pass, went } = fenced(reads(null));
    commit('commit', writes(2));
    await pass(FENCE_DEADLINE - 1);
    expect(went()).toEqual([]);
    await pass(1);
    expect(went()).toEqual(['commit']);
    expect(running.answered()).toBe(false);
  });

  test('voids nothing if nobody waits', async () => {
    const { running, pass } = fenced(reads(null));
    await pass(5 * FENCE_DEADLINE);
    expect(running.answered()).toBe(true);
  });

  test('interrupts an autocommit write, which cannot be voided, and stands until that has stopped', async () => {
    const { running, commit, pass, went } = fenced(writes(null));
    commit('commit', writes(2, 2));
    await pass(FENCE_DEADLINE);
    expect(went()).toEqual(['interrupt statement 40001']);
    expect(running.answered()).toBe(true);
    expect(went()).toEqual(['commit']);
  });

  test('makes a statement that has not started wait for it instead', async () => {
    const { gate, statement, commit, pass, went } = setUp();
    const first = gate.prepare('first', writes(1));
    const scan = statement('scan', reads(null));
    const second = gate.prepare('second', writes(2));
    commit('commit', writes(3));
    await pass(FENCE_DEADLINE);
    gate.finish(first);
    expect(went()).toEqual(['commit']);
    gate.finish(second);
    expect(went()).toEqual(['scan']);
    expect(scan.answered()).toBe(true);
  });
});

test('a cut is void at its deadline, even in the middle of its snapshot', async () => {
  const { gate, arm, commit, note, pass, went } = setUp();
  const [taking, waiting, stalled] = [arm('a'), arm('b'), arm('c')];
  gate.snap(taking, taking.timestamp.time, note('taking'));
  gate.snap(waiting, 100, note('waiting'));
  commit('commit', writes(1));
  expect(went()).toEqual(['taking']);
  await pass(FENCE_DEADLINE);
  expect(went()).toEqual(['waiting 40001', 'commit']);
  expect(gate.disarm(taking)).toBe(false);
  gate.snap(stalled, 200, note('stalled'));
  expect(went()).toEqual(['stalled 40001']);
});

test('an overdue transaction stops only the cuts that read what it wrote', async () => {
  const { gate, pass, note, went } = setUp();
  gate.prepare('in doubt', writes(1));
  await pass(FENCE_DEADLINE);
  expect(gate.arm('same table', reads(null))).toBeUndefined();
  gate.snap(gate.arm('other table', reads(null, 2)) as Cut, 2 * FENCE_DEADLINE, note('snapshot'));
  expect(went()).toEqual(['snapshot']);
});

test('a wait ends when it is withdrawn, at the limit, or when the gate closes', async () => {
  const { gate, statement, pass, went } = setUp();
  const running = statement('running', reads(2));
  const prepared = gate.prepare('in doubt', writes(1));
  statement('withdrawn', reads(1)).end();
  statement('patient', reads(1));
  await pass(HOLD_LIMIT);
  statement('last', reads(1));
  gate.close();
  gate.finish(prepared);
  expect(went()).toEqual(['running', 'patient 40001', 'last 57P03']);
  expect(running.answered()).toBe(false);
});

test('a callback that throws does not strand the other waiters', () => {
  const { gate, arm, commit, went } = setUp();
  const cut = arm('cut');
  commit('faulty', writes(1)).wait(() => {
    throw new Error('faulty');
  });
  commit('sound', writes(2));
  expect(() => gate.disarm(cut)).toThrow('faulty');
  gate.expire();
  expect(went()).toEqual(['sound']);
});

test('work on different keys never compares one footprint with another', () => {
  const { gate, statement, arm, went } = setUp();
  const { find } = FootprintIndex.prototype;
  let compared = 0;
  const spy = vi.spyOn(FootprintIndex.prototype, 'find').mockImplementation(function (this: unknown, accesses, accept) {
    return find.call(this, accesses, (item) => ++compared > 0 && accept(item));
  });
  const keys = Array.from({ length: 2000 }, (_, key) => key);
  for (const key of keys) statement('update', writes(key));
  arm('cut');
  for (const key of keys) gate.prepare('transfer', writes(10_000 + key));
  for (const key of keys) statement('read', reads(20_000 + key));
  expect(went()).toHaveLength(4000);
  expect(compared).toBe(0);
  statement('overlapping', reads(10_000));
  spy.mockRestore();
  expect(compared).toBe(1);
});
