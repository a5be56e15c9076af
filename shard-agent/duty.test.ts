import { expect, test } from 'vitest';
import { chooseDuty, objectToOrders } from './duty.ts';

const ASSIGNMENT = { groupId: 'g', shardId: 0, revision: 5, epoch: 2, systemId: '77', primary: 'p' };
const orders = (member, change = {}) => ({ member, assignment: { ...ASSIGNMENT, ...change } });

test.each([
  ['p', null, null, 'initialise'],
  ['p', null, { systemId: '77', standby: false }, 'lead'],
  ['p', '77', { systemId: '77', standby: false }, 'lead'],
  ['p', '77', null, 'PrimaryDataLost'],
  ['p', '77', { systemId: '88', standby: false }, 'WrongVolume'],
  ['p', '77', { systemId: '77', standby: true }, 'WrongVolume'],
  ['s', null, null, 'wait'],
  ['s', '77', null, 'clone'],
  ['s', '77', { systemId: '77', standby: true }, 'follow'],
  ['s', '77', { systemId: '88', standby: true }, 'WrongVolume'],
  ['s', '77', { systemId: '77', standby: false }, 'WrongVolume'],
])('%s of shard %s with data %j: %s', (member, systemId, data, expected) => {
  const duty = chooseDuty(orders(member, { systemId }), data);
  expect(duty.problem?.reason ?? duty.kind).toBe(expected);
});

const SELF = { member: 'p', shardId: 0 };

test.each([
  [orders('s'), 'are for s'],
  [orders('p', { groupId: 'h' }), 'another group'],
  [orders('p', { epoch: 1, revision: 9 }), 'older'],
  [orders('p', { revision: 4 }), 'older'],
  [orders('p', { revision: 6, systemId: null }), 'already been initialised'],
])('refuses %j', (next, words) => {
  expect(objectToOrders(next, SELF, orders('p'), true)).toContain(words);
});

test('takes the same orders again, and newer ones', () => {
  expect(objectToOrders(orders('p'), SELF, orders('p'), true)).toBeUndefined();
  expect(objectToOrders(orders('p', { epoch: 3, revision: 6 }), SELF, orders('p'), true)).toBeUndefined();
});

test('does not make a new shard of data that it finds', () => {
  expect(objectToOrders(orders('p', { systemId: null }), SELF, null, true)).toContain('already holds data');
});
