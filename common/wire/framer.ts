import { HEADER_SIZE } from './reader.ts';
import { protocolViolation, SqlError } from './sql-error.ts';

/** PostgreSQL's own bound on a message, and some room for a link frame around one. */
export const LARGEST_MESSAGE = 2 ** 30 + 1024;

/** Turns a byte stream into runs of whole messages. A long message is copied once, however it arrives. */
export class Framer {
  private held: Buffer[] = [];
  private heldSize = 0;
  private needed = HEADER_SIZE;
  private readonly maxLength: number;

  constructor(maxLength: number) {
    this.maxLength = maxLength;
  }

  /** Returns every message that this chunk completes, as one buffer. */
  push(chunk: Buffer): Buffer | undefined {
    let buffer = chunk;
    if (this.heldSize > 0) {
      this.held.push(chunk);
      this.heldSize += chunk.length;
      if (this.heldSize < this.needed) return undefined;
      buffer = Buffer.concat(this.held, this.heldSize);
      this.held = [];
      this.heldSize = 0;
    }
    let end = 0;
    for (;;) {
      const left = buffer.length - end;
      this.needed = left < HEADER_SIZE ? HEADER_SIZE : 1 + this.checked(buffer.readInt32BE(end + 1));
      if (left < this.needed) break;
      end += this.needed;
    }
    if (end === buffer.length) return buffer;
    this.held.push(buffer.subarray(end));
    this.heldSize = buffer.length - end;
    return end > 0 ? buffer.subarray(0, end) : undefined;
  }

  private checked(length: number): number {
    if (length < 4) throw protocolViolation('invalid message length');
    if (length <= this.maxLength) return length;
    throw new SqlError('54000', `a message of ${length} bytes exceeds the limit of ${this.maxLength}`, {
      severity: 'FATAL',
    });
  }
}
