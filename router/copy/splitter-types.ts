import type { KeyInput } from '../../common/keys/key-type.ts';
import { SqlError } from '../../common/wire/sql-error.ts';

type LineOptions = {
  delimiter: string;
  null: string;
  header: boolean;
  /** The shards' PostgreSQL version: 18 changed where `\.` ends the data. */
  serverMajor: number;
};

export type TextFormat = LineOptions & { kind: 'text' };

export type CsvFormat = LineOptions & {
  kind: 'csv';
  quote: string;
  escape: string;
  /** Positions in the COPY's column list. */
  forceNull: readonly number[];
  forceNotNull: readonly number[];
};

export type CopyFormat = { kind: 'binary' } | TextFormat | CsvFormat;

/** 'null' if any key field is NULL; 'malformed' if PostgreSQL is sure to refuse the COPY, and can say why. */
export type RowKey = readonly KeyInput[] | 'null' | 'malformed';

export type CopySink = {
  /** The header line, or the binary header or trailer. */
  everyShard(bytes: Buffer): void;
  /** A row with its line ending. The buffer is never written over. `line` is what PostgreSQL would call it. */
  row(buffer: Buffer, start: number, end: number, key: RowKey, line: number): void;
};

/** Cuts one format into rows. */
export interface RowCutter {
  /**
   * Emits the whole rows from `start` on, and returns where the rest begins. The next call starts with that rest,
   * which the cutter does not read again. With `isLast`, nothing follows the buffer.
   */
  cut(buffer: Buffer, start: number, isLast: boolean): number;
}

const MAX_ROW_MIB = 256;
export const MAX_ROW_BYTES = MAX_ROW_MIB * 2 ** 20;

export function checkRowSize(bytes: number, line: number): void {
  if (bytes <= MAX_ROW_BYTES) return;
  throw new SqlError('54000', `a COPY row is longer than ${MAX_ROW_MIB} MiB`, {
    hint: 'Check for an unclosed quote, or for data in another format.',
    where: `COPY, line ${line}`,
  });
}

export function badFormat(message: string, line?: number, hint?: string): SqlError {
  return new SqlError('22P04', message, { hint, where: line === undefined ? undefined : `COPY, line ${line}` });
}
