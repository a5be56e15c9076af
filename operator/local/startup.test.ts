import { expect, test } from 'vitest';
import { World } from '../core/testing/world.ts';
import { judgeStartup } from './startup.ts';

test('waits for standbys, but not for ever', () => {
  const world = new World({ maxACU: 2, computeRedundancy: 1 }).settle();
  expect(judgeStartup(world.status, 0)).toEqual({ kind: 'ready' });
  world.member('shard-0-1').downMs = 1;
  expect(judgeStartup(world.settle().status, 0)).toEqual({ kind: 'waiting', message: 'shard-0-1 does not answer yet' });
  expect(judgeStartup(world.status, 600_000)).toEqual({ kind: 'ready' });
  world.member('shard-0-0').downMs = 1;
  expect(judgeStartup(world.settle().status, 600_000).kind).toBe('waiting');
});
