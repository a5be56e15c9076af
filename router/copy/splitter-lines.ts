import { unsupported } from '../../common/wire/sql-error.ts';
import { BACKSLASH, KeyFieldReader } from './splitter-fields.ts';
import {
  badFormat,
  type CopySink,
  type CsvFormat,
  checkRowSize,
  type RowCutter,
  type TextFormat,
} from './splitter-types.ts';

const LF = 0x0a;
const CR = 0x0d;
const DOT = 0x2e;
const NO_BYTE = -1;

/** Cuts text and CSV data. The first line's ending binds the rest, which no shard could check from its share. */
export class LineCutter implements RowCutter {
  private readonly sink: CopySink;
  private readonly keys: KeyFieldReader;
  private readonly isCsv: boolean;
  private readonly quote: number = NO_BYTE;
  private readonly escape: number = NO_BYTE;
  /** Before 18, `\.` also ends CSV data, and may follow other text on its line. */
  private readonly hasLooseMarker: boolean;
  private readonly isSpecial = new Uint8Array(256);
  private awaitsHeader: boolean;
  private ending: 'lf' | 'cr' | 'crlf' | undefined;
  private sawMarker = false;
  private inQuotes = false;
  private line = 1;
  /** How much of the unfinished row has been read. */
  private scanned = 0;

  constructor(format: TextFormat | CsvFormat, keyFields: readonly number[], sink: CopySink) {
    this.sink = sink;
    this.keys = new KeyFieldReader(format, keyFields);
    this.isCsv = format.kind === 'csv';
    this.hasLooseMarker = format.serverMajor < 18;
    this.awaitsHeader = format.header;
    this.isSpecial[LF] = this.isSpecial[CR] = this.isSpecial[BACKSLASH] = 1;
    if (format.kind === 'csv') {
      if (/[\r\n]/.test(format.quote + format.escape)) throw unsupported('COPY quote and escape cannot be newlines');
      this.quote = format.quote.charCodeAt(0);
      if (format.escape !== format.quote) this.escape = format.escape.charCodeAt(0);
      this.isSpecial[this.quote] = this.isSpecial[format.escape.charCodeAt(0)] = 1;
    }
  }

  cut(buffer: Buffer, from: number, isLast: boolean): number {
    const length = buffer.length;
    if (this.sawMarker) return length;
    let start = from;
    let at = start + this.scanned;
    for (at = this.nextSpecial(buffer, at); at < length; at = this.nextSpecial(buffer, at)) {
      const byte = buffer[at] as number;
      // The longest look ahead is from the backslash of `\.\r\n`.
      if (byte !== LF && at + 3 >= length && !isLast) break;
      if (byte === BACKSLASH && this.isMarker(buffer, start, at)) {
        this.sawMarker = true;
        if (at > start) this.emit(buffer, start, at, at);
        return length;
      }
      if (byte !== LF && byte !== CR) at += this.passQuoting(byte, byteAt(buffer, at + 1));
      else if (this.inQuotes) {
        if (byte === (this.ending === 'lf' ? LF : CR)) this.line++;
        at++;
      } else {
        const end = at + this.endingLength(buffer, at);
        this.emit(buffer, start, at, end);
        start = at = end;
      }
    }
    if (isLast && start < length) {
      this.emit(buffer, start, length, length);
      return length;
    }
    checkRowSize(length - start, this.line);
    this.scanned = at - start;
    return start;
  }

  private nextSpecial(buffer: Buffer, from: number): number {
    const isSpecial = this.isSpecial;
    const length = buffer.length;
    let at = from;
    while (at < length && isSpecial[buffer[at] as number] === 0) at++;
    return at;
  }

  /** How many bytes a backslash, quote or escape character covers. */
  private passQuoting(byte: number, next: number): number {
    if (!this.isCsv) return 2;
    if (byte === this.quote) this.inQuotes = !this.inQuotes;
    else if (byte === this.escape && this.inQuotes && (next === this.quote || next === this.escape)) return 2;
    return 1;
  }

  private endingLength(buffer: Buffer, at: number): number {
    const isLf = buffer[at] === LF;
    const ending = isLf ? 'lf' : this.ending !== 'cr' && byteAt(buffer, at + 1) === LF ? 'crlf' : 'cr';
    this.ending ??= ending;
    if (ending === this.ending) return ending === 'crlf' ? 2 : 1;
    const [name, escaped] = isLf ? ['newline', '"\\n"'] : ['carriage return', '"\\r"'];
    const [fault, remedy] = this.isCsv ? ['unquoted', 'quoted CSV field'] : ['literal', escaped];
    throw badFormat(`${fault} ${name} found in data`, this.line, `Use ${remedy} to represent ${name}.`);
  }

  /** Whether the backslash at `at` ends the data. In text format, a `\.` that does not is an error. */
  private isMarker(buffer: Buffer, start: number, at: number): boolean {
    if (byteAt(buffer, at + 1) !== DOT) return false;
    if (this.isCsv && (at > start || !this.hasLooseMarker)) return false;
    const next = byteAt(buffer, at + 2);
    const lacksCr = this.ending === 'crlf' && next !== CR;
    const last = this.ending === 'crlf' && !lacksCr ? byteAt(buffer, at + 3) : next;
    const endsLine = last === LF || last === CR;
    if (this.isCsv && (lacksCr || !endsLine)) return false;
    if (endsLine && (lacksCr || (this.ending !== undefined && last !== (this.ending === 'cr' ? CR : LF)))) {
      throw badFormat('end-of-copy marker does not match previous newline style', this.line);
    }
    if (endsLine && (at === start || this.hasLooseMarker)) return true;
    throw badFormat(`end-of-copy marker ${this.hasLooseMarker ? 'corrupt' : 'is not alone on its line'}`, this.line);
  }

  private emit(buffer: Buffer, start: number, contentEnd: number, end: number): void {
    checkRowSize(end - start, this.line);
    if (this.awaitsHeader) this.sink.everyShard(buffer.subarray(start, end));
    else this.sink.row(buffer, start, end, this.keys.read(buffer, start, contentEnd), this.line);
    this.awaitsHeader = false;
    this.line++;
  }
}

function byteAt(buffer: Buffer, at: number): number {
  return at < buffer.length ? (buffer[at] as number) : NO_BYTE;
}
