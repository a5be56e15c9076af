import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** A process's certificate and key, and the group's authority, in PEM. */
export interface Identity {
  readonly ca: Buffer;
  readonly cert: Buffer;
  readonly key: Buffer;
}

/**
 * The name that every agent's certificate holds and that its peers verify. Each group has its own authority, so
 * the name need not tell groups apart, and a member's address can change without a new certificate.
 */
export const AGENT_SERVER_NAME = 'agent.tranche.internal';

/** Reads a directory laid out as a `kubernetes.io/tls` Secret. */
export function readIdentity(directory: string): Identity {
  const read = (name: string): Buffer => readFileSync(join(directory, name));
  return { ca: read('ca.crt'), cert: read('tls.crt'), key: read('tls.key') };
}
