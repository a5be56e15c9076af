import type { Node } from '@pgsql/types';
import { selectOf, stringsOf, targetsOf, typeOf } from './syntax.ts';

const NAMELESS = '?column?';
const NAMELESS_NODES = new Set(['A_Const', 'ParamRef', 'BoolExpr', 'NullTest', 'BooleanTest']);
const KEYWORD_NAMES: Readonly<Record<string, string>> = {
  CoalesceExpr: 'coalesce',
  A_ArrayExpr: 'array',
  RowExpr: 'row',
  GroupingFunc: 'grouping',
  ARRAY_SUBLINK: 'array',
  EXISTS_SUBLINK: 'exists',
  IS_GREATEST: 'greatest',
  IS_LEAST: 'least',
  AEXPR_NULLIF: 'nullif',
};

/** A weak name gives way to that of a cast or CASE around it. */
type Naming = { readonly name: string; readonly weak?: boolean } | undefined;

function naming(node: Node | undefined): Naming {
  const strong = (name: string | undefined): Naming => (name === undefined ? undefined : { name });
  const keyword = (key = ''): Naming => strong(KEYWORD_NAMES[key]) ?? { name: NAMELESS, weak: true };
  const orElse = (inner: Naming, name = NAMELESS): Naming => (inner?.weak ? { name, weak: true } : inner);
  if (!node || NAMELESS_NODES.has(typeOf(node))) return keyword();
  if ('ColumnRef' in node) return strong(stringsOf(node.ColumnRef.fields).at(-1));
  if ('FuncCall' in node) return strong(stringsOf(node.FuncCall.funcname).at(-1));
  if ('CollateClause' in node) return naming(node.CollateClause.arg);
  if ('A_Indirection' in node)
    return strong(stringsOf(node.A_Indirection.indirection).at(-1)) ?? naming(node.A_Indirection.arg);
  if ('TypeCast' in node) return orElse(naming(node.TypeCast.arg), stringsOf(node.TypeCast.typeName?.names).at(-1));
  if ('CaseExpr' in node) return orElse(naming(node.CaseExpr.defresult), 'case');
  if ('A_Expr' in node) return keyword(node.A_Expr.kind);
  if ('MinMaxExpr' in node) return keyword(node.MinMaxExpr.op);
  if (!('SubLink' in node)) return strong(KEYWORD_NAMES[typeOf(node)]);
  if (node.SubLink.subLinkType !== 'EXPR_SUBLINK') return keyword(node.SubLink.subLinkType);
  const [first] = targetsOf(selectOf(node.SubLink.subselect) ?? {});
  const isStar =
    first?.val && 'ColumnRef' in first.val && first.val.ColumnRef.fields?.some((field) => 'A_Star' in field);
  return first && !isStar ? strong(first.name ?? implicitName(first.val)) : undefined;
}

/** The name that PostgreSQL gives to an output column without an alias, or undefined where that is not known here. */
export function implicitName(node: Node | undefined): string | undefined {
  return naming(node)?.name;
}
