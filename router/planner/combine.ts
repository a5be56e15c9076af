import type { FuncCall, Node, RangeVar, SelectStmt } from '@pgsql/types';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import type { Findings } from './analysis/findings.ts';
import { analyze } from './analysis/queries.ts';
import { deparse } from './deparse.ts';
import { Effect } from './effects.ts';
import { narrowing } from './gathering.ts';
import type { CombinePlan, Input, Spread } from './plan.ts';
import { HOME_ONLY, reachOf, spreadOf } from './reach.ts';
import { splitSelect } from './split-select.ts';
import {
  contains,
  cteNames,
  isUntypedLiteral,
  parseSelect,
  relationName,
  rewrite,
  selectOf,
  stringsOf,
  targetsOf,
  visit,
} from './syntax.ts';

const MAX_INPUTS = 200;
const SELECT_ALL = parseSelect('SELECT *');

/**
 * Rewrites a query so that it reads no user's table itself. From the top down, whatever the shards can run becomes
 * an input; a table under no such part is an input as a whole. All inputs share one snapshot.
 */
class Distributor {
  /** `marker` occurs nowhere in the statement. */
  constructor(
    private readonly query: SelectStmt,
    private readonly statement: Findings,
    private readonly marker: string,
    private readonly inputs: Input[],
  ) {}

  private get catalog(): CatalogView {
    return this.statement.catalog;
  }

  /** `ctes` are the names that enclosing queries define. */
  select(select: SelectStmt, ctes: readonly string[], isArm = false): SelectStmt {
    const isCte = (node: Node): boolean =>
      'RangeVar' in node && node.RangeVar.schemaname === undefined && ctes.includes(node.RangeVar.relname ?? '');
    const whole = contains(select, isCte) ? undefined : analyze({ SelectStmt: select }, this.catalog);
    if (whole && !whole.correlated) {
      if (whole.occurrences.every(({ relation }) => relation.kind === 'system')) return select;
      // An input's rows have no order, and its literals could not take their type from the other arm of a UNION.
      const isUntyped = isArm && targetsOf(select).some(({ val }) => isUntypedLiteral(val));
      const spread = select.sortClause || isUntyped ? undefined : this.spread(whole);
      if (spread) return { ...SELECT_ALL, fromClause: [this.input(select, spread, this.nextAlias())] };
      const split = this.split(select, whole);
      if (split) return this.parts(split, ctes);
    }
    return this.parts(select, ctes);
  }

  private nextAlias(): string {
    return `${this.marker}rows${this.inputs.length}`;
  }

  private spread(findings: Findings, drivers = findings.drivers): Spread | undefined {
    if (findings.has(Effect.writes | Effect.pins | Effect.sequences)) return undefined;
    if (findings.ofKind('sharded').length > 0) return spreadOf(findings, drivers);
    return findings.has(Effect.volatile) ? undefined : HOME_ONLY;
  }

  private split(select: SelectStmt, whole: Findings): SelectStmt | undefined {
    if (!select.fromClause) return undefined;
    const alias = this.nextAlias();
    const split = splitSelect(select, whole, alias, whole.has(Effect.volatile));
    if (!split) return undefined;
    const { partial } = split;
    const findings = analyze({ SelectStmt: partial }, this.catalog);
    // Partial aggregates and first rows are meant to be per shard, so only the rows beneath them must be spread.
    const spread = findings.correlated ? undefined : this.spread(findings, findings.selects.get(partial)?.fromDrivers);
    if (spread) return split.finish(this.input(partial, spread, alias));
    if (!split.hasDependents) return undefined;
    return split.finish({ RangeSubselect: { subquery: { SelectStmt: partial }, alias: { aliasname: alias } } });
  }

  private parts(select: SelectStmt, outer: readonly string[]): SelectStmt {
    const own = cteNames(select);
    const ctes = [...outer, ...own];
    const replace =
      (names: readonly string[]) =>
      (node: Node): Node | undefined => {
        if ('SelectStmt' in node) return { SelectStmt: this.select(node.SelectStmt, names) };
        if ('RangeTableSample' in node) return this.table(node, node.RangeTableSample.relation as Node, names);
        return 'RangeVar' in node ? this.table(node, node, names) : undefined;
      };
    const { withClause, larg, rarg, ...clauses } = select;
    const inScope = (index: number): string[] => (withClause?.recursive ? ctes : [...outer, ...own.slice(0, index)]);
    return {
      ...rewrite(clauses, replace(ctes)),
      withClause: withClause && {
        ...withClause,
        ctes: withClause.ctes?.map((cte, index) => rewrite(cte, replace(inScope(index)))),
      },
      larg: larg && this.select(larg, ctes, true),
      rarg: rarg && this.select(rarg, ctes, true),
    };
  }

