import { EMPTY_BINDING } from '../../common/link/steps.ts';
import { type Binding, encodeBinding, formatAt, NO_PARAMETERS } from '../../common/wire/frontend-messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Prepared } from '../catalog/scopes.ts';
import { tooComplex } from '../planner/syntax.ts';
import { type ScannedStatement, scanStatements } from '../scanner/scanner.ts';

const MAX_STATEMENT_MIB = 16;
const MAX_DEPTH = 1000;

export interface Statement {
  readonly scanned: ScannedStatement;
  /** The parameter types that the client declared. */
  readonly types: readonly number[];
  /** It has a name, and so the client expects PostgreSQL to keep its plan. */
  readonly named: boolean;
  /** Saves looking its plan up again. */
  prepared?: Prepared;
}

export interface Bound {
  readonly statement: Statement;
  readonly binding: Binding;
  readonly encoded: Buffer;
}

export function checkLimits(scanned: ScannedStatement): void {
  if (scanned.depth > MAX_DEPTH) throw tooComplex();
  if (scanned.text.length > MAX_STATEMENT_MIB * 2 ** 20) {
    throw new SqlError('54000', `a statement can be at most ${MAX_STATEMENT_MIB} MiB long`, {
      hint: 'Send large values as parameters, and many rows with COPY.',
    });
  }
}

export function bind(statement: Statement, binding: Binding = NO_PARAMETERS): Bound {
  return { statement, binding, encoded: binding === NO_PARAMETERS ? EMPTY_BINDING : encodeBinding(binding) };
}

/** A statement that the router wrote. */
export function ownStatement(sql: string, types: readonly number[] = []): Statement {
  return { scanned: scanStatements(sql)[0] as ScannedStatement, types, named: false };
}

/** The same parameters and some more, with each one's format spelt out. */
export function withMoreValues(binding: Binding, values: Binding['values'], format: number): Binding {
  const formats = binding.values.map((_, index) => formatAt(binding.formats, index));
  return { ...binding, formats: [...formats, ...values.map(() => format)], values: [...binding.values, ...values] };
}
