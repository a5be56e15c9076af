import { createPrivateKey, X509Certificate } from 'node:crypto';
import { APPLICATION_DATABASE, APPLICATION_ROLE } from '../../../common/agent-api.ts';
import type { KeyPair, PemIdentity } from '../../credentials/certificates.ts';
import { type Credentials, IDENTITY_PARTS } from '../../credentials/credentials.ts';
import type { GroupResource, Secret } from '../kinds.ts';
import { childName, lasting, owned } from './metadata.ts';
import { endpointHost, PORTS } from './services.ts';

export type Part = keyof Credentials;

/** In the order in which they are stored. */
export const PARTS: readonly Part[] = ['authority', ...IDENTITY_PARTS, 'password'];

export function secretName(group: GroupResource, part: Part): string {
  return childName(group, part === 'password' ? 'credentials' : part === 'authority' ? part : `${part}-tls`);
}

export function secret(group: GroupResource, part: Part, credentials: Credentials): Secret {
  const name = secretName(group, part);
  const { authority, password } = credentials;
  const keyPair = ({ cert, key }: KeyPair): Record<string, string> => ({ 'tls.crt': cert, 'tls.key': key });
  switch (part) {
    case 'password':
      return { metadata: lasting(group, name), data: encode({ ...login(group, password), 'ca.crt': authority.cert }) };
    // It keeps a copy of the password, so that deleting the credentials locks no application out.
    case 'authority':
      return { metadata: lasting(group, name), data: encode({ ...keyPair(authority), password }) };
    default:
      return {
        metadata: owned(group, name),
        data: encode({ ...keyPair(credentials[part]), 'ca.crt': authority.cert }),
      };
  }
}

function login(group: GroupResource, password: string): Record<string, string> {
  const host = endpointHost(group);
  const user = `${APPLICATION_ROLE}:${encodeURIComponent(password)}`;
  return {
    username: APPLICATION_ROLE,
    password,
    database: APPLICATION_DATABASE,
    host,
    port: `${PORTS.postgres}`,
    uri: `postgres://${user}@${host}:${PORTS.postgres}/${APPLICATION_DATABASE}?sslmode=require`,
  };
}

/** Leaves out what is missing or damaged, so that it is made again. */
export function readCredentials(secrets: ReadonlyMap<Part, Secret | undefined>): Partial<Credentials> {
  const read = (part: Part, key: string): string =>
    Buffer.from(secrets.get(part)?.data?.[key] ?? '', 'base64').toString();
  const keyPair = (part: Part): KeyPair => ({ cert: read(part, 'tls.crt'), key: read(part, 'tls.key') });
  const identities = IDENTITY_PARTS.filter((part) => secrets.get(part)).map((part): [Part, PemIdentity] => [
    part,
    { ...keyPair(part), ca: read(part, 'ca.crt') },
  ]);
  // `echo` and editors end a password with a line break that nobody will type.
  const password = read('password', 'password').replace(/[\r\n]+$/, '') || read('authority', 'password');
  return {
    ...Object.fromEntries(identities),
    ...(isWhole(keyPair('authority')) && { authority: keyPair('authority') }),
    ...(password && { password }),
  };
}

function isWhole({ cert, key }: KeyPair): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

function encode(data: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
}
