import { expect, test } from 'vitest';
import { composeParameters, renderParameters } from './configuration.ts';

const SETTING = { member: 'shard-0-1', runDir: '/run/t', host: '::', port: 5432, volumeMiB: 10_240, syncSet: [] };

test('what the promises rest on cannot be overridden', () => {
  const ordered = { restart_after_crash: 'on', max_connections: '300', work_mem: '8MB' };
  expect(composeParameters(ordered, { ...SETTING, syncSet: ['shard-0-0', 'shard-0-2'] })).toMatchObject({
    restart_after_crash: 'off',
    work_mem: '8MB',
    max_prepared_transactions: '300',
    max_slot_wal_keep_size: '2560MB',
    synchronous_standby_names: 'ANY 1 ("shard-0-0", "shard-0-2")',
  });
});

test("a standby's limits are never below its primary's", () => {
  const upstream = { address: undefined, limits: { max_connections: 400, max_worker_processes: 4 } };
  expect(composeParameters({ max_connections: '150' }, { ...SETTING, upstream })).toMatchObject({
    max_connections: '400',
    max_prepared_transactions: '400',
    max_worker_processes: '8',
  });
});

test.each(['99', '0144', 'many', ''])('refuses max_connections %j', (max_connections) => {
  expect(() => composeParameters({ max_connections }, SETTING)).toThrow('100 or more');
});

test('a value stays one value', () => {
  expect(renderParameters({ 'app.note': "it's\\\nfsync = off" })).toBe("app.note = 'it''s\\\\\\nfsync = off'\n");
});

test.each(['include', 'Include_Dir', 'a b', 'a\nb', ''])('refuses the name %j', (name) => {
  expect(() => renderParameters({ [name]: 'x' })).toThrow('not the name of a parameter');
});
