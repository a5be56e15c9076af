import { expect, test } from 'vitest';
import { Reader } from '../../common/wire/reader.ts';
import { parseOptions, readStartupParameters, startupSettings } from './startup-parameters.ts';

const read = (...words: string[]) => readStartupParameters(new Reader(Buffer.from(`${words.join('\0')}\0\0`)));

test.each([
  ['', []],
  ['-c a=1', [['a', '1']]],
  ['\t-ca=1=2 ', [['a', '1=2']]],
  ['--work-mem=a-b', [['work_mem', 'a-b']]],
  ['-c a=', [['a', '']]],
  ['-c a=x\\ y\\\\z', [['a', 'x y\\z']]],
  ['-c a=x\u00a0y', [['a', 'x\u00a0y']]],
])('splits the options %j', (options, expected) => {
  expect(parseOptions(options)).toEqual(expected);
});

test.each(['-c', '-c a', '--a', 'a=1', '-c =1', '-S 1000', '-c a=x y'])('refuses the options %j', (options) => {
  expect(() => parseOptions(options)).toThrow(expect.objectContaining({ code: '42601' }));
});

test('the database is the user by default, and names are cut to 63 bytes', () => {
  expect(read('user', 'ann')).toMatchObject({ user: 'ann', database: 'ann' });
  expect(read('user', 'ann', 'database', `é${'x'.repeat(70)}`).database).toBe(`é${'x'.repeat(61)}`);
});

test('a parameter wins over options in any case, and an extension is no setting', () => {
  const parameters = read('user', 'a', 'TimeZone', 'EET', 'options', '-c timezone=CET -c a.b=1', '_pq_.x', 'on');
  expect(Object.fromEntries(startupSettings(parameters))).toEqual({ timezone: 'EET', 'a.b': '1' });
  expect(parameters.extensions).toEqual(['_pq_.x']);
});
