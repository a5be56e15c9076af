import { expect, test } from 'vitest';

/** A group with at least two shards, wherever it runs. */
export interface PgbenchTarget {
  /** Runs one of PostgreSQL's clients against the group, and returns its standard output. */
  client(program: 'psql' | 'pgbench', args: string[]): Promise<string>;
  /** Returns once every process of the group has been replaced and the group is ready again. */
  restartEverything(): Promise<void>;
}

const SCALE = 2;
const CLIENTS = 4;
const TRANSACTIONS_EACH = 100;
const MODES = ['simple', 'extended', 'prepared'];

const TABLES = [
  { table: 'pgbench_accounts', key: 'aid', amount: 'abalance', rows: SCALE * 100_000 },
  { table: 'pgbench_tellers', key: 'tid', amount: 'tbalance', rows: SCALE * 10 },
  { table: 'pgbench_branches', key: 'bid', amount: 'bbalance', rows: SCALE },
  { table: 'pgbench_history', key: 'aid', amount: 'delta', rows: MODES.length * CLIENTS * TRANSACTIONS_EACH },
];

/** Declares the tests that stock pgbench loads and runs against sharded tables. Each builds on the one before. */
export function testPgbench(target: PgbenchTarget) {
  /** Runs the statements in one session, and returns all their rows. */
  async function sql(...statements: string[]) {
    const flags = ['--no-psqlrc', '--quiet', '--no-align', '--tuples-only', '--set=ON_ERROR_STOP=1'];
    const output = await target.client('psql', [...flags, ...statements.map((text) => `--command=${text}`)]);
    return output
      .split('\n')
      .filter(Boolean)
      .map((line) => line.split('|'));
  }

  const totals = () => sql(...TABLES.map(({ table, amount }) => `SELECT count(*), sum(${amount}) FROM ${table}`));

  async function expectBalancesToAgree() {
    const found = await totals();
    const [, paid] = found.at(-1);
    expect(paid).toMatch(/^-?[1-9]/);
    expect(found).toEqual(TABLES.map(({ rows }) => [`${rows}`, paid]));
  }

  async function expectRowsOnTheirOwnShards() {
    for (const { table, key, rows } of TABLES) {
      const slices = await sql(
        `SELECT shard_id, low, high FROM tranche.slices JOIN tranche.tables USING (collocation)
         WHERE table_name = '${table}'::regclass`,
      );
      const shards = [...new Set(slices.map(([shard]) => shard))];
      expect(shards.length).toBeGreaterThan(1);
      const counts = await sql(
        ...shards.flatMap((shard) => {
          const owns = slices
            .filter(([owner]) => owner === shard)
            .map(([, low, high]) => `hash_array_extended(ARRAY[${key}], 0) BETWEEN '${low}' AND '${high}'`);
          return [
            `SET tranche.shard = ${shard}`,
            `SELECT count(*), count(*) FILTER (WHERE NOT (${owns.join(' OR ')})) FROM ${table}`,
          ];
        }),
      );
      const held = counts.map(([count]) => Number(count));
      expect(
        counts.map(([, strays]) => strays),
        `strays in ${table}`,
      ).toEqual(shards.map(() => '0'));
      expect(
        held.reduce((a, b) => a + b),
        `rows in ${table}`,
      ).toBe(rows);
      if (key === 'aid') expect(Math.min(...held), `${table} is spread`).toBeGreaterThan(rows / shards.length / 2);
    }
  }

  test('pgbench creates its tables, and they are sharded', async () => {
    await target.client('pgbench', ['-i', '-I', 'dt']);
    await sql(...TABLES.map(({ table, key }) => `SELECT create_distributed_table('${table}', '${key}')`));
    const layout = await sql('SELECT table_name, kind, shard_key FROM tranche.tables');
    expect(layout).toEqual(expect.arrayContaining(TABLES.map(({ table, key }) => [table, 'sharded', `{${key}}`])));
  });

  test('pgbench loads, vacuums and indexes them', async () => {
    await target.client('pgbench', ['-i', '-I', 'gvp', '-s', `${SCALE}`]);
    expect(await totals()).toEqual([...TABLES.slice(0, -1).map(({ rows }) => [`${rows}`, '0']), ['0', '']]);
  });

  test.each(MODES)('pgbench runs in %s mode', async (mode) => {
    // Its vacuum empties the history, which only the first run can afford.
    const vacuum = mode === MODES[0] ? [] : ['--no-vacuum'];
    const load = [
      '-c',
      `${CLIENTS}`,
      '-j',
      '2',
      '-t',
      `${TRANSACTIONS_EACH}`,
      `--random-seed=${MODES.indexOf(mode) + 1}`,
    ];
    const report = await target.client('pgbench', ['-M', mode, ...load, ...vacuum]);
    const all = CLIENTS * TRANSACTIONS_EACH;
    expect(report).toContain(`scaling factor: ${SCALE}\n`);
    expect(report).toContain(`actually processed: ${all}/${all}\n`);
  });

  test('the balances agree', expectBalancesToAgree);

  test('each shard holds only its own rows', expectRowsOnTheirOwnShards);

  test('the data is still there after everything restarts, and takes writes', async () => {
    const before = await totals();
    await target.restartEverything();
    expect(await totals()).toEqual(before);
    await expectBalancesToAgree();
    await expectRowsOnTheirOwnShards();
    await target.client('pgbench', ['--no-vacuum', '-t', '20']);
    const after = await totals();
    expect(Number(after.at(-1)[0])).toBe(Number(before.at(-1)[0]) + 20);
    expect(new Set(after.map(([, sum]) => sum)).size).toBe(1);
  });
}
