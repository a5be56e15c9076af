import { expect, test } from 'vitest';
import type { WaitEdge } from '../../common/transactions/messages.ts';
import { chooseVictims } from './victims.ts';

/** `1>2@0`: transaction 1 waits for 2 on shard 0, at the gate if `g` follows. A higher number is younger. */
function edges(text: string): WaitEdge[] {
  return text.split(' ').map((edge) => {
    const [waiter = '', holder = '', shard = ''] = edge.split(/[>@]/);
    return { waiter, holder, shard: Number.parseInt(shard, 10), since: '', at: shard.endsWith('g') ? 'gate' : 'lock' };
  });
}

test.for([
  ['a chain', '1>2@0 2>3@1', []],
  ['two shards', '1>2@0 2>1@1', ['2']],
  ['a younger one that only waits for the cycle', '1>2@0 2>1@1 9>1@0', ['2']],
  ['a younger one between two cycles', '1>2@0 2>1@1 2>9@0 9>3@1 3>4@0 4>3@1', ['4', '2']],
  ['two cycles through one youngest', '1>9@0 9>1@1 2>9@0 9>2@1', ['9']],
  ["one shard's own locks, which PostgreSQL sees", '1>2@0 2>1@0', []],
  ['one shard, through its gate', '1>2@0 2>1@0g', ['2']],
  ['a backend in no transaction', '1>#0/7@0 #0/7>2@0 2>1@1', ['2']],
] as const)('%s', ([, graph, victims]) => {
  expect(chooseVictims(edges(graph))).toEqual(victims);
  expect(chooseVictims(edges(graph).reverse())).toEqual(victims);
});

test('one that gives way is the victim, however old', () => {
  const cycle = edges('1>2@0 2>1@1').map((edge) => ({ ...edge, givesWay: edge.waiter === '1' }));
  expect(chooseVictims(cycle)).toEqual(['1']);
});

test('a long queue behind a deadlock adds no victim', () => {
  const queue = Array.from({ length: 20_000 }, (_, place) => `${place + 3}>${place + 2}@0`);
  expect(chooseVictims(edges(`1>2@0 2>1@1 ${queue.join(' ')}`))).toEqual(['2']);
});
