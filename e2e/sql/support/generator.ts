import fc from 'fast-check';

/** Every table has the integer columns k, a and b, over few values and with nulls, so that any two can be joined. */
export const SCHEMA = `
SET tranche.create_table_mode = 'sharded';
SET tranche.create_table_shard_key = '{k}';
CREATE TABLE parent (k integer PRIMARY KEY, a integer, b integer);
CREATE TABLE stranger (k integer NOT NULL, a integer, b integer);
SET tranche.create_table_collocate_with = 'parent';
CREATE TABLE child (k bigint NOT NULL, a integer, b smallint);
RESET tranche.create_table_collocate_with;
SET tranche.create_table_shard_key = '{a,k}';
CREATE TABLE pair (k integer NOT NULL, a integer NOT NULL, b integer);
SET tranche.create_table_mode = 'reference';
CREATE TABLE lookup (k integer PRIMARY KEY, a integer, b integer);
RESET ALL;
CREATE TABLE plain (k integer, a integer, b integer);
CREATE VIEW families AS SELECT p.k, c.a, p.b FROM parent p LEFT JOIN child c ON c.k = p.k;
CREATE VIEW totals AS SELECT k, count(*)::integer AS a, max(a) AS b FROM child GROUP BY k;
CREATE VIEW bands AS SELECT a AS k, count(*) AS a, min(k) AS b FROM stranger GROUP BY a;
INSERT INTO parent SELECT n, nullif(n * 7 % 9, 3), nullif(n % 4, 0) FROM generate_series(0, 9) n;
INSERT INTO child SELECT n * 5 % 12, nullif(n % 7, 2), nullif(n * 3 % 5, 1) FROM generate_series(0, 17) n;
INSERT INTO stranger SELECT n % 8 + 2, nullif(n * 3 % 10, 6), n % 3 FROM generate_series(0, 11) n;
INSERT INTO pair SELECT n % 5, n * 2 % 7, nullif(n % 6, 4) FROM generate_series(0, 13) n;
INSERT INTO lookup SELECT n * 2, nullif(n, 3), n % 2 FROM generate_series(0, 5) n;
INSERT INTO plain SELECT nullif(n, 4), n * n % 7, n % 3 FROM generate_series(1, 6) n;
`;

export const TABLES = ['parent', 'child', 'stranger', 'pair', 'lookup', 'plain'];
const COLUMNS = ['k', 'k', 'k', 'a', 'b'];

/** Writes statements whose answer is fully determined, leaning towards shard keys since that is where plans differ. */
export class Generator {
  private aliases = 0;

  constructor(private readonly draw: fc.GeneratorValue) {}

  query(): string {
    if (this.chance(6)) {
      return `WITH named AS (${this.select(1, [], ['parent', 'child'])}) ${this.select(2, [], ['named', 'named', 'parent', 'lookup'])}`;
    }
    const query = this.select(2, []);
    return this.chance(5)
      ? `SELECT * FROM (${query}) q ORDER BY 3 DESC, 1, 2 LIMIT 7 OFFSET ${this.number() % 3}`
      : query;
  }

  write(): string {
    const table = this.pick(TABLES);
    const where = `WHERE ${this.condition(['t'], [], 1)}`;
    const fresh = table === 'parent' || table === 'lookup' ? ' ON CONFLICT DO NOTHING' : '';
    const row = () => `(${this.number()}, ${this.number()}, ${this.pick(['NULL', '1', '2 + 2', 'DEFAULT'])})`;
    return this.pick([
      () => `UPDATE ${table} t SET b = ${this.pick(['t.b + 1', 't.a', '7'])} ${where} RETURNING t.*`,
      () => `DELETE FROM ${table} t ${where} RETURNING t.k`,
      () =>
        `DELETE FROM ${table} t USING ${this.pick(TABLES)} u WHERE ${this.equality(['t'], ['u'])} AND ${this.condition(['t', 'u'], [], 0)}`,
      () => `INSERT INTO ${table} VALUES ${row()}, ${row()}, ${row()}${fresh}`,
      () => `INSERT INTO ${this.pick(['child', 'stranger', 'plain'])} ${this.select(1, [])}`,
    ])();
  }

  private pick<Item>(items: readonly Item[]): Item {
    return items[this.draw(fc.nat, { max: 1000 }) % items.length];
  }

  private chance(oneIn: number): boolean {
    return this.draw(fc.nat, { max: 1000 }) % oneIn === oneIn - 1;
  }

  private number(): number {
    return this.draw(fc.nat, { max: 1000 }) % 11;
  }

  private column(scope: readonly string[]): string {
    return `${this.pick(scope)}.${this.pick(COLUMNS)}`;
  }

  private equality(left: readonly string[], right: readonly string[]): string {
    return `${this.column(left)} = ${this.column(right)}`;
  }

