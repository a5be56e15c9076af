import { SqlError } from '../../common/wire/sql-error.ts';
import { type ScannedStatement, scanStatements } from '../scanner/scanner.ts';

/** Scanning takes many times a string's size in memory, which all of a router's clients share. */
const MAX_STRING_MIB = 16;

export function statementsOf(sql: string): ScannedStatement[] {
  if (sql.length <= MAX_STRING_MIB * 2 ** 20) return scanStatements(sql);
  throw new SqlError('54000', `a query string can be at most ${MAX_STRING_MIB} MiB long`, {
    hint: 'Send statements one by one, large values as parameters, and many rows with COPY.',
  });
}

/** Makes an error's position count from the start of the client's string, and not of the one statement. */
export function inQueryString(error: unknown, sql: string, { start }: ScannedStatement): unknown {
  if (!(error instanceof SqlError) || error.fields.position === undefined || start === 0) return error;
  return error.with({ position: String(Number(error.fields.position) + [...sql.slice(0, start)].length) });
}
