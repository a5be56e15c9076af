import 'reflect-metadata';
import { createHash, createHmac, X509Certificate as NodeCertificate, randomBytes, timingSafeEqual } from 'node:crypto';
import { X509Certificate } from '@peculiar/x509';
import { protocolViolation, SqlError } from '../../common/wire/sql-error.ts';

const PLAIN = 'SCRAM-SHA-256';
const PLUS = 'SCRAM-SHA-256-PLUS';
const BINDING_FLAG = 'p=tls-server-end-point';

// PostgreSQL's defaults, so that a mock exchange looks like a real one.
const ITERATIONS = 4096;
const SALT_BYTES = 16;
const NONCE_BYTES = 18;

const BASE64_KEY = '[A-Za-z0-9+/]{43}=';
const VERIFIER = new RegExp(`^SCRAM-SHA-256\\$(\\d+):([A-Za-z0-9+/]+=*)\\$(${BASE64_KEY}):(${BASE64_KEY})$`);
const CLIENT_FIRST = /^(n|y|p=[^,]*),,(n=[^,]*,r=([\x21-\x2b\x2d-\x7e]+)(?:,[A-Za-z]=.*)?)$/s;
const CLIENT_FINAL = new RegExp(`^(c=([^,]*),r=([^,]*)(?:,[A-Za-z]=.*)?),p=(${BASE64_KEY})$`, 's');

export type ScramOptions = {
  /** The role's `rolpassword`; undefined if there is no such role or it has no password. */
  verifier: string | undefined;
  user: string;
  /** Makes an unknown role's salt. It must be the same on every router and after a restart, as a real salt is. */
  mockSecret: Buffer;
  /** `endPointHash` of the server's certificate, on a TLS connection. */
  certificateHash: Buffer | undefined;
};

type Credentials = { iterations: string; salt: string; storedKey: Buffer; serverKey: Buffer };

type Challenge = { binding: string; nonce: string; transcript: string };

/** The server's side of one SCRAM-SHA-256 login (RFC 5802, RFC 7677). */
export class ScramExchange {
  readonly mechanisms: string[];
  private readonly user: string;
  private readonly certificateHash: Buffer | undefined;
  private readonly credentials: Credentials;
  private state: 'new' | Challenge | 'over' = 'new';

  constructor({ verifier, user, mockSecret, certificateHash }: ScramOptions) {
    this.mechanisms = certificateHash ? [PLUS, PLAIN] : [PLAIN];
    this.user = user;
    this.certificateHash = certificateHash;
    // Made for known roles too, so that timing does not tell the two apart.
    const mock = mockCredentials(user, mockSecret);
    this.credentials = parseVerifier(verifier ?? '') ?? mock;
  }

  /** Answers the client-first message. The user name in it is ignored, as PostgreSQL ignores it. */
  first(mechanism: string, clientFirst: string): string {
    const state = this.state;
    this.state = 'over';
    if (state !== 'new') throw malformed('The exchange has already begun.');
    if (!this.mechanisms.includes(mechanism)) {
      throw protocolViolation('client selected an invalid SASL authentication mechanism');
    }
    const [, flag, bare, clientNonce] = CLIENT_FIRST.exec(clientFirst) ?? [];
    if (flag === undefined) throw malformed('Expected a channel binding flag, a user name and a nonce.');
    const binding = this.expectedBinding(mechanism, flag);
    const nonce = clientNonce + randomBytes(NONCE_BYTES).toString('base64');
    const serverFirst = `r=${nonce},s=${this.credentials.salt},i=${this.credentials.iterations}`;
    this.state = { binding, nonce, transcript: `${bare},${serverFirst}` };
    return serverFirst;
  }

  /** Answers the client-final message. It returns only if the client knows the password. */
  final(clientFinal: string): string {
    const challenge = this.state;
    this.state = 'over';
    if (typeof challenge === 'string') throw malformed('No proof is expected now.');
    const [, withoutProof, binding, nonce, proof] = CLIENT_FINAL.exec(clientFinal) ?? [];
    if (proof === undefined) throw malformed('Expected channel binding data, a nonce and a proof.');
    if (binding !== challenge.binding) throw refusal('28000', 'SCRAM channel binding check failed');
    if (nonce !== challenge.nonce) throw malformed('Nonce does not match.');

    const { storedKey, serverKey } = this.credentials;
    const transcript = `${challenge.transcript},${withoutProof}`;
    const signature = hmac(storedKey, transcript);
    const clientKey = Buffer.from(proof, 'base64').map((byte, i) => byte ^ signature.readUInt8(i));
    if (!timingSafeEqual(createHash('sha256').update(clientKey).digest(), storedKey)) {
      throw refusal('28P01', `password authentication failed for user "${this.user}"`);
    }
    return `v=${hmac(serverKey, transcript).toString('base64')}`;
  }

  private expectedBinding(mechanism: string, flag: string): string {
    const header = Buffer.from(`${flag},,`);
    if (mechanism === PLUS && this.certificateHash) {
      if (flag !== BINDING_FLAG) throw malformed(`${PLUS} needs channel binding of type tls-server-end-point.`);
      return Buffer.concat([header, this.certificateHash]).toString('base64');
    }
    if (flag.startsWith('p')) throw malformed(`Channel binding needs ${PLUS}.`);
    // The client could bind but saw no offer of it, so the offer was removed on the way.
    if (flag === 'y' && this.certificateHash) throw refusal('28000', 'SCRAM channel binding negotiation error');
    return header.toString('base64');
  }
}

/**
 * The tls-server-end-point data (RFC 5929) of the first certificate in a PEM file. Throws for a signature that names
 * no hash, such as Ed25519: such a certificate cannot be bound to.
 */
export function endPointHash(certificatePem: Buffer): Buffer {
  const certificate = new X509Certificate(new NodeCertificate(certificatePem).raw);
  const { hash } = certificate.signatureAlgorithm;
  if (!hash) throw new Error("the certificate's signature names no hash for channel binding: use RSA or ECDSA");
  return createHash(hash.name === 'SHA-1' ? 'SHA-256' : hash.name)
    .update(new Uint8Array(certificate.rawData))
    .digest();
}

function parseVerifier(verifier: string): Credentials | undefined {
  const [, iterations, salt, storedKey, serverKey] = VERIFIER.exec(verifier) ?? [];
  if (!iterations || !salt || !storedKey || !serverKey) return undefined;
  return { iterations, salt, storedKey: Buffer.from(storedKey, 'base64'), serverKey: Buffer.from(serverKey, 'base64') };
}

/** The keys are random, so no proof matches them. */
function mockCredentials(user: string, secret: Buffer): Credentials {
  const salt = hmac(secret, user).toString('base64', 0, SALT_BYTES);
  return { iterations: String(ITERATIONS), salt, storedKey: randomBytes(32), serverKey: randomBytes(32) };
}

function hmac(key: Buffer, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest();
}

function malformed(detail: string): SqlError {
  return protocolViolation('malformed SCRAM message').with({ detail });
}

function refusal(code: string, message: string): SqlError {
  return new SqlError(code, message, { severity: 'FATAL' });
}