  private table(item: Node, name: Node, ctes: readonly string[]): Node {
    const range = (name as { RangeVar: RangeVar }).RangeVar;
    const relname = range.relname ?? '';
    if (relname.startsWith(this.marker) || (range.schemaname === undefined && ctes.includes(relname))) return item;
    const relation = this.catalog.relation(relationName(range));
    if (!relation || relation.kind === 'system') return item;
    const plain = { RangeVar: { ...range, alias: undefined } };
    const fromClause = [rewrite(item, (node) => (node === name ? plain : undefined))];
    const select = { ...SELECT_ALL, fromClause, ...narrowing(range, relation, this.query, this.statement) };
    const findings = analyze({ SelectStmt: select }, this.catalog);
    const spread = findings.ofKind('sharded').length > 0 ? spreadOf(findings) : HOME_ONLY;
    if (!spread && relation.readsAsCaller) {
      const subquery = {
        SelectStmt: distribute(parseSelect(relation.definition ?? ''), this.catalog, this.marker, this.inputs),
      };
      const given = range.alias?.colnames ?? [];
      const colnames = relation.columns.map(({ name: sval }, index) => given[index] ?? { String: { sval } });
      return { RangeSubselect: { subquery, alias: { aliasname: range.alias?.aliasname ?? relname, colnames } } };
    }
    if (!spread) {
      throw unsupported(
        `${relation.kind === 'view' ? 'view' : 'row security on'} "${relname}" combines rows of several shards with another role's rights, which is not supported`,
        'Restrict the statement to one shard key, or make the view security_invoker.',
      );
    }
    const { RangeVar } = this.input(select, spread, relname);
    return { RangeVar: { ...RangeVar, alias: range.alias ?? RangeVar.alias } };
  }

  private input(select: SelectStmt, spread: Spread, aliasname: string): { RangeVar: RangeVar } {
    if (this.inputs.length >= MAX_INPUTS)
      throw unsupported(`a query with over ${MAX_INPUTS} distributed parts is not supported`);
    const number = this.inputs.push({ sql: deparse({ SelectStmt: select }), spread }) - 1;
    return { RangeVar: { relname: `${this.marker}${number}`, inh: true, relpersistence: 'p', alias: { aliasname } } };
  }
}

/** Returns the final query, and adds what it reads to `inputs`. */
function distribute(written: SelectStmt, catalog: CatalogView, marker: string, inputs: Input[]): SelectStmt {
  // A gathered table is known by its name alone.
  const { overqualified } = analyze({ SelectStmt: written }, catalog);
  const select = rewrite(written, (node) =>
    'ColumnRef' in node && overqualified.has(node.ColumnRef)
      ? { ColumnRef: { fields: node.ColumnRef.fields?.slice(-2) } }
      : undefined,
  );
  return new Distributor(select, analyze({ SelectStmt: select }, catalog), marker, inputs).select(select, []);
}

/** A gathered value has its base type, which shows only to pg_typeof and in the choice between overloaded functions. */
function checkTypesKept(call: FuncCall, catalog: CatalogView): true {
  const name = stringsOf(call.funcname).at(-1) ?? '';
  const { routines } = catalog.word(name);
  if (name !== 'pg_typeof' && !(routines.length > 1 && routines.some(({ takesDomain }) => takesDomain))) return true;
  throw unsupported(`function ${name} is not supported here, because gathered values lose their domain and row types`);
}

function unusedName(text: string): string {
  let name = 'tranche_input';
  while (text.toLowerCase().includes(name)) name += 'x';
  return name;
}

export function planCombine(select: SelectStmt, findings: Findings): CombinePlan {
  const refusal = (what: string): Error =>
    unsupported(
      `${what} is not supported in a query that combines rows of several shards`,
      'Restrict the statement to one shard key, or split it into several statements of one transaction.',
    );
  if (findings.occurrences.some(({ written }) => written)) throw refusal('a write inside WITH');
  const marker = unusedName(JSON.stringify(select));
  const inputs: Input[] = [];
  const final = { SelectStmt: distribute(select, findings.catalog, marker, inputs) };
  // The shards must lock just the rows that the query returns.
  const locks = (node: Node): boolean => selectOf(node)?.lockingClause !== undefined;
  const locksWhatItReturns = select.lockingClause && !select.limitCount && !select.limitOffset && inputs.length === 1;
  if (findings.has(Effect.locksRows) && (!locksWhatItReturns || contains(final, locks)))
    throw refusal('locking rows in this way');
  visit(final, (node) => !('FuncCall' in node) || checkTypesKept(node.FuncCall, findings.catalog));
  const pieces = deparse(final).split(new RegExp(`\\b${marker}(\\d+)\\b`));
  return {
    kind: 'combine',
    inputs,
    final: pieces.map((piece, index) => (index % 2 === 1 ? Number(piece) : piece)),
    reach: reachOf(findings),
  };
}
