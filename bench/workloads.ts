export const ROWS = 500_000;

/** Plain PostgreSQL accepts the tranche.* settings and ignores them. */
export const SCHEMA = [
  'DROP TABLE IF EXISTS accounts, entries',
  "SET tranche.create_table_mode = 'sharded'",
  "SET tranche.create_table_shard_key = '{id}'",
  'CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL) WITH (fillfactor = 80)',
  "SET tranche.create_table_collocate_with = 'accounts'",
  'CREATE TABLE entries (id integer NOT NULL, amount integer NOT NULL)',
  `INSERT INTO accounts SELECT id, 0 FROM generate_series(1, ${ROWS}) id`,
  'VACUUM ANALYZE accounts',
];

const ONE_KEY = `\\set id random(1, ${ROWS})\n`;

/** The two keys are taken in order, so that transfers do not deadlock. */
export const TRANSFER = `\\set a random(1, ${ROWS})
\\set b random(1, ${ROWS})
\\set low least(:a, :b)
\\set high greatest(:a, :b)
BEGIN;
UPDATE accounts SET balance = balance - 1 WHERE id = :low;
UPDATE accounts SET balance = balance + 1 WHERE id = :high;
COMMIT;`;

export const SUM = 'SELECT sum(balance) FROM accounts;';

/** pgbench scripts. */
export const WORKLOADS: Readonly<Record<string, string>> = {
  read: `${ONE_KEY}SELECT balance FROM accounts WHERE id = :id;`,
  update: `${ONE_KEY}UPDATE accounts SET balance = balance + 1 WHERE id = :id;`,
  transaction: `${ONE_KEY}BEGIN;
UPDATE accounts SET balance = balance + 1 WHERE id = :id;
SELECT balance FROM accounts WHERE id = :id;
INSERT INTO entries VALUES (:id, 1);
COMMIT;`,
  transfer: TRANSFER,
  range: `\\set low random(1, ${ROWS - 49})
\\set high :low + 49
SELECT count(*), sum(balance) FROM accounts WHERE id BETWEEN :low AND :high;`,
};
