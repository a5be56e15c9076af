import type { Socket } from 'node:net';
import { Framer } from '../../common/wire/framer.ts';
import { messageEnd } from '../../common/wire/reader.ts';
import { Writer } from '../../common/wire/writer.ts';

const MAX_MESSAGE_SIZE = 256 * 2 ** 20;
/** Reading pauses with this much unhandled, and sending counts as backed up with this much unsent. */
const BUFFER_LIMIT = 256 * 1024;
const FLUSH_SIZE = 16 * 1024;
/** Small, since every idle client has one. */
const BLOCK_SIZE = 2048;
const LINGER_MS = 5000;

/** An authenticated client's socket, as a queue of whole messages one way and a buffer the other. */
export class Client {
  readonly out = new Writer(BLOCK_SIZE);
  /** Nothing more will arrive. */
  ended = false;
  /** Why the client's bytes could not be read. */
  failure: unknown;
  onDrain: () => void = () => {};
  /** The client has closed its end, or the connection is lost. */
  onGone: () => void = () => {};
  private readonly socket: Socket;
  private readonly framer = new Framer(MAX_MESSAGE_SIZE);
  private readonly runs: Buffer[] = [];
  private position = 0;
  private queued = 0;
  private waker: (() => void) | undefined;
  private drainWaker: (() => void) | undefined;

  constructor(socket: Socket) {
    this.socket = socket;
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('drain', () => this.drain());
    socket.on('end', () => this.leave());
    socket.on('close', () => {
      this.leave();
      this.drain();
    });
    if (socket.destroyed || socket.readableEnded) this.ended = true;
  }

  get isBackedUp(): boolean {
    return this.socket.writableLength > BUFFER_LIMIT && !this.socket.destroyed;
  }

  /** The type of the next message, if it has arrived. */
  get nextType(): number | undefined {
    return this.runs[0]?.[this.position];
  }

  peek(): Buffer | undefined {
    const run = this.runs[0];
    return run?.subarray(this.position, messageEnd(run, this.position));
  }

  take(): Buffer | undefined {
    const message = this.peek();
    if (!message) return undefined;
    this.position += message.length;
    if (this.position === this.runs[0]?.length) {
      this.queued -= this.position;
      this.position = 0;
      this.runs.shift();
      if (this.queued < BUFFER_LIMIT && !this.ended) this.socket.resume();
    }
    return message;
  }

  /** Resolves when more has arrived, when nothing more will, or on `wake`. */
  wait(): Promise<void> {
    return new Promise((resolve) => {
      if (this.ended) resolve();
      else this.waker = resolve;
    });
  }

  wake(): void {
    this.waker?.();
    this.drainWaker?.();
    this.waker = this.drainWaker = undefined;
  }

  /** Sends whole messages after those already written. */
  pass(buffer: Buffer, from: number, to: number): void {
    if (this.out.size + to - from < FLUSH_SIZE) {
      this.out.bytes(buffer, from, to);
      return;
    }
    this.flush();
    if (this.socket.writable) this.socket.write(buffer.subarray(from, to));
  }

  flush(): void {
    if (this.out.size === 0) return;
    const bytes = this.out.take();
    if (this.socket.writable) this.socket.write(bytes);
  }

  flushIfLarge(): void {
    if (this.out.size >= FLUSH_SIZE) this.flush();
  }

  /** Resolves when what was backed up has been sent, or on `wake`. */
  drained(): Promise<void> {
    return new Promise((resolve) => {
      this.drainWaker = resolve;
    });
  }

  close(): void {
    this.flush();
    this.stopReading();
    // A client that reads nothing must not keep its socket for ever, even if it goes on sending.
    const deadline = setTimeout(() => this.socket.destroy(), LINGER_MS).unref();
    this.socket.once('close', () => clearTimeout(deadline)).destroySoon();
  }

  private drain(): void {
    this.drainWaker?.();
    this.onDrain();
  }

  private leave(): void {
    this.stopReading();
    this.onGone();
  }

  private stopReading(): void {
    this.ended = true;
    this.wake();
  }

  private receive(chunk: Buffer): void {
    if (this.ended) return;
    try {
      const messages = this.framer.push(chunk);
      if (!messages) return;
      this.runs.push(messages);
      this.queued += messages.length;
      if (this.queued >= BUFFER_LIMIT) this.socket.pause();
      this.wake();
    } catch (error) {
      this.failure = error;
      this.stopReading();
    }
  }
}
