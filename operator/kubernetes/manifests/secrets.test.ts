import { expect, test } from 'vitest';
import { renewCredentials } from '../../credentials/credentials.ts';
import { group } from '../testing/group.ts';
import { PARTS, readCredentials, secret } from './secrets.ts';

const credentials = await renewCredentials({}, ['shop'], new Date());
const stored = (given = credentials) => new Map(PARTS.map((part) => [part, secret(group(), part, given)]));
const base64 = (text) => Buffer.from(text).toString('base64');

test('credentials read back as they were stored', () => {
  expect(readCredentials(stored())).toEqual(credentials);
});

test('only the authority and the login outlive the group', () => {
  const lasting = [...stored().values()].filter(({ metadata }) => !metadata.ownerReferences);
  expect(lasting.map(({ metadata }) => metadata.name)).toEqual(['shop-authority', 'shop-credentials']);
});

test('the password survives the loss of the login', () => {
  const secrets = stored();
  secrets.delete('password');
  expect(readCredentials(secrets).password).toBe(credentials.password);
});

test('an edited password is taken without its line break, and stays data in the URL', () => {
  const secrets = stored();
  secrets.get('password').data.password = base64('p@ss/wörd?#%\r\n');
  const url = new URL(Buffer.from(stored(readCredentials(secrets)).get('password').data.uri, 'base64').toString());
  expect([decodeURIComponent(url.password), url.host]).toEqual(['p@ss/wörd?#%', 'shop.sales.svc:5432']);
});

test('a damaged authority counts as missing', () => {
  const secrets = stored();
  secrets.get('authority').data['tls.key'] = base64(credentials.agent.key);
  expect(readCredentials(secrets)).not.toHaveProperty('authority');
});
