import type { KeyInput } from '../../common/keys/key-type.ts';
import { badFormat, type CopySink, checkRowSize, type RowCutter, type RowKey } from './splitter-types.ts';

const SIGNATURE = Buffer.from('PGCOPY\n\xff\r\n\0', 'latin1');
const FLAGS_END = SIGNATURE.length + 4;
const FIXED_HEADER_END = FLAGS_END + 4;
const WITH_OIDS = 1 << 16;
const TRAILER = -1;
const NULL_LENGTH = -1;

export class BinaryCutter implements RowCutter {
  private readonly keyFields: readonly number[];
  private readonly sink: CopySink;
  /** 'broken' follows a malformed row, after which the rows' bounds are unknown and the COPY is sure to fail. */
  private phase: 'header' | 'rows' | 'ended' | 'broken' = 'header';
  private line = 1;
  private firstRowFields: number | undefined;
  /** Where each field seen so far has its length word, from the start of the unfinished row. */
  private readonly fieldOffsets: number[] = [];
  private fieldsSeen = 0;
  private scanned = 2;

  constructor(keyFields: readonly number[], sink: CopySink) {
    this.keyFields = keyFields;
    this.sink = sink;
  }

  cut(buffer: Buffer, from: number, isLast: boolean): number {
    let start = this.phase === 'header' ? this.cutHeader(buffer, from, isLast) : from;
    // PostgreSQL takes input that stops before or within a field count as complete.
    while (this.phase === 'rows' && start + 2 <= buffer.length) {
      const end = this.cutRow(buffer, start, isLast);
      if (end === start) break;
      start = end;
    }
    if (this.phase === 'broken') return buffer.length;
    if (this.phase === 'ended' && start < buffer.length) {
      throw badFormat('received copy data after EOF marker', this.line);
    }
    checkRowSize(buffer.length - start, this.line);
    return start;
  }

  private cutHeader(buffer: Buffer, start: number, isLast: boolean): number {
    const header = buffer.subarray(start);
    if (header.length < FIXED_HEADER_END && !isLast) return start;
    if (!SIGNATURE.equals(header.subarray(0, SIGNATURE.length))) throw badFormat('COPY file signature not recognized');
    if (header.length < FLAGS_END) throw badFormat('invalid COPY file header (missing flags)');
    const flags = header.readInt32BE(SIGNATURE.length);
    if (flags & WITH_OIDS) throw badFormat('invalid COPY file header (WITH OIDS)');
    if (flags >> 16) throw badFormat('unrecognized critical flags in COPY file header');
    const extension = header.length < FIXED_HEADER_END ? -1 : header.readInt32BE(FLAGS_END);
    if (extension < 0) throw badFormat('invalid COPY file header (missing length)');
    const length = FIXED_HEADER_END + extension;
    if (header.length < length) {
      if (isLast) throw badFormat('invalid COPY file header (wrong length)');
      return start;
    }
    this.phase = 'rows';
    this.sink.everyShard(header.subarray(0, length));
    return start + length;
  }

  /** Returns the row's end, or `start` if more of it is to come. */
  private cutRow(buffer: Buffer, start: number, isLast: boolean): number {
    const fields = buffer.readInt16BE(start);
    if (fields === TRAILER) {
      this.phase = 'ended';
      this.sink.everyShard(buffer.subarray(start, start + 2));
      return start + 2;
    }
    this.firstRowFields ??= fields;
    if (fields < 0 || fields !== this.firstRowFields) return this.emitBroken(buffer, start, start + 2);
    let at = start + this.scanned;
    while (this.fieldsSeen < fields && at + 4 <= buffer.length) {
      const length = buffer.readInt32BE(at);
      if (length < NULL_LENGTH) return this.emitBroken(buffer, start, at + 4);
      this.fieldOffsets[this.fieldsSeen++] = at - start;
      at += 4 + Math.max(length, 0);
    }
    if (this.fieldsSeen < fields || at > buffer.length) {
      this.scanned = at - start;
      return isLast ? this.emitBroken(buffer, start, buffer.length) : start;
    }
    checkRowSize(at - start, this.line);
    this.fieldsSeen = 0;
    this.scanned = 2;
    this.sink.row(buffer, start, at, this.readKey(buffer, start), this.line++);
    return at;
  }

  private emitBroken(buffer: Buffer, start: number, end: number): number {
    this.phase = 'broken';
    this.sink.row(buffer, start, end, 'malformed', this.line);
    return end;
  }

  private readKey(buffer: Buffer, start: number): RowKey {
    const key: KeyInput[] = [];
    for (const field of this.keyFields) {
      const offset = this.fieldOffsets[field];
      if (offset === undefined) return 'malformed';
      const length = buffer.readInt32BE(start + offset);
      const value = start + offset + 4;
      if (length !== NULL_LENGTH) key.push({ typeOid: 0, value: buffer.subarray(value, value + length) });
    }
    return key.length < this.keyFields.length ? 'null' : key;
  }
}
