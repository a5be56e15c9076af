import { randomBytes } from 'node:crypto';
import { isIPv4, type Socket } from 'node:net';
import { type SecureContext, TLSSocket } from 'node:tls';
import type { Credentials } from '../../common/link/frames.ts';
import { Backend, writeError } from '../../common/wire/backend-messages.ts';
import { Frontend, Opening } from '../../common/wire/frontend-messages.ts';
import { HEADER_SIZE, Reader } from '../../common/wire/reader.ts';
import { protocolViolation, SqlError, toSqlError, unsupported } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { ScramExchange } from '../auth/scram.ts';
import { readStartupParameters, startupSettings } from './startup-parameters.ts';

const MAX_PACKET_SIZE = 10_000;
const LOGIN_LIMIT_MS = 60_000;
const TLS_HANDSHAKE = 0x16;
const ALPN_PROTOCOL = 'postgresql';
const Authentication = { ok: 0, sasl: 10, saslContinue: 11, saslFinal: 12 } as const;

export interface Login {
  readonly socket: Socket;
  readonly user: string;
  readonly database: string;
  readonly settings: ReadonlyMap<string, string>;
  /** The process id and secret of BackendKeyData. */
  readonly cancelKey: Buffer;
}

export interface Door {
  readonly secureContext: SecureContext;
  readonly certificateHash: Buffer | undefined;
  readonly requireTls: boolean;
  credentials(user: string): Promise<Credentials>;
  cancel(cancelKey: string): Promise<void>;
}

class Disconnected extends Error {}

function isLoopback(address = ''): boolean {
  const plain = address.replace(/^::ffff:/, '');
  return plain === '::1' || (isIPv4(plain) && plain.startsWith('127.'));
}

/** Takes a new connection as far as an authenticated login. It reads no byte more than it needs. */
class Startup {
  socket: Socket;
  private readonly door: Door;
  private readonly out = new Writer(512);

  constructor(socket: Socket, door: Door) {
    this.socket = socket;
    this.door = door;
  }

  /** Returns undefined for a CancelRequest. */
  async run(): Promise<Login | undefined> {
    const packet = await this.negotiate();
    const version = packet.int32();
    if (version === Opening.cancel) return void (await this.door.cancel(packet.rest().toString('hex')));
    if (version >> 16 !== 3) {
      throw unsupported(
        `unsupported frontend protocol ${version >> 16}.${version & 0xffff}: server supports 3.0 to 3.0`,
      );
    }
    const parameters = readStartupParameters(packet);
    const { user, database, extensions } = parameters;
    if (version !== Opening.version3 || extensions.length > 0) this.decline(extensions);
    if (this.door.requireTls && !this.isSecure && !isLoopback(this.socket.remoteAddress)) {
      throw new SqlError('28000', 'this server accepts only connections that use TLS', {
        hint: 'Connect with sslmode=require.',
      });
    }
    await this.authenticate(user);
    const settings = startupSettings(parameters);
    const cancelKey = randomBytes(8);
    // Clients read the first half as a positive process id.
    cancelKey[0] = (cancelKey[0] as number) & 0x7f;
    return { socket: this.socket, user, database, settings, cancelKey };
  }

  refuse(error: unknown): void {
    if (!(error instanceof Disconnected)) writeError(this.out, toSqlError(error).with({ severity: 'FATAL' }));
    this.socket.write(this.out.take());
    this.socket.destroySoon();
  }

  private get isSecure(): boolean {
    return this.socket instanceof TLSSocket;
  }

