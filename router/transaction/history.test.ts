import { expect, test } from 'vitest';
import { History } from './history.ts';

function historyOf(...script: string[]): History {
  const history = new History();
  for (const line of script) {
    const [verb, name, value] = line.split(' ');
    if (verb === 'savepoint') history.add({ kind: 'savepoint', name });
    else if (verb === 'release') history.release(name);
    else if (verb === 'rollback') history.rollBackTo(name);
    else history.add({ kind: 'setting', change: { name, value, local: verb === 'local' } });
  }
  return history;
}

test.each([
  ['a later SET replaces an earlier one', ['set a 1', 'local a 2', 'set a 3'], [`SET "a" TO '3'`]],
  [
    'SET LOCAL keeps the SET that outlasts it',
    ['set a 1', 'local a 2', 'local a 3'],
    [`SET "a" TO '1'`, `SET LOCAL "a" TO '3'`],
  ],
  [
    'a rollback undoes what followed its savepoint',
    ['set a 1', 'savepoint s', 'set a 2', 'rollback s'],
    [`SET "a" TO '1'`, 'SAVEPOINT "s"'],
  ],
  [
    'a release keeps the settings and drops inner savepoints',
    ['savepoint s', 'savepoint t', 'set a 1', 'release s'],
    [`SET "a" TO '1'`],
  ],
  [
    'a repeated name means the latest savepoint',
    ['savepoint s', 'set a 1', 'savepoint s', 'release s', 'rollback s'],
    ['SAVEPOINT "s"'],
  ],
])('%s', (_what, script, statements) => expect(historyOf(...script).statements()).toEqual(statements));

test('an unknown savepoint is named', () => {
  expect(() => historyOf('savepoint s', 'release s', 'rollback s')).toThrow('savepoint "s" does not exist');
});
