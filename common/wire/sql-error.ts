export interface ErrorFields {
  readonly severity?: string;
  readonly detail?: string;
  readonly hint?: string;
  /** Counted in characters from 1, in the client's query string. */
  readonly position?: string;
  readonly where?: string;
  /** Every other field of a PostgreSQL error, by its one-letter code. */
  readonly others?: Readonly<Record<string, string>>;
}

/** An error as a PostgreSQL client receives it. */
export class SqlError extends Error {
  readonly code: string;
  readonly fields: ErrorFields;

  constructor(code: string, message: string, fields: ErrorFields = {}) {
    super(message);
    this.code = code;
    this.fields = fields;
  }

  with(fields: ErrorFields): SqlError {
    return new SqlError(this.code, this.message, { ...this.fields, ...fields });
  }
}

/** Refuses what Tranche cannot answer as one PostgreSQL server would. */
export function unsupported(message: string, hint?: string): SqlError {
  return new SqlError('0A000', message, { hint });
}

export function cancelledByUser(): SqlError {
  return new SqlError('57014', 'canceling statement due to user request');
}

/** A message whose length was right, so that the next one can still be read. */
export function badMessage(message: string): SqlError {
  return new SqlError('08P01', message);
}

export function protocolViolation(message: string): SqlError {
  return new SqlError('08P01', message, { severity: 'FATAL' });
}

export function toSqlError(error: unknown): SqlError {
  if (error instanceof SqlError) return error;
  return new SqlError('XX000', `internal error: ${error instanceof Error ? error.message : String(error)}`);
}
