import { isUtf8 } from 'node:buffer';
import { badMessage, SqlError } from './sql-error.ts';

export const HEADER_SIZE = 5;

/** Where the message that starts at `start` ends. */
export function messageEnd(buffer: Buffer, start: number): number {
  return start + 1 + buffer.readInt32BE(start + 1);
}

/** Reads the fields of one message, and never past its end. */
export class Reader {
  readonly buffer: Buffer;
  position: number;
  private readonly limit: number;

  constructor(buffer: Buffer, start = 0, end: number = buffer.length) {
    this.buffer = buffer;
    this.position = start;
    this.limit = end;
  }

  /** Reads the body of the message that starts at `start`. */
  static body(buffer: Buffer, start = 0): Reader {
    return new Reader(buffer, start + HEADER_SIZE, messageEnd(buffer, start));
  }

  get remaining(): number {
    return this.limit - this.position;
  }

  byte(): number {
    return this.buffer[this.advance(1)] as number;
  }

  uint16(): number {
    return this.buffer.readUInt16BE(this.advance(2));
  }

  int32(): number {
    return this.buffer.readInt32BE(this.advance(4));
  }

  uint32(): number {
    return this.buffer.readUInt32BE(this.advance(4));
  }

  float64(): number {
    return this.buffer.readDoubleBE(this.advance(8));
  }

  bytes(count: number): Buffer {
    return this.buffer.subarray(this.advance(count), this.position);
  }

  rest(): Buffer {
    return this.bytes(this.remaining);
  }

  sized(): Buffer | null {
    const length = this.int32();
    return length === -1 ? null : this.bytes(length);
  }

  cstring(): string {
    const start = this.position;
    const end = this.buffer[start] === 0 ? start : this.buffer.indexOf(0, start);
    if (end < 0 || end >= this.limit) throw badMessage('invalid string in message');
    this.position = end + 1;
    if (end === start) return '';
    const text = this.buffer.toString('utf8', start, end);
    if (text.includes('\ufffd') && !isUtf8(this.buffer.subarray(start, end))) {
      throw new SqlError('22021', 'invalid byte sequence for encoding "UTF8"');
    }
    return text;
  }

  /** Reads a 16-bit count, then that many items. */
  list<Item>(read: (reader: Reader) => Item): Item[] {
    const items: Item[] = [];
    for (let count = this.uint16(); count > 0; count--) items.push(read(this));
    return items;
  }

  /** Bytes that are left over mean that a field was misread, as when a query holds a NUL. */
  end(): void {
    if (this.remaining > 0) throw badMessage('invalid message format');
  }

  /** Returns where the bytes that it passes start. */
  advance(count: number): number {
    if (count < 0 || count > this.remaining) throw badMessage('insufficient data left in message');
    const start = this.position;
    this.position += count;
    return start;
  }
}
