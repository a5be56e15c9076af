import { expect, test } from 'vitest';
import { Settings, settingSql } from './settings.ts';

const DEFAULTS = { timezone: 'UTC', application_name: '', role: 'none', server_version: '15' };

function started(startup: Record<string, string> = {}, spelt: Record<string, string> = {}) {
  const settings = new Settings({ database: 'd', user: 'u', cancelKey: 'k' }, new Map(Object.entries(startup)));
  settings.start(new Map(Object.entries({ ...DEFAULTS, ...spelt })));
  return settings;
}

const change = (name: string, value: string | null, local = false) => ({ name, value, local });

test.each([
  [change('work_mem', '4MB'), `SET "work_mem" TO '4MB'`],
  [change('my.a', null, true), 'SET LOCAL "my.a" TO DEFAULT'],
  [change('my.a', "a', b"), `SET "my.a" TO 'a'', b'`],
  [change('search_path', '"$user", Public, "a,""B"'), `SET "search_path" TO '$user','public','a,"B'`],
  [change('search_path', ''), `SET "search_path" TO ''`],
])('spells %j', (given, sql) => {
  expect(settingSql(given)).toBe(sql);
});

test("asks every backend for the values that it started with, in PostgreSQL's spelling and with the role last", () => {
  const settings = started({ timezone: 'cet', work_mem: '1000' }, { timezone: 'CET' });
  expect(settings.identity.settings).toEqual([
    ['timezone', 'CET'],
    ['work_mem', '1000'],
    ['role', 'none'],
  ]);
});

test('reports a value once, and again when a transaction takes it back', () => {
  const settings = started();
  expect(Object.fromEntries(settings.takeReports())).toEqual({
    application_name: '',
    server_version: '15',
    TimeZone: 'UTC',
  });
  settings.showTransaction([change('timezone', 'CET'), change('application_name', '')]);
  expect(settings.takeReports()).toEqual([['TimeZone', 'CET']]);
  expect(settings.takeReports()).toEqual([]);
  settings.showTransaction([]);
  expect(settings.takeReports()).toEqual([['TimeZone', 'UTC']]);
});

test('keeps what SET made, and not what SET LOCAL did', () => {
  const settings = started();
  settings.keep([change('timezone', 'CET'), change('timezone', 'EET', true)]);
  expect(settings.get('timezone')).toBe('CET');
});

test('RESET ALL goes back to the start, and keeps the role and the names of custom settings', () => {
  const settings = started({ work_mem: '1000' });
  expect(settings.resets(undefined, false)).toEqual([]);
  settings.keep(['work_mem', 'timezone', 'lock_timeout', 'my.a', 'role'].map((name) => change(name, 'x')));
  settings.keep(settings.resets(undefined, false));
  expect(Object.fromEntries(settings.identity.settings)).toEqual({
    'my.a': null,
    timezone: 'UTC',
    work_mem: '1000',
    role: 'x',
  });
});

test('a custom setting that PostgreSQL refused is forgotten', () => {
  const settings = started();
  const before = settings.identity.settings;
  const undo = settings.declare('my.a');
  expect(settings.identity.settings).toContainEqual(['my.a', null]);
  undo();
  expect(settings.identity.settings).toEqual(before);
});
