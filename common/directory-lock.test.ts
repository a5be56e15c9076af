import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { lockDirectory, visitHolder } from './directory-lock.ts';

function newDirectory(name = 'd') {
  const parent = mkdtempSync(join(tmpdir(), 'tranche-lock-'));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  mkdirSync(join(parent, name));
  return join(parent, name);
}

test.each(['d', 'deep'.repeat(50)])('one holds a directory at a time, and can be visited', async (name) => {
  const directory = newDirectory(name);
  const lock = await lockDirectory(directory, 0, (visitor) => visitor.end('hello'));
  expect(await lockDirectory(directory, 0)).toBeNull();
  expect(await text(await visitHolder(directory))).toBe('hello');
  lock.release();
  expect(await visitHolder(directory)).toBeNull();
  expect(readdirSync(directory)).toEqual([]);
});

test('of many that come at once, each gets it in turn', async () => {
  const directory = newDirectory();
  let holders = 0;
  const takeTurn = async () => {
    const lock = await lockDirectory(directory, 50_000);
    const seen = ++holders;
    await new Promise((resolve) => setTimeout(resolve, 20));
    holders--;
    lock.release();
    return seen;
  };
  expect(await Promise.all(Array.from({ length: 6 }, takeTurn))).toEqual([1, 1, 1, 1, 1, 1]);
});

test('clears away a lock that nobody holds', async () => {
  const directory = newDirectory();
  writeFileSync(join(directory, 'lock-00000000.sock'), '');
  (await lockDirectory(directory, 0)).release();
  expect(readdirSync(directory)).toEqual([]);
});
