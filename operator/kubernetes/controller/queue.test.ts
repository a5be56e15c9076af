import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { KeyedQueue } from './queue.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function record(work: (key: string) => Promise<number | undefined>) {
  const start = Date.now();
  const runs: string[] = [];
  const failures: unknown[] = [];
  const queue = new KeyedQueue(
    (key) => {
      runs.push(`${key}@${Date.now() - start}`);
      return work(key);
    },
    (_key, error) => failures.push(error),
  );
  return { queue, runs, failures };
}

const taking = (ms: number) => new Promise<undefined>((resolve) => setTimeout(resolve, ms));

test('changes during a run cause one more run, after it', async () => {
  const { queue, runs } = record(() => taking(100));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(50);
  queue.add('a');
  queue.add('a');
  await vi.advanceTimersByTimeAsync(1000);
  expect(runs).toEqual(['a@0', expect.stringMatching(/^a@10[01]$/)]);
});

test('keys whose work never ends hold up no other', async () => {
  const { queue, runs } = record((key) => (key === 'healthy' ? taking(1) : new Promise(() => {})));
  for (let i = 0; i < 200; i++) queue.add(`stuck-${i}`);
  queue.add('healthy');
  await vi.advanceTimersByTimeAsync(0);
  expect(runs).toContain('healthy@0');
});

test('failures back off to a limit, and a change cuts the wait short', async () => {
  const { queue, runs, failures } = record(() => Promise.reject(new Error('broken')));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(17_000);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(0);
  expect(runs.join(' ')).toBe('a@0 a@100 a@300 a@700 a@1500 a@3100 a@6300 a@11300 a@16300 a@17000');
  expect(failures).toHaveLength(runs.length);
});

test('work runs again when it asks to, until the queue stops', async () => {
  const { queue, runs } = record(async () => 500);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(1200);
  await queue.stop();
  queue.add('a');
  await vi.advanceTimersByTimeAsync(5000);
  expect(runs).toEqual(['a@0', 'a@500', 'a@1000']);
});
