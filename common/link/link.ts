import type { Duplex } from 'node:stream';
import { retryable } from '../transactions/errors.ts';
import { Framer, LARGEST_MESSAGE } from '../wire/framer.ts';
import { HEADER_SIZE, messageEnd, Reader } from '../wire/reader.ts';
import { type SqlError, toSqlError } from '../wire/sql-error.ts';
import { Writer } from '../wire/writer.ts';
import { decodeError, encodeError, Frame } from './frames.ts';

const HEARTBEAT_MS = 250;
const CLOCK_OFFSET = HEADER_SIZE + 4;

export interface LinkEnd {
  /** How long the other end may be silent before the link is closed. */
  readonly patienceMs: number;
  /** It is alive, but cannot do its work at present. */
  readonly stalled?: boolean;
  reading(): number;
  heard(reading: number): void;
  frame(type: number, channel: number, body: Reader): void;
  answer(channel: number, request: unknown): Promise<unknown>;
  closed(cause: Error): void;
}

interface PendingCall {
  resolve(reply: unknown): void;
  reject(error: SqlError): void;
}

/** One connection between a router and an agent, or two agents, that carries everything between them. */
export class Link {
  private readonly socket: Duplex;
  private readonly end: LinkEnd;
  private readonly out = new Writer(64 * 1024);
  private readonly framer = new Framer(LARGEST_MESSAGE);
  private readonly calls = new Map<number, PendingCall>();
  private readonly heartbeat: NodeJS.Timeout;
  private nextCall = 0;
  /** Counted in our own heartbeats, so that a pause of this process is not blamed on the other. */
  private silence = 0;
  private otherEndStalled = false;
  private isClosed = false;

  constructor(socket: Duplex, end: LinkEnd) {
    this.socket = socket;
    this.end = end;
    this.heartbeat = setInterval(() => this.beat(), HEARTBEAT_MS);
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => this.close(error));
    socket.on('close', () => this.close(new Error('the connection closed')));
  }

  /** Whether the other end has been heard within the last second, and can work. */
  get responsive(): boolean {
    return this.silence * HEARTBEAT_MS <= 1000 && !this.otherEndStalled;
  }

  /** Starts a frame, which the caller must `end`. All frames of one turn of the event loop go out in one write. */
  frame(type: number, channel: number): Writer {
    this.startBatch();
    return this.out.begin(type).int32(channel);
  }

  call<Reply>(channel: number, request: unknown): Promise<Reply> {
    if (this.isClosed) return Promise.reject(linkLost());
    this.nextCall = (this.nextCall + 1) | 0;
    const id = this.nextCall;
    this.frame(Frame.call, channel).int32(id).text(JSON.stringify(request)).end();
    return new Promise((resolve, reject) => this.calls.set(id, { resolve, reject }));
  }

  close(cause: Error): void {
    if (this.isClosed) return;
    this.isClosed = true;
    clearInterval(this.heartbeat);
    this.socket.destroy();
    this.end.closed(cause);
    for (const call of this.calls.values()) call.reject(linkLost());
    this.calls.clear();
  }

  private startBatch(): void {
    if (this.out.size > 0) return;
    this.out
      .begin(Frame.clock)
      .int32(this.end.stalled ? 1 : 0)
      .float64(0)
      .end();
    setImmediate(this.flush);
  }

  private readonly flush = (): void => {
    const batch = this.out.take();
    if (this.isClosed) return;
    // Read last, so that it is no earlier than any time in the batch.
    batch.writeDoubleBE(this.end.reading(), CLOCK_OFFSET);
    this.socket.write(batch);
  };

  private beat(): void {
    if (++this.silence * HEARTBEAT_MS > this.end.patienceMs) this.close(new Error('the other end is silent'));
    else this.startBatch();
  }

  private receive(chunk: Buffer): void {
    this.silence = 0;
    try {
      const frames = this.framer.push(chunk);
      for (let at = 0; frames && at < frames.length && !this.isClosed; at = messageEnd(frames, at)) {
        const body = Reader.body(frames, at);
        this.dispatch(frames[at] as number, body.int32(), body);
      }
    } catch (error) {
      this.close(error as Error);
    }
  }

  private dispatch(type: number, channel: number, body: Reader): void {
    if (type === Frame.clock) {
      this.otherEndStalled = channel !== 0;
      this.end.heard(body.float64());
    } else if (type === Frame.call) this.answer(channel, body.int32(), JSON.parse(body.rest().toString()));
    else if (type === Frame.reply || type === Frame.failure) {
      const id = body.int32();
      const call = this.calls.get(id);
      this.calls.delete(id);
      if (type === Frame.reply) call?.resolve(JSON.parse(body.rest().toString()));
      else call?.reject(decodeError(body));
    } else this.end.frame(type, channel, body);
  }

  private answer(channel: number, id: number, request: unknown): void {
    this.end.answer(channel, request).then(
      (reply) =>
        this.frame(Frame.reply, channel)
          .int32(id)
          .text(JSON.stringify(reply ?? null))
          .end(),
      (error) =>
        this.frame(Frame.failure, channel)
          .int32(id)
          .bytes(encodeError(toSqlError(error)))
          .end(),
    );
  }
}

/** Not of class 08, which clients take for the loss of their own connection. */
export function linkLost(): SqlError {
  return retryable('the connection to a shard was lost');
}
