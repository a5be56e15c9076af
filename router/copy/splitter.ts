import { BinaryCutter } from './splitter-binary.ts';
import { LineCutter } from './splitter-lines.ts';
import type { CopyFormat, CopySink, RowCutter } from './splitter-types.ts';

export type { CopyFormat, CopySink, RowKey } from './splitter-types.ts';

const EMPTY = Buffer.alloc(0);

/** Cuts a COPY FROM STDIN stream into rows, decoding only their key fields. It is finished once it has thrown. */
export class CopySplitter {
  private readonly cutter: RowCutter;
  /** The unfinished row is `buffer[start, length)`. There is room after it only in a buffer allocated here. */
  private buffer: Buffer = EMPTY;
  private start = 0;
  private length = 0;

  /** `keyFields` are positions in the COPY's column list, from 0, in key order. */
  constructor(format: CopyFormat, keyFields: readonly number[], sink: CopySink) {
    this.cutter =
      format.kind === 'binary' ? new BinaryCutter(keyFields, sink) : new LineCutter(format, keyFields, sink);
  }

  /** Keeps a reference to the chunk, which the caller must not write over. */
  push(chunk: Buffer): void {
    if (this.start === this.length) {
      this.buffer = chunk;
      this.start = 0;
      this.length = chunk.length;
    } else this.append(chunk);
    this.cut(false);
  }

  end(): void {
    this.cut(true);
  }

  /** Doubling keeps a long row's copying linear, and only appending keeps the rows already emitted intact. */
  private append(chunk: Buffer): void {
    if (this.length + chunk.length > this.buffer.length) {
      const larger = Buffer.allocUnsafe(2 * (this.length - this.start) + chunk.length);
      this.length = this.buffer.copy(larger, 0, this.start, this.length);
      this.start = 0;
      this.buffer = larger;
    }
    this.length += chunk.copy(this.buffer, this.length);
  }

  private cut(isLast: boolean): void {
    const filled = this.length === this.buffer.length ? this.buffer : this.buffer.subarray(0, this.length);
    this.start = this.cutter.cut(filled, this.start, isLast);
  }
}
