import { SqlError } from '../../common/wire/sql-error.ts';
import type { ScannedStatement } from '../scanner/scanner.ts';

/** Makes an error's position count from the start of the client's string, and not of the one statement. */
export function inQueryString(error: unknown, sql: string, { start }: ScannedStatement): unknown {
  if (!(error instanceof SqlError) || error.fields.position === undefined || start === 0) return error;
  return error.with({ position: String(Number(error.fields.position) + [...sql.slice(0, start)].length) });
}
