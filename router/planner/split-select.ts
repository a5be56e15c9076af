import type { FuncCall, Node, SelectStmt } from '@pgsql/types';
import type { CatalogView } from '../catalog/catalog-view.ts';
import { isAggregate } from './analysis/expressions.ts';
import type { Findings, SelectFindings, Target } from './analysis/findings.ts';
import { groupedExpression } from './analysis/queries.ts';
import type { Value } from './analysis/values.ts';
import { essence } from './deparse.ts';
import {
  bareName,
  builtinName,
  columnRef,
  compose,
  contains,
  integerOf,
  parseExpression,
  rewrite,
  typeOf,
} from './syntax.ts';

/** A SELECT in two parts: one for each shard, and one that finishes it from the rows of the first. */
export interface Split {
  readonly partial: SelectStmt;
  /** It selects columns that depend on a grouped primary key, which a gathered table no longer has. */
  readonly hasDependents: boolean;
  finish(input: Node): SelectStmt;
}

const SELF_COMBINING = new Set(['min', 'max', 'bool_and', 'bool_or', 'every', 'bit_and', 'bit_or']);
const MAX_BIGINT = '9223372036854775807';

class Unsplittable extends Error {}

/** Rewrites the clauses above FROM and WHERE to read from the partial query's columns, and collects those columns. */
class Lifter {
  readonly columns: Node[] = [];
  /** The numbers of the partial query's columns that are not aggregates. */
  readonly plain: number[] = [];
  /** Columns outside aggregates that no GROUP BY item covers, because they depend on a primary key that one does. */
  readonly dependents = new Set<number>();
  private readonly numbers = new Map<string, number>();
  private readonly valueIds = new Map<Value, number>();
  private groups = new Set<string>();

  constructor(
    private readonly findings: Findings,
    private readonly own: SelectFindings,
    private readonly alias: string,
    private readonly combinesAggregates: boolean,
  ) {}

  /** Two expressions have one key if they mean the same, however their columns are qualified. */
  keyOf(expression: Node): string {
    const canonical = rewrite(expression, (node) => {
      const value = this.ownValue(node);
      if (!value) return undefined;
      this.valueIds.set(value, this.valueIds.get(value) ?? this.valueIds.size);
      return { Integer: { ival: this.valueIds.get(value) } };
    });
    return JSON.stringify(essence(canonical));
  }

  groupBy(expressions: readonly Node[]): Node[] {
    this.groups = new Set(expressions.map((expression) => this.keyOf(expression)));
    return expressions.map((expression) =>
      this.combinesAggregates ? this.column(expression, true) : this.lift(expression),
    );
  }

  lift<Tree>(tree: Tree, inAggregate = false): Tree {
    return rewrite(tree, (node) => {
      // A group's expression is in the partial query's columns, or else is computed from them just as in GROUP BY.
      const isGrouped =
        !inAggregate && this.groups.size > 0 && !('String' in node) && this.groups.has(this.keyOf(node));
      if (isGrouped && !('A_Const' in node))
        return this.combinesAggregates ? this.column(node, true) : this.lift(node, true);
      if (
        'SubLink' in node &&
        this.combinesAggregates &&
        contains(node, (inner) => this.ownValue(inner) !== undefined)
      ) {
        throw new Unsplittable();
      }
      if ('SubLink' in node) {
        const subselect = this.lift(node.SubLink.subselect, true);
        return { SubLink: { ...this.lift({ ...node.SubLink, subselect: undefined }, inAggregate), subselect } };
      }
      if ('FuncCall' in node && !inAggregate && isAggregate(node.FuncCall, this.findings.catalog)) {
        return this.combinesAggregates ? this.combined(node.FuncCall) : { FuncCall: this.lift(node.FuncCall, true) };
      }
      if (!this.ownValue(node)) return undefined;
      const column = this.column(node, true);
      if (!inAggregate) this.dependents.add(this.numbers.get(this.keyOf(node)) as number);
      return column;
    });
  }

  reference(number: number): Node {
    return columnRef(this.alias, `c${number}`);
  }

  private ownValue(node: Node): Value | undefined {
    const found = 'ColumnRef' in node ? this.findings.references.get(node.ColumnRef) : undefined;
    if (!found || found.kind === 'outside') return undefined;
    if (found.kind === 'column') return found.level === this.own.level ? found.output.value : undefined;
    if (found.level === this.own.level || found.kind === 'uncertain') throw new Unsplittable();
    return undefined;
  }

  private column(expression: Node, isPlain: boolean): Node {
    const key = isPlain ? this.keyOf(expression) : JSON.stringify(essence(expression));
    let number = this.numbers.get(key);
    if (number === undefined) {
      number = this.columns.push(expression);
      this.numbers.set(key, number);
      if (isPlain) this.plain.push(number);
    }
    return this.reference(number);
  }

