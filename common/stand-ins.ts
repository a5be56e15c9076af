// Built-in functions that one shard cannot answer alone. The `tranche` schema has a stand-in of each name, which
// the router calls with what is missing.

/** The spellings of a transaction's start time, and the statement's. */
export const TIME_FUNCTIONS = [
  'now',
  'transaction_timestamp',
  'statement_timestamp',
  'current_timestamp',
  'current_date',
  'current_time',
  'localtime',
  'localtimestamp',
];

export const RELATION_SIZE_FUNCTIONS = [
  'pg_relation_size',
  'pg_table_size',
  'pg_indexes_size',
  'pg_total_relation_size',
];
export const SIZE_FUNCTIONS = [...RELATION_SIZE_FUNCTIONS, 'pg_database_size'];
