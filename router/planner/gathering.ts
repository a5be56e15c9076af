import type { A_Expr, Node, RangeVar, SelectStmt } from '@pgsql/types';
import { KEY_TYPE_OIDS } from '../../common/keys/key-type.ts';
import type { Relation } from '../catalog/facts.ts';
import type { Findings } from './analysis/findings.ts';
import type { Constant } from './analysis/values.ts';
import { columnRef, compose, namesOf, stringsOf, visit } from './syntax.ts';

/** The constant may have been compared with another column of the family. */
function meansTheSameForAnyColumn(constant: Constant, family: string | null): boolean {
  if (constant.from === 'parameter') return constant.typeOid !== KEY_TYPE_OIDS.bpchar;
  // With transform_null_equals, `= NULL` is true of nulls. A quoted number takes the column's type, and may not fit.
  const isNull = constant.from === 'text' && constant.value === null;
  return !isNull && constant.typeOid !== KEY_TYPE_OIDS.bpchar && !(constant.typeOid === 0 && family === 'integer');
}

/** What the whole statement shows about the rows of one table that can matter. */
function knownFilter(range: RangeVar, { ranges }: Findings): Node | undefined {
  const uses = ranges.get(range);
  const conditions = (uses?.length === 1 ? (uses[0]?.outputs ?? []) : []).flatMap(({ name, value }): Node[] => {
    const choices = value.family === null ? undefined : value.choices();
    const [first] = choices ?? [];
    if (!choices || !first || name === undefined) return [];
    if (!choices.every((choice) => meansTheSameForAnyColumn(choice, value.family))) return [];
    if (first.spread) return [compose('$1 = ANY ($2)', columnRef(name), first.node)];
    const { A_Expr } = compose('$1 IN (0)', columnRef(name)) as { A_Expr: A_Expr };
    return [{ A_Expr: { ...A_Expr, rexpr: { List: { items: choices.map(({ node }) => node) } } } }];
  });
  return conditions.length > 1 ? { BoolExpr: { boolop: 'AND_EXPR', args: conditions } } : conditions[0];
}

/** The columns whose names the query mentions anywhere, or undefined if it may use others too. */
function mentionedColumns(range: RangeVar, relation: Relation, query: SelectStmt): string[] | undefined {
  const alias = range.alias?.aliasname ?? range.relname;
  const mentioned = new Set<string | undefined>();
  let usesAll = range.alias?.colnames !== undefined;
  visit(query, (node) => {
    if ('JoinExpr' in node) {
      usesAll ||= Boolean(node.JoinExpr.isNatural || node.JoinExpr.alias);
      for (const name of stringsOf(node.JoinExpr.usingClause)) mentioned.add(name);
    }
    if (!('ColumnRef' in node)) return true;
    const names = namesOf(node.ColumnRef.fields);
    const [qualifier, last] = [names.at(-2), names.at(-1)];
    const isColumn = relation.columns.some(({ name }) => name === last);
    // A `*`, the whole row, or a function of the whole row.
    usesAll ||= qualifier === undefined ? last === undefined || last === alias : qualifier === alias && !isColumn;
    if ((qualifier ?? alias) === alias) mentioned.add(last);
    return false;
  });
  return usesAll ? undefined : relation.columns.map(({ name }) => name).filter((name) => mentioned.has(name));
}

/** The clauses that keep a table that is gathered as a whole to the rows and columns that the query may need. */
export function narrowing(range: RangeVar, relation: Relation, query: SelectStmt, findings: Findings): SelectStmt {
  const targetList = mentionedColumns(range, relation, query)?.map((name) => ({ ResTarget: { val: columnRef(name) } }));
  const whereClause = knownFilter(range, findings);
  return targetList ? { targetList: targetList.length > 0 ? targetList : undefined, whereClause } : { whereClause };
}