  private combined(call: FuncCall): Node {
    const name = builtinName(call) ?? '';
    if (!isDecomposable(call, this.findings.catalog)) throw new Unsplittable();
    const partial = (sql: string, args = call.args): Node =>
      this.column({ FuncCall: { ...call, funcname: [{ String: { sval: sql } }], args } }, false);
    if (name === 'count') return compose('COALESCE(tranche.total($1), 0)', partial(name));
    if (name === 'sum') return compose('tranche.total($1)', partial(name));
    if (name !== 'avg') return compose(`pg_catalog.${name}($1)`, partial(name));
    // Multiplying turns a real into the double precision in which avg adds, and changes no other type's sum.
    const sum = partial('sum', [compose('$1 * 1', call.args?.[0] as Node)]);
    return compose('tranche.average(tranche.total($1), tranche.total($2))', sum, partial('count'));
  }
}

export function isDecomposable(call: FuncCall, catalog: CatalogView): boolean {
  const name = builtinName(call) ?? '';
  const isKnown = SELF_COMBINING.has(name) || name === 'count' || name === 'sum' || name === 'avg';
  const isShadowed = catalog.word(name).routines.some(({ origin }) => origin === 'user');
  return isKnown && !isShadowed && !call.agg_distinct && !call.agg_order && !call.over;
}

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

/** Each shard need only send the rows that could be among the first of all. */
function topRows(select: SelectStmt, own: SelectFindings, isVolatile: boolean): SelectStmt {
  const { level, targets = [] } = own;
  const { limitCount, limitOffset, limitOption } = select;
  if (!limitCount || level.aggregates || level.windows || level.returnsSets || select.distinctClause) return {};
  const sortClause = sortKeys(select, (key) => outputMeant(key, targets)?.expression ?? key);
  const isPosition = (item: Node): boolean => 'SortBy' in item && 'A_Const' in (item.SortBy.node as Node);
  if (sortClause && (isVolatile || sortClause.some(isPosition))) return {};
  if (contains([sortClause, limitCount, limitOffset], (node) => 'SubLink' in node)) return {};
  const total = limitOffset
    ? compose(`LEAST($1::int8::numeric + COALESCE($2::int8, 0), ${MAX_BIGINT})`, limitCount, limitOffset)
    : limitCount;
  return { sortClause, limitCount: total, limitOption };
}

function flattenSets(items: readonly Node[]): Node[] {
  return items.flatMap((item) => {
    if ('GroupingSet' in item) return flattenSets(item.GroupingSet.content ?? []);
    return 'RowExpr' in item && item.RowExpr.row_format === 'COERCE_IMPLICIT_CAST'
      ? flattenSets(item.RowExpr.args ?? [])
      : [item];
  });
}

function attempt(select: SelectStmt, findings: Findings, alias: string, combines: boolean, isVolatile: boolean): Split {
  const own = findings.selects.get(select);
  if (!own?.targets || own.level.irregular) throw new Unsplittable();
  const { level, targets } = own;
  const lifter = new Lifter(findings, own, alias, combines);

  const items = flattenSets(select.groupClause ?? []);
  const hasSets = select.groupClause?.some((item) => 'GroupingSet' in item) ?? false;
  const grouped = items.map((item) => groupedExpression(item, level, targets, findings));
  if (grouped.some((item) => !item || 'A_Const' in item || contains(item, (node) => 'SubLink' in node)))
    throw new Unsplittable();
  // A volatile group expression must be evaluated once for each row, and an empty grouping set needs a row.
  if (combines && (hasSets || isVolatile)) throw new Unsplittable();
  const lifted = lifter.groupBy(grouped as Node[]);
  lifter.dependents.clear();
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
    targetList: targets.map(({ name, expression }) => ({ ResTarget: { name, val: lifter.lift(expression) } })),
    havingClause: lifter.lift(select.havingClause),
    windowClause: lifter.lift(select.windowClause),
    distinctClause: select.distinctClause?.map(keep),
    sortClause: sortKeys(select, keep),
    groupClause,
    whereClause: undefined,
  };
  const hasDependents = level.aggregates && lifter.dependents.size > 0;
  if (hasDependents) {
    if (hasSets || items.length === 0 || !grouped.every((item) => item && 'ColumnRef' in item))
      throw new Unsplittable();
    upper.groupClause = [...(groupClause ?? []), ...[...lifter.dependents].map((number) => lifter.reference(number))];
  }

  const columns = lifter.columns.length > 0 ? lifter.columns : [parseExpression(combines ? 'count(*)' : 'true')];
  const partial: SelectStmt = {
    targetList: columns.map((val, index) => ({ ResTarget: { name: `c${index + 1}`, val } })),
    fromClause: select.fromClause,
    whereClause: select.whereClause,
    withClause: select.withClause,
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
