import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { renewCredentials } from './credentials.ts';
import { scramVerifier } from './verifier.ts';

const NAMES = ['shop.default.svc', '127.0.0.1'];
const renewed = async (stored, names = NAMES) => Object.keys(await renewCredentials(stored, names, new Date()));

test('makes everything once', async () => {
  const stored = await renewCredentials({}, NAMES, new Date());
  expect(stored.password).toMatch(/^[0-9a-f]{32}$/);
  expect(new X509Certificate(stored.endpoint.cert).subjectAltName).toBe('DNS:shop.default.svc, IP Address:127.0.0.1');
  expect(await renewed(stored)).toEqual([]);
});

test('replaces only what is missing, damaged or out of date', async () => {
  const stored = await renewCredentials({}, NAMES, new Date());
  expect(await renewed({ ...stored, password: undefined })).toEqual(['password']);
  expect(await renewed({ ...stored, agent: { ...stored.agent, key: stored.router.key } })).toEqual(['agent']);
  expect(await renewed({ ...stored, router: { ...stored.router, cert: 'edited' } })).toEqual(['router']);
  expect(await renewed({ ...stored, router: stored.operator })).toEqual(['router']);
  expect(await renewed(stored, [...NAMES, 'db.example.com'])).toEqual(['endpoint']);
  expect(await renewed({ ...stored, authority: undefined })).toEqual([
    'authority',
    'agent',
    'router',
    'operator',
    'endpoint',
  ]);
});

test('a verifier depends on the password and the group alone', () => {
  expect(scramVerifier('secret', 'a')).toBe(scramVerifier('secret', 'a'));
  expect(scramVerifier('secret', 'a')).not.toBe(scramVerifier('secret', 'b'));
  expect(scramVerifier('secret', 'a')).not.toBe(scramVerifier('other', 'a'));
});
