import { isDeepStrictEqual } from 'node:util';
import type { FuncCall, Node } from '@pgsql/types';
import type { CatalogView } from '../catalog/catalog-view.ts';
import { isAggregate } from './analysis/expressions.ts';
import type { Findings, SelectFindings } from './analysis/findings.ts';
import type { Output } from './analysis/levels.ts';
import { implicitName } from './column-names.ts';
import { essence } from './deparse.ts';
import { builtinName, columnRef, compose, contains, rewrite } from './syntax.ts';

const SELF_COMBINING = new Set(['min', 'max', 'bool_and', 'bool_or', 'every', 'bit_and', 'bit_or']);

export class Unsplittable extends Error {}

/** Rewrites the clauses above FROM and WHERE to read from the partial query's columns, and collects those columns. */
export class Lifter {
  readonly columns: Node[] = [];
  /** The numbers of the partial query's columns that are not aggregates. */
  readonly plain: number[] = [];
  /** It met a column that no GROUP BY item covers, because it depends on a primary key that one does. */
  hasDependents = false;
  private readonly numbers = new Map<string, number>();
  private readonly columnIds = new Map<Output, number>();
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
      const value = this.ownColumn(node);
      if (!value) return undefined;
      this.columnIds.set(value, this.columnIds.get(value) ?? this.columnIds.size);
      return { Integer: { ival: this.columnIds.get(value) } };
    });
    return JSON.stringify(essence(canonical));
  }

  groupBy(expressions: readonly Node[]): Node[] {
    this.groups = new Set(expressions.map((expression) => this.keyOf(expression)));
    return expressions.map((expression) =>
      this.combinesAggregates ? this.column(expression, true) : this.lift(expression, true),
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
        contains(node, (inner) => this.ownColumn(inner) !== undefined)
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
      if ('ResTarget' in node) return this.target(node.ResTarget.name, node.ResTarget.val as Node, inAggregate);
      if (!this.ownColumn(node)) return undefined;
      if (inAggregate || !this.own.level.aggregates) return this.column(node, true);
      this.hasDependents = true;
      const anyValue = (value: Node): Node => compose('tranche.any_value($1)', value);
      return anyValue(this.combinesAggregates ? this.column(anyValue(node), false) : this.column(node, true));
    });
  }

  /** An output column keeps its name, which may show in a row's JSON or be used by an enclosing query. */
  target(alias: string | undefined, expression: Node, inAggregate = false): Node {
    const val = this.lift(expression, inAggregate);
    if (alias !== undefined || isDeepStrictEqual(val, expression)) return { ResTarget: { name: alias, val } };
    const name = implicitName(expression);
    if (name === undefined) throw new Unsplittable();
    return { ResTarget: { name, val } };
  }

  /** Like the alias, it occurs nowhere in the statement, so no name there can come to mean it. */
  nameOf(number: number): string {
    return `${this.alias}_${number}`;
  }

  private ownColumn(node: Node): Output | undefined {
    const found = 'ColumnRef' in node ? this.findings.references.get(node.ColumnRef) : undefined;
    if (!found || found.kind === 'outside') return undefined;
    if (found.kind === 'column') return found.level === this.own.level ? found.output : undefined;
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
    return columnRef(this.alias, this.nameOf(number));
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
