import { SqlError } from '../../common/wire/sql-error.ts';

const MAX_HELD_MIB = 256;
/** What a row costs on top of its bytes when it is kept as an object. */
const ROW_OVERHEAD = 100;

/** Bounds the rows that one statement holds in the router's memory. */
export class Budget {
  private readonly what: string;
  private left = MAX_HELD_MIB * 2 ** 20;

  constructor(what: string) {
    this.what = what;
  }

  spend(bytes: number): void {
    this.left -= bytes;
    if (this.left >= 0) return;
    throw new SqlError('54000', `${this.what} exceed the limit of ${MAX_HELD_MIB} MiB`, {
      hint: 'Filter the rows further, add a LIMIT, or work in batches.',
    });
  }

  spendOnRow(bytes: number): void {
    this.spend(bytes + ROW_OVERHEAD);
  }
}
