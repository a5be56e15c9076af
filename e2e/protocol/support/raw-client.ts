import { createHash, createHmac, pbkdf2Sync } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { cancelRequest, join, message, query, show, sized, startup, TERMINATE } from './messages.ts';

interface Reply {
  readonly type: string;
  readonly body: Buffer;
}

export async function dial(url: string): Promise<Socket> {
  const { hostname, port } = new URL(url);
  const socket = connect({ host: hostname, port: Number(port), noDelay: true });
  await once(socket, 'connect');
  return socket;
}

const hmac = (key: Buffer, text: string): Buffer => createHmac('sha256', key).update(text).digest();
const saltedPasswords = new Map<string, Buffer>();

/** Speaks the PostgreSQL protocol one message at a time, and does nothing that it is not told to. */
export class RawClient {
  readonly socket: Socket;
  /** What followed authentication, up to ReadyForQuery or the end. */
  greeting: string[] = [];
  cancelKey: Buffer = Buffer.alloc(0);
  private readonly replies: Reply[] = [];
  private position = 0;
  private unread: Buffer = Buffer.alloc(0);
  private isClosed = false;
  private wake = (): void => {};

  constructor(socket: Socket) {
    this.socket = socket;
    socket.on('data', (chunk: Buffer) => this.receive(chunk)).on('error', () => {});
    socket.on('close', () => {
      this.isClosed = true;
      this.wake();
    });
  }

  /** A refusal is not thrown: it is the last line of `greeting`. */
  static async logIn(url: string, parameters: Record<string, string> = {}, socket?: Socket): Promise<RawClient> {
    const { username, password, pathname } = new URL(url);
    const client = new RawClient(socket ?? (await dial(url)));
    client.send(startup({ user: username, database: pathname.slice(1), ...parameters }));
    await client.authenticate(password);
    return client;
  }

  async authenticate(password: string): Promise<void> {
    if (await this.takeAuthentication(10)) await this.prove(password);
    await this.takeAuthentication(0);
    this.greeting = await this.until('Z');
  }

  send(...messages: Buffer[]): this {
    this.socket.write(Buffer.concat(messages));
    return this;
  }

  /** The replies up to the next of this type, or to the end of the connection. */
  async until(type?: string): Promise<string[]> {
    const lines: string[] = [];
    for (let reply = await this.peek(); reply; reply = await this.peek()) {
      this.position++;
      if (reply.type === 'K') this.cancelKey = reply.body;
      else lines.push(show(reply.type, reply.body));
      if (reply.type === type) break;
    }
    return lines;
  }

  query(sql: string): Promise<string[]> {
    return this.send(query(sql)).until('Z');
  }

  /** The rows, as `a|b`. Throws if the statement fails. */
  async rows(sql: string): Promise<string[]> {
    const lines = await this.query(sql);
    if (lines.some((line) => line[0] === 'E') || lines.at(-1)?.[0] !== 'Z') throw new Error(`${sql}: ${lines}`);
    return lines.filter((line) => line[0] === 'D').map((line) => line.slice(2));
  }

  /** Resolves when the server at `url` has dealt with the request. */
  async cancel(url: string, key = this.cancelKey): Promise<void> {
    await new RawClient(await dial(url)).send(cancelRequest(key)).until();
  }

  end(): Promise<string[]> {
    return this.send(TERMINATE).until();
  }

  private async prove(password: string): Promise<void> {
    const first = 'n=,r=nonce';
    this.send(message('p', 'SCRAM-SHA-256\0', sized(`n,,${first}`)));
    const challenge = (await this.takeAuthentication(11))?.toString() ?? '';
    const [nonce, salt = '', iterations] = challenge.split(',').map((field) => field.slice(2));
    const salted =
      saltedPasswords.get(salt + password) ??
      pbkdf2Sync(password, Buffer.from(salt, 'base64'), Number(iterations), 32, 'sha256');
    saltedPasswords.set(salt + password, salted);
    const key = hmac(salted, 'Client Key');
    const final = `c=biws,r=${nonce}`;
    const signature = hmac(createHash('sha256').update(key).digest(), [first, challenge, final].join());
    const proof = Buffer.from(key.map((byte, index) => byte ^ signature.readUInt8(index)));
    this.send(message('p', `${final},p=${proof.toString('base64')}`));
    await this.takeAuthentication(12);
  }

  private async takeAuthentication(code: number): Promise<Buffer | undefined> {
    const reply = await this.peek();
    if (reply?.type !== 'R' || reply.body.readInt32BE() !== code) return undefined;
    this.position++;
    return reply.body.subarray(4);
  }

  private async peek(): Promise<Reply | undefined> {
    while (this.position === this.replies.length && !this.isClosed) {
      this.position = this.replies.length = 0;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
    return this.replies[this.position];
  }

  private receive(chunk: Buffer): void {
    let bytes = join(this.unread, chunk);
    while (bytes.length >= 5 && bytes.length > bytes.readUInt32BE(1)) {
      const end = 1 + bytes.readUInt32BE(1);
      this.replies.push({ type: bytes.toString('latin1', 0, 1), body: bytes.subarray(5, end) });
      bytes = bytes.subarray(end);
    }
    this.unread = bytes;
    this.wake();
  }
}