  private condition(own: readonly string[], outer: readonly string[], depth: number): string {
    const all = [...own, ...outer];
    const simple = [
      () => `${this.column(all)} = ${this.number()}`,
      () => `${this.column(own)} = ${this.number()}`,
      () => `${this.column(own)} IN (${this.number()}, ${this.number()})`,
      () => this.equality(own, all),
      () => this.equality(own, outer.length > 0 ? outer : own),
      () => `${this.column(all)} ${this.pick(['<', '<>', '>='])} ${this.number()}`,
      () => `${this.column(own)} IS ${this.pick(['', 'NOT '])}NULL`,
      () =>
        `(${this.condition(own, outer, depth)} ${this.pick(['AND', 'AND', 'OR'])} ${this.condition(own, outer, 0)})`,
    ];
    const nested = [
      () => `${this.pick(['', 'NOT '])}EXISTS (${this.select(depth - 1, all)})`,
      () =>
        `${this.column(own)} ${this.pick(['IN', 'IN', 'NOT IN'])} (SELECT s.k FROM (${this.select(depth - 1, [])}) s)`,
      () => `${this.column(own)} > ${this.scalar(all)}`,
    ];
    return this.pick(depth > 0 ? [...simple, ...nested] : simple)();
  }

  private scalar(outer: readonly string[]): string {
    const alias = `t${this.aliases++}`;
    const where = this.chance(4) ? 'true' : this.equality([alias], outer);
    return `(SELECT ${this.pick(['max', 'count'])}(${alias}.a) FROM ${this.pick(TABLES)} ${alias} WHERE ${where})`;
  }

  private from(depth: number, outer: readonly string[], tables: readonly string[]): { sql: string; scope: string[] } {
    const item = (lateral: readonly string[] = []) => {
      const alias = `t${this.aliases++}`;
      const isLateral = lateral.length > 0 && this.chance(2);
      const source =
        depth > 0 && this.chance(3)
          ? `${isLateral ? 'LATERAL ' : ''}(${this.select(depth - 1, isLateral ? lateral : [])})`
          : this.pick(tables);
      return { sql: `${source} ${alias}`, scope: [alias] };
    };
    let { sql, scope } = item();
    for (let joins = this.pick([0, 0, 1, 1, 2]); joins > 0; joins--) {
      const kind = this.pick(['JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN']);
      const right = item(kind === 'JOIN' || kind === 'LEFT JOIN' ? scope : []);
      const both = [...scope, ...right.scope];
      const more = this.chance(3) ? ` AND ${this.condition(both, outer, 0)}` : '';
      sql += ` ${kind} ${right.sql} ON ${this.equality(scope, right.scope)}${more}`;
      scope = both;
    }
    return { sql, scope };
  }

  private select(
    depth: number,
    outer: readonly string[],
    tables = [...TABLES, 'parent', 'child', 'families', 'totals', 'bands'],
  ): string {
    if (depth > 0 && this.chance(10)) {
      return `(${this.select(depth - 1, outer)}) ${this.pick(['UNION', 'UNION ALL', 'EXCEPT', 'INTERSECT'])} (${this.select(0, outer)})`;
    }
    const { sql, scope } = this.from(depth, outer, tables);
    const rows = `FROM ${sql}${this.chance(4) ? '' : ` WHERE ${this.condition(scope, outer, depth)}`}`;
    const [k, a, b] = [this.column(scope), this.column(scope), this.column(scope)];
    const aggregate = () =>
      this.pick([
        `count(*)`,
        `sum(${a})`,
        `min(${b})`,
        `count(DISTINCT ${a})`,
        `(avg(${a}) * 10)::integer`,
        `count(${a}) FILTER (WHERE ${b} > 1)`,
      ]);
    const plain = `${k} AS k, ${a} AS a, ${b} AS b ${rows}`;
    return this.pick([
      () => `SELECT ${plain}`,
      () => `SELECT ${plain}`,
      () => `SELECT DISTINCT ${plain}`,
      () => `SELECT ${plain} ORDER BY a, b DESC, k LIMIT ${this.number() % 5}`,
      () => `SELECT DISTINCT ON (k) ${plain} ORDER BY k, a, b`,
      () => `SELECT ${k} AS k, ${this.scalar(scope)} AS a, ${b} + 1 AS b ${rows}`,
      () => `SELECT ${k} AS k, count(*) OVER (PARTITION BY ${a}) AS a, ${b} AS b ${rows}`,
      () =>
        `SELECT ${k} AS k, ${aggregate()} AS a, ${aggregate()} AS b ${rows} GROUP BY ${this.pick([k, '1', `ROLLUP (${k})`, `${k}, ${b}`])}`,
      () => `SELECT ${k} % 3 AS k, ${aggregate()} AS a, 0 AS b ${rows} GROUP BY ${k} % 3 HAVING ${aggregate()} > 1`,
      () => `SELECT count(*) AS k, ${aggregate()} AS a, ${aggregate()} AS b ${rows}`,
    ])();
  }
}
