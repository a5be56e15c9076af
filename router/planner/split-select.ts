import type { Node, SelectStmt } from '@pgsql/types';
import type { Findings, SelectFindings, Target } from './analysis/findings.ts';
import { groupedExpression } from './analysis/queries.ts';
import { Lifter, Unsplittable } from './lifter.ts';
import { bareName, compose, contains, groupItems, integerOf, parseExpression, rewrite, typeOf } from './syntax.ts';

/** A SELECT in two parts: one for each shard, and one that finishes it from the rows of the first. */
export interface Split {
  readonly partial: SelectStmt;
  /** It selects columns that depend on a grouped primary key, which a gathered table no longer has. */
  readonly hasDependents: boolean;
  finish(input: Node): SelectStmt;
}

const MAX_BIGINT = '9223372036854775807';

/** ORDER BY and DISTINCT ON take a position, or an output column's name, before anything else. */
function outputMeant(item: Node | undefined, targets: readonly Target[]): Target | undefined {
  const name = bareName(item);
  return name === undefined ? targets[(integerOf(item) ?? 0) - 1] : targets.find((target) => target.name === name);
}

function sortKeys(select: SelectStmt, replace: (key: Node) => Node): Node[] | undefined {
  return select.sortClause?.map((item) =>
    'SortBy' in item ? { SortBy: { ...item.SortBy, node: replace(item.SortBy.node as Node) } } : item,
  );
}

/** Each shard need only send the rows that could be among the first of all, and locks its rows in their order. */
function topRows(select: SelectStmt, own: SelectFindings, isVolatile: boolean): SelectStmt {
  const { level, targets = [] } = own;
  const { limitCount, limitOffset, limitOption } = select;
  if (
    !(limitCount || select.lockingClause) ||
    level.aggregates ||
    level.windows ||
    level.returnsSets ||
    select.distinctClause
  )
    return {};
  const sortClause = sortKeys(select, (key) => outputMeant(key, targets)?.expression ?? key);
  const isPosition = (item: Node): boolean => 'SortBy' in item && 'A_Const' in (item.SortBy.node as Node);
  if (sortClause && (isVolatile || sortClause.some(isPosition))) return {};
  if (contains([sortClause, limitCount, limitOffset], (node) => 'SubLink' in node)) return {};
  const total =
    limitCount && limitOffset
      ? compose(`LEAST($1::int8::numeric + COALESCE($2::int8, 0), ${MAX_BIGINT})`, limitCount, limitOffset)
      : limitCount;
  return { sortClause, limitCount: total, limitOption };
}

function attempt(select: SelectStmt, findings: Findings, alias: string, combines: boolean, isVolatile: boolean): Split {
  const own = findings.selects.get(select);
  if (!own?.targets || own.level.irregular) throw new Unsplittable();
  const { level, targets } = own;
  const lifter = new Lifter(findings, own, alias, combines);

  const items = groupItems(select.groupClause);
  const hasSets = select.groupClause?.some((item) => 'GroupingSet' in item) ?? false;
  const grouped = items.map((item) => groupedExpression(item, level, targets, findings));
  if (grouped.some((item) => !item || 'A_Const' in item || contains(item, (node) => 'SubLink' in node)))
    throw new Unsplittable();
  // A volatile group expression must be evaluated once for each row, and an empty grouping set needs a row.
  if (combines && (hasSets || isVolatile)) throw new Unsplittable();
  const lifted = lifter.groupBy(grouped as Node[]);
  const groupClause = rewrite(select.groupClause, (node) => lifted[items.indexOf(node)]);

  const keep = (key: Node): Node => (typeOf(key) === '' || outputMeant(key, targets) ? key : lifter.lift(key));
  if (
    targets.some(({ name }) => name === undefined) &&
    select.sortClause?.some((item) => 'SortBy' in item && bareName(item.SortBy.node))
  ) {
    throw new Unsplittable();
  }
  const upper: SelectStmt = {
    ...select,
    targetList: targets.map(({ name, expression }) => lifter.target(name, expression)),
    havingClause: lifter.lift(select.havingClause),
    windowClause: lifter.lift(select.windowClause),
    distinctClause: select.distinctClause?.map(keep),
    sortClause: sortKeys(select, keep),
    groupClause,
    whereClause: undefined,
    lockingClause: undefined,
  };
  // With a grouped expression, a column that is left over may be part of one that was written in another way.
  const { hasDependents } = lifter;
  if (hasDependents && (hasSets || items.length === 0 || !grouped.every((item) => item && 'ColumnRef' in item)))
    throw new Unsplittable();

  const columns = lifter.columns.length > 0 ? lifter.columns : [parseExpression(combines ? 'count(*)' : 'true')];
  const partial: SelectStmt = {
    targetList: columns.map((val, index) => ({ ResTarget: { name: lifter.nameOf(index + 1), val } })),
    fromClause: select.fromClause,
    whereClause: select.whereClause,
    withClause: select.withClause,
    lockingClause: select.lockingClause,
    groupClause:
      combines && lifter.plain.length > 0 ? lifter.plain.map((number) => parseExpression(String(number))) : undefined,
    limitOption: 'LIMIT_OPTION_DEFAULT',
    op: 'SETOP_NONE',
    ...topRows(select, own, isVolatile),
  };
  const mayUseCtes = contains({ ...upper, fromClause: undefined, withClause: undefined }, (node) => 'RangeVar' in node);
  const withClause = mayUseCtes ? select.withClause : undefined;
  return { partial, hasDependents, finish: (input) => ({ ...upper, fromClause: [input], withClause }) };
}

/**
 * Splits a simple SELECT. The shards compute partial aggregates where every aggregate allows it, and otherwise send
 * the columns that the rest of the query needs. `alias` is the name under which the final query reads them.
 */
export function splitSelect(
  select: SelectStmt,
  findings: Findings,
  alias: string,
  isVolatile: boolean,
): Split | undefined {
  for (const combines of findings.selects.get(select)?.level.aggregates ? [true, false] : [false]) {
    try {
      return attempt(select, findings, alias, combines, isVolatile);
    } catch (error) {
      if (!(error instanceof Unsplittable)) throw error;
    }
  }
  return undefined;
}
