import { randomBytes } from 'node:crypto';
import { PEER_NAMES } from '../../common/agent-api.ts';
import { AGENT_SERVER_NAME } from '../../common/identity.ts';
import { createAuthority, isCurrent, issue, type KeyPair, type PemIdentity, type Subject } from './certificates.ts';

/** A group's secrets. A runtime stores each part apart, so that a process is given only its own. */
export interface Credentials {
  readonly authority: KeyPair;
  readonly agent: PemIdentity;
  /** What routers show to agents. */
  readonly router: PemIdentity;
  /** What the operator shows to agents. */
  readonly operator: PemIdentity;
  /** What routers show to clients. */
  readonly endpoint: PemIdentity;
  /** The application role's password. */
  readonly password: string;
}

export const IDENTITY_PARTS = ['agent', 'router', 'operator', 'endpoint'] as const;

/** Makes the parts that are missing or no longer fit, and only those. */
export async function renewCredentials(
  stored: Partial<Credentials>,
  endpointNames: readonly string[],
  now: Date,
): Promise<Partial<Credentials>> {
  const subjects: Record<(typeof IDENTITY_PARTS)[number], Subject> = {
    agent: { commonName: PEER_NAMES.agent, serverNames: [AGENT_SERVER_NAME], client: true },
    router: { commonName: PEER_NAMES.router, serverNames: [], client: true },
    operator: { commonName: PEER_NAMES.operator, serverNames: [], client: true },
    endpoint: { commonName: 'tranche-endpoint', serverNames: endpointNames, client: false },
  };
  const changed: { -readonly [Part in keyof Credentials]?: Credentials[Part] } = {};
  const authority = stored.authority ?? (await createAuthority(now));
  if (!stored.authority) changed.authority = authority;
  for (const part of IDENTITY_PARTS) {
    const identity = stored[part];
    if (!identity || !isCurrent(identity, authority, subjects[part])) {
      changed[part] = await issue(authority, subjects[part], now);
    }
  }
  // Hexadecimal needs no escaping in a URL, a shell or a connection string.
  if (!stored.password) changed.password = randomBytes(16).toString('hex');
  return changed;
}
