import type { InsertStmt, Node, SelectStmt } from '@pgsql/types';
import { quoteName } from '../../common/sql-text.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import type { ColumnFacts, Relation } from '../catalog/facts.ts';
import { analyze } from './analysis/queries.ts';
import { defaultEffects, insertedColumns, insertedRows } from './analysis/writes.ts';
import { deparse } from './deparse.ts';
import { destinationOf } from './destination.ts';
import { Effect } from './effects.ts';
import type { EvaluatedInsertPlan } from './plan.ts';
import { reachOf } from './reach.ts';
import {
  compose,
  contains,
  cteNames,
  isUntypedLiteral,
  parseExpression,
  parseSelect,
  resTargets,
  rewrite,
  selectOf,
  targetsOf,
  typeOf,
} from './syntax.ts';

/** The columns left out of an INSERT or COPY whose defaults would be wrong if each shard computed its own. */
export function defaultsToFill(relation: Relation, given: readonly ColumnFacts[], catalog: CatalogView): ColumnFacts[] {
  const perShard =
    Effect.home |
    Effect.time |
    Effect.statementTime |
    Effect.hiddenTime |
    (relation.kind === 'reference' ? Effect.volatile : 0);
  return relation.columns.filter((column) => {
    if (given.includes(column)) return false;
    return relation.shardKey.includes(column.name) || (defaultEffects(column, catalog) & perShard) !== 0;
  });
}

export function defaultSql(column: ColumnFacts): string {
  return `(${column.default ?? 'NULL'})::${column.baseType}`;
}

const isDefault = (node: Node | undefined): boolean => node !== undefined && 'SetToDefault' in node;

/** Puts a query in place of the table `source` in other SQL. */
function around(sql: string, query: SelectStmt): SelectStmt {
  return rewrite(parseSelect(sql), (node) =>
    'RangeVar' in node && node.RangeVar.relname === 'source'
      ? { RangeSubselect: { subquery: { SelectStmt: query }, alias: node.RangeVar.alias } }
      : undefined,
  );
}

function givenColumns(insert: InsertStmt, relation: Relation, catalog: CatalogView): ColumnFacts[] {
  const rows = insertedRows(insert);
  let width = rows?.[0]?.length ?? insert.cols?.length;
  if (width === undefined) {
    const select = selectOf(insert.selectStmt);
    width = analyze({ SelectStmt: { ...select, withClause: select?.withClause ?? insert.withClause } }, catalog).width;
  }
  if (width === undefined || resTargets(insert.cols).some(({ indirection }) => indirection)) {
    throw unsupported(
      `this INSERT into "${relation.name}" needs a list of whole columns`,
      'Name its columns after the table.',
    );
  }
  // PostgreSQL refuses a column that does not exist before this plan runs.
  return insertedColumns(insert, relation, width).map((column) => column ?? (relation.columns[0] as ColumnFacts));
}

function cast(value: Node, { baseType }: ColumnFacts): Node {
  return compose(`$1::${baseType}`, value);
}

/** INSERT reads a string that is selected directly as its column's type, where a subquery would make it text. */
function withTypedLiterals(select: SelectStmt, given: readonly ColumnFacts[]): SelectStmt {
  if (select.targetList?.length !== given.length) return select;
  const targetList = targetsOf(select).map((target, index) => {
    const val = isUntypedLiteral(target.val) ? cast(target.val as Node, given[index] as ColumnFacts) : target.val;
    return { ResTarget: { ...target, val } };
  });
  return { ...select, targetList };
}

