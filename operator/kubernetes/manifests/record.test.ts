import { expect, test } from 'vitest';
import { group } from '../testing/group.ts';
import { readRecord, recordData, recordMetadata } from './record.ts';

const RECORD = { version: 1, groupId: 'g', shards: [] };
const stored = (edit = {}) => ({ metadata: recordMetadata(group()), data: { ...recordData(RECORD), ...edit } });

test('a record reads back', () => {
  expect(readRecord(group(), stored())).toEqual(RECORD);
});

test.each(['', 'junk', 'null', '{"version":1,"groupId":"h","shards":[]}'])(
  'one edited to %j counts as lost',
  (json) => {
    expect(readRecord(group(), stored({ 'record.json': json }))).toBeNull();
  },
);

test("a deleted group's record is not its successor's", () => {
  const successor = { ...group(), metadata: { ...group().metadata, uid: '2' } };
  expect(readRecord(successor, stored())).toBeNull();
});

test("a later release's record is refused", () => {
  expect(() => readRecord(group(), stored({ 'record.json': '{"version":2}' }))).toThrow('has version 2');
});
