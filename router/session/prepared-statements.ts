import { SqlError } from '../../common/wire/sql-error.ts';
import type { Description } from '../catalog/scopes.ts';
import type { Statement } from '../executor/statement.ts';

const MAX_STATEMENTS = 100_000;
const MAX_TEXT_MIB = 64;

export interface Parsed {
  readonly sql: string;
  /** Unset for an empty query. */
  readonly statement: Statement | undefined;
  /** As it was at Parse. */
  readonly description: Description;
  /** Of the rows that the client was last told of. */
  signature: string | undefined;
}

function noStatement(name: string): SqlError {
  const which = name === '' ? 'unnamed prepared statement' : `prepared statement "${name}"`;
  return new SqlError('26000', `${which} does not exist`);
}

function sizeOf(name: string, { sql, description }: Parsed): number {
  return name.length + sql.length + 4 * description.types.length;
}

/** The statements that a session has made with Parse. The router keeps them, since backends are shared. */
export class PreparedStatements {
  private readonly named = new Map<string, Parsed>();
  private unnamed: Parsed | undefined;
  private size = 0;

  get(name: string): Parsed {
    const parsed = name === '' ? this.unnamed : this.named.get(name);
    if (!parsed) throw noStatement(name);
    return parsed;
  }

  add(name: string, parsed: Parsed): void {
    if (name === '') {
      this.unnamed = parsed;
      return;
    }
    if (this.named.has(name)) throw new SqlError('42P05', `prepared statement "${name}" already exists`);
    const size = this.size + sizeOf(name, parsed);
    if (this.named.size >= MAX_STATEMENTS || size > MAX_TEXT_MIB * 2 ** 20) {
      const limit = `${MAX_STATEMENTS} prepared statements, with ${MAX_TEXT_MIB} MiB of text`;
      throw new SqlError('54000', `a session can have at most ${limit}`, { hint: 'Close those that it is done with.' });
    }
    this.size = size;
    this.named.set(name, parsed);
  }

  close(name: string): void {
    if (name === '') this.unnamed = undefined;
    else if (this.named.has(name)) this.deallocate(name);
  }

  /** Without a name it is DEALLOCATE ALL. */
  deallocate(name: string | undefined): void {
    if (name === undefined) {
      this.named.clear();
      this.size = 0;
      return;
    }
    this.size -= sizeOf(name, this.get(name));
    this.named.delete(name);
  }
}
