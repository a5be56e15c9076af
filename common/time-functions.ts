/** The spellings of a transaction's start time. The `tranche` schema has a function of each name. */
export const TIME_FUNCTIONS = [
  'now',
  'transaction_timestamp',
  'current_timestamp',
  'current_date',
  'current_time',
  'localtime',
  'localtimestamp',
];
