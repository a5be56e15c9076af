const BLOCK_SIZE = 16 * 1024;
const SHORT_COPY = 48;
const NO_BYTES = Buffer.alloc(0);

/**
 * Builds messages in PostgreSQL's framing (a type byte, then a length that counts itself), which the link shares.
 * Bytes handed out by `take` are never written again, so a socket may keep them.
 */
export class Writer {
  private buffer: Buffer = NO_BYTES;
  private start = 0;
  private position = 0;
  /** Where the open message's length goes, counted from `start`. */
  private lengthAt = 0;
  private readonly blockSize: number;

  constructor(blockSize: number = BLOCK_SIZE) {
    this.blockSize = blockSize;
  }

  get size(): number {
    return this.position - this.start;
  }

  begin(type: number): this {
    return this.byte(type).beginUntyped();
  }

  /** Starts a startup or cancel packet, which have no type byte. */
  beginUntyped(): this {
    this.lengthAt = this.size;
    return this.int32(0);
  }

  end(): this {
    this.buffer.writeInt32BE(this.size - this.lengthAt, this.start + this.lengthAt);
    return this;
  }

  byte(value: number): this {
    this.reserve(1);
    this.buffer[this.position++] = value;
    return this;
  }

  int16(value: number): this {
    return this.byte(value >> 8).byte(value);
  }

  /** Takes signed and unsigned values alike. */
  int32(value: number): this {
    this.reserve(4);
    this.position = this.buffer.writeInt32BE(value | 0, this.position);
    return this;
  }

  float64(value: number): this {
    this.reserve(8);
    this.position = this.buffer.writeDoubleBE(value, this.position);
    return this;
  }

  text(value: string): this {
    this.reserve(value.length < BLOCK_SIZE ? value.length * 3 : Buffer.byteLength(value));
    if (value.length > 0) this.position += this.buffer.write(value, this.position);
    return this;
  }

  cstring(value: string): this {
    return this.text(value).byte(0);
  }

  /** A value behind its length, as in Bind and DataRow. */
  sized(value: Buffer | string | null): this {
    if (value === null) return this.int32(-1);
    if (typeof value !== 'string') return this.int32(value.length).bytes(value);
    return this.int32(Buffer.byteLength(value)).text(value);
  }

  bytes(source: Buffer, from = 0, to: number = source.length): this {
    this.reserve(to - from);
    if (to - from > SHORT_COPY) {
      this.position += source.copy(this.buffer, this.position, from, to);
      return this;
    }
    // Buffer.copy makes a view of its source, which costs more than a short loop.
    for (let at = from; at < to; at++) this.buffer[this.position++] = source[at] as number;
    return this;
  }

  take(): Buffer {
    const taken = this.buffer.subarray(this.start, this.position);
    this.start = this.position;
    if (this.buffer.length > this.blockSize) {
      this.buffer = NO_BYTES;
      this.start = this.position = 0;
    }
    return taken;
  }

  private reserve(count: number): void {
    if (this.position + count <= this.buffer.length) return;
    const size = this.size;
    const grown = Buffer.allocUnsafe(Math.max(this.blockSize, size * 2 + count));
    this.buffer.copy(grown, 0, this.start, this.position);
    this.buffer = grown;
    this.start = 0;
    this.position = size;
  }
}
