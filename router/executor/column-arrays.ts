import { KEY_TYPE_OIDS } from '../../common/keys/key-type.ts';
import { HEADER_SIZE } from '../../common/wire/reader.ts';
import { Writer } from '../../common/wire/writer.ts';

export const TEXT_ARRAY_OID = 1009;
const ARRAY_HEADER_SIZE = 20;

/** Turns rows in text format into one binary text[] for each column. A row's fields are already array elements. */
export class ColumnArrays {
  count = 0;
  private readonly columns: Writer[];

  constructor(width: number) {
    this.columns = Array.from({ length: width }, () => new Writer(256).bytes(Buffer.alloc(ARRAY_HEADER_SIZE)));
  }

  /** Adds the DataRow that starts at `start`. */
  add(buffer: Buffer, start: number): void {
    let at = start + HEADER_SIZE + 2;
    for (const column of this.columns) {
      const end = at + 4 + Math.max(buffer.readInt32BE(at), 0);
      column.bytes(buffer, at, end);
      at = end;
    }
    this.count++;
  }

  take(): Buffer[] {
    const [dimensions, mayHaveNulls, lowerBound] = [1, 1, 1];
    const header = [dimensions, mayHaveNulls, KEY_TYPE_OIDS.text, this.count, lowerBound];
    return this.columns.map((column) => {
      const array = column.take();
      for (const [index, field] of header.entries()) array.writeInt32BE(field, 4 * index);
      return array;
    });
  }
}