  /** Answers requests for encryption, and returns the packet that follows them. */
  private async negotiate(): Promise<Reader> {
    const first = await this.read(1);
    this.socket.unshift(first);
    const isDirect = first[0] === TLS_HANDSHAKE;
    if (isDirect) this.secure();
    const asked = new Set<number>();
    for (;;) {
      const packet = await this.readSized(await this.read(4), 8);
      // Without it, a client of another protocol could be led here by a redirected connection.
      if (isDirect && (this.socket as TLSSocket).alpnProtocol !== ALPN_PROTOCOL)
        throw protocolViolation(`direct TLS needs the ALPN protocol "${ALPN_PROTOCOL}"`);
      const code = packet.readInt32BE(0);
      if ((code !== Opening.tls && code !== Opening.gss) || asked.has(code) || this.isSecure) return new Reader(packet);
      asked.add(code);
      // These bytes would pass for encrypted ones.
      if (this.socket.readableLength > 0)
        throw protocolViolation('received unencrypted data after a request for encryption');
      this.socket.write(code === Opening.tls ? 'S' : 'N');
      if (code === Opening.tls) this.secure();
    }
  }

  private secure(): void {
    const secure = new TLSSocket(this.socket, {
      isServer: true,
      secureContext: this.door.secureContext,
      ALPNProtocols: [ALPN_PROTOCOL],
    });
    this.socket = secure.on('error', () => secure.destroy());
  }

  private decline(extensions: readonly string[]): void {
    this.out.begin(Backend.negotiateProtocolVersion).int32(Opening.version3).int32(extensions.length);
    for (const name of extensions) this.out.cstring(name);
    this.out.end();
  }

  private async authenticate(user: string): Promise<void> {
    const { out } = this;
    const { verifier, salt } = await this.door.credentials(user);
    const certificateHash = this.isSecure ? this.door.certificateHash : undefined;
    const exchange = new ScramExchange({
      verifier: verifier ?? undefined,
      user,
      mockSecret: Buffer.from(salt),
      certificateHash,
    });
    out.begin(Backend.authentication).int32(Authentication.sasl);
    for (const mechanism of exchange.mechanisms) out.cstring(mechanism);
    out.byte(0).end();
    const initial = await this.exchange();
    const challenge = exchange.first(initial.cstring(), initial.sized()?.toString() ?? '');
    out.begin(Backend.authentication).int32(Authentication.saslContinue).text(challenge).end();
    const proof = exchange.final((await this.exchange()).rest().toString());
    out.begin(Backend.authentication).int32(Authentication.saslFinal).text(proof).end();
    this.socket.write(out.begin(Backend.authentication).int32(Authentication.ok).end().take());
  }

  private async exchange(): Promise<Reader> {
    this.socket.write(this.out.take());
    const header = await this.read(HEADER_SIZE);
    if (header[0] === Frontend.terminate) throw new Disconnected();
    if (header[0] !== Frontend.password)
      throw protocolViolation(`expected SASL response, got message type ${header[0]}`);
    return new Reader(await this.readSized(header.subarray(1), 5));
  }

  private readSized(length: Buffer, least: number): Promise<Buffer> {
    const size = length.readInt32BE(0);
    if (size < least || size > MAX_PACKET_SIZE) throw protocolViolation('invalid length of startup packet');
    return this.read(size - 4);
  }

  private async read(size: number): Promise<Buffer> {
    const { socket } = this;
    for (;;) {
      const bytes = socket.read(size) as Buffer | null;
      if (bytes?.length === size) return bytes;
      if (bytes || socket.destroyed || socket.readableEnded) throw new Disconnected();
      await new Promise<void>((resolve) => {
        const done = (): void => {
          socket.off('readable', done).off('close', done).off('end', done);
          resolve();
        };
        socket.on('readable', done).on('close', done).on('end', done);
      });
    }
  }
}

/** Returns undefined if the connection is over: it was refused, or only came to cancel. */
export async function logIn(socket: Socket, door: Door): Promise<Login | undefined> {
  const startup = new Startup(socket, door);
  const deadline = setTimeout(() => startup.socket.destroy(), LOGIN_LIMIT_MS);
  try {
    const login = await startup.run();
    if (!login) startup.socket.destroy();
    return login;
  } catch (error) {
    startup.refuse(error);
    return undefined;
  } finally {
    clearTimeout(deadline);
  }
}