/** A query for the rows that an INSERT would store, with each value in its column's base type. */
function sourceOf(insert: InsertStmt, given: readonly ColumnFacts[], columns: readonly ColumnFacts[]): SelectStmt {
  const overridden = (column: ColumnFacts): boolean => insert.override === 'OVERRIDING_USER_VALUE' && column.identity;
  const positionOf = (column: ColumnFacts): number => (overridden(column) ? -1 : given.indexOf(column));
  const rows = insertedRows(insert);
  if (!rows) {
    const values = columns.map((column) =>
      positionOf(column) < 0 ? defaultSql(column) : `s.c${positionOf(column)}::${column.baseType}`,
    );
    const names = given.map((_, index) => `c${index}`);
    const query = around(
      `SELECT ${values.join()} FROM source s (${names.join()})`,
      withTypedLiterals(selectOf(insert.selectStmt) ?? {}, given),
    );
    return { ...query, withClause: insert.withClause };
  }
  const defaults = columns.map((column) => parseExpression(defaultSql(column)));
  const casts = columns.map((column) => parseExpression(`NULL::${column.baseType}`));
  const cell = (row: readonly Node[], index: number): Node => {
    const value = row[positionOf(columns[index] as ColumnFacts)];
    if (!value || isDefault(value)) return defaults[index] as Node;
    return { TypeCast: { ...(casts[index] as { TypeCast: object }).TypeCast, arg: value } };
  };
  // As in INSERT, a lone row may call a function that returns a set.
  if (rows.length === 1) {
    const targetList = columns.map((_, index) => ({ ResTarget: { val: cell(rows[0] ?? [], index) } }));
    return { ...parseSelect('SELECT'), targetList, withClause: insert.withClause };
  }
  const valuesLists = rows.map((row) => ({ List: { items: columns.map((_, index) => cell(row, index)) } }));
  return { ...parseSelect('VALUES (1)'), valuesLists, withClause: insert.withClause };
}

export function planEvaluatedInsert(
  insert: InsertStmt,
  relation: Relation,
  catalog: CatalogView,
  parameterCount: number,
): EvaluatedInsertPlan {
  if (insert.withClause?.ctes?.some((cte) => 'CommonTableExpr' in cte && !selectOf(cte.CommonTableExpr.ctequery))) {
    throw unsupported(
      `a write inside WITH is not supported in this INSERT into "${relation.name}"`,
      'Split it into several statements of one transaction.',
    );
  }
  const ctes = cteNames(insert);
  if (
    contains(
      [insert.onConflictClause, insert.returningClause],
      (node) => 'RangeVar' in node && ctes.includes(node.RangeVar.relname ?? ''),
    )
  ) {
    throw unsupported(`ON CONFLICT and RETURNING cannot use a WITH query in this INSERT into "${relation.name}"`);
  }
  const given = givenColumns(insert, relation, catalog);
  const rows = insertedRows(insert);
  const isPlain = (cell: Node | undefined): boolean =>
    !cell || ['A_Const', 'ParamRef', 'SetToDefault'].includes(typeOf(cell));
  const nested = given.find((column, index) => column.castTruncates && !rows?.every((row) => isPlain(row[index])));
  if (nested) {
    throw unsupported(
      `column "${nested.name}" of type ${nested.declaredType} takes only a literal or a parameter in this INSERT`,
    );
  }
  const listed = [...given.filter(({ generated }) => !generated), ...defaultsToFill(relation, given, catalog)];
  const columns = listed.length > 0 ? listed : relation.columns.filter(({ generated }) => !generated).slice(0, 1);
  const arrays = columns.map((_, index) => `pg_catalog.unnest($${parameterCount + index + 1}::pg_catalog.text[])`);
  const values = columns.map(({ baseType }, index) => `r.c${index}::${baseType}`);
  const names = columns.map((_, index) => `c${index}`);
  const unnested = parseSelect(`SELECT ${values.join()} FROM ROWS FROM (${arrays.join()}) r (${names.join()})`);
  const statement: Node = {
    InsertStmt: {
      ...insert,
      cols: columns.map(({ name }) => ({ ResTarget: { name } })),
      override: 'OVERRIDING_SYSTEM_VALUE',
      selectStmt: { SelectStmt: unnested },
      withClause: undefined,
    },
  };
  const findings = analyze(statement, catalog);
  return {
    kind: 'evaluated-insert',
    source: deparse({ SelectStmt: sourceOf(insert, given, columns) }),
    columns,
    sql: deparse(statement),
    destination: destinationOf(relation, findings, `INSERT into ${quoteName(relation.name)}`),
    reach: reachOf(findings),
  };
}
