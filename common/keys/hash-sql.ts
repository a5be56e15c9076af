/** The SQL for a key's hash. Each expression must have its key column's type; they are inserted as given. */
export function keyHashSql(columnExpressions: readonly string[]): string {
  return columnExpressions.reduce((seed, column) => `pg_catalog.hash_array_extended(ARRAY[${column}], ${seed})`, '0');
}
