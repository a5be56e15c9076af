import type { ColumnRef, FuncCall, Node, RangeVar, ResTarget, SelectStmt, WithClause } from '@pgsql/types';
import { hasSqlDetails, loadModule, parseSync } from 'libpg-query';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { RelationName } from '../catalog/facts.ts';

await loadModule();

export function parseStatement(sql: string): Node {
  try {
    const [only, ...others] = parseSync(sql).stmts ?? [];
    if (only?.stmt && others.length === 0) return only.stmt;
    throw new SqlError('42601', 'cannot insert multiple commands into a prepared statement');
  } catch (error) {
    if (error instanceof SqlError) throw error;
    if (!hasSqlDetails(error)) throw tooComplex();
    if (error.message.startsWith('stack depth')) throw tooComplex();
    throw new SqlError('42601', error.message, { position: String((error.sqlDetails?.cursorPosition ?? 0) + 1) });
  }
}

export function tooComplex(): SqlError {
  return new SqlError('54001', 'statement is too complex', {
    hint: 'Nest its expressions and subqueries less deeply.',
  });
}

export function parseSelect(sql: string): SelectStmt {
  return (parseStatement(sql) as { SelectStmt: SelectStmt }).SelectStmt;
}

export function parseExpression(sql: string): Node {
  return targetsOf(parseSelect(`SELECT ${sql}`))[0]?.val as Node;
}

/** Builds an expression from SQL in which `$1`, `$2`, … stand for the given expressions. */
export function compose(sql: string, ...parts: Node[]): Node {
  return rewrite(parseExpression(sql), (node) =>
    'ParamRef' in node ? parts[(node.ParamRef.number ?? 0) - 1] : undefined,
  );
}

/** A node is an object whose one field is named for its type; the parser's other objects have lower-case fields. */
export function isNode(value: object): value is Node {
  for (const field in value) return field.charCodeAt(0) < 0x61;
  return false;
}

/** Calls `visitor` on each node from the top down, and skips what lies under one for which it returns false. */
export function visit(tree: unknown, visitor: (node: Node) => boolean): void {
  if (typeof tree !== 'object' || tree === null) return;
  if (!Array.isArray(tree) && isNode(tree) && !visitor(tree)) return;
  for (const child of Object.values(tree)) visit(child, visitor);
}

export function contains(tree: unknown, test: (node: Node) => boolean): boolean {
  let found = false;
  visit(tree, (node) => {
    found ||= test(node);
    return !found;
  });
  return found;
}

/** Copies a tree, putting in place of each node whatever `replace` returns for it, if anything. */
export function rewrite<Tree>(tree: Tree, replace: (node: Node) => Node | undefined): Tree {
  if (typeof tree !== 'object' || tree === null) return tree;
  if (Array.isArray(tree)) return tree.map((item) => rewrite(item, replace)) as Tree;
  const replacement = isNode(tree) ? replace(tree) : undefined;
  if (replacement) return replacement as Tree;
  return Object.fromEntries(Object.entries(tree).map(([field, child]) => [field, rewrite(child, replace)])) as Tree;
}

export function typeOf(node: Node): string {
  return Object.keys(node)[0] ?? '';
}

/** The parts of a qualified name. A `*` comes back as undefined. */
export function namesOf(nodes: readonly Node[] | undefined): (string | undefined)[] {
  return (nodes ?? []).map((node) => ('String' in node ? (node.String.sval ?? '') : undefined));
}

export function stringsOf(nodes: readonly Node[] | undefined): string[] {
  return namesOf(nodes).filter((name) => name !== undefined);
}

export function itemsOf(node: Node | undefined): Node[] {
  return node && 'List' in node ? (node.List.items ?? []) : [];
}

export function resTargets(nodes: readonly Node[] | undefined): ResTarget[] {
  return (nodes ?? []).flatMap((node) => ('ResTarget' in node ? [node.ResTarget] : []));
}

export function targetsOf(select: SelectStmt): ResTarget[] {
  return resTargets(select.targetList);
}

export function selectOf(node: Node | undefined): SelectStmt | undefined {
  return node && 'SelectStmt' in node ? node.SelectStmt : undefined;
}

export function cteNames({ withClause }: { readonly withClause?: WithClause }): string[] {
  return (withClause?.ctes ?? []).flatMap((node) =>
    'CommonTableExpr' in node ? [node.CommonTableExpr.ctename ?? ''] : [],
  );
}

export function columnRef(...names: string[]): { ColumnRef: ColumnRef } {
  return { ColumnRef: { fields: names.map((sval) => ({ String: { sval } })) } };
}

export function bareName(node: Node | undefined): string | undefined {
  if (!node || !('ColumnRef' in node) || node.ColumnRef.fields?.length !== 1) return undefined;
  return namesOf(node.ColumnRef.fields)[0];
}

export function integerOf(node: Node | undefined): number | undefined {
  return node && 'A_Const' in node && node.A_Const.ival ? (node.A_Const.ival.ival ?? 0) : undefined;
}

export function isUntypedLiteral(node: Node | undefined): boolean {
  return node !== undefined && 'A_Const' in node && Boolean(node.A_Const.sval ?? node.A_Const.isnull);
}

export function relationName(range: RangeVar | undefined): RelationName {
  return { schema: range?.schemaname ?? null, name: range?.relname ?? '' };
}

/** The name of a call that could mean a built-in function. */
export function builtinName(call: FuncCall): string | undefined {
  const names = stringsOf(call.funcname);
  return (names.at(-2) ?? 'pg_catalog') === 'pg_catalog' ? names.at(-1) : undefined;
}

/** The options of a utility statement, by name. */
export function optionsOf(nodes: readonly Node[] | undefined): Map<string, Node | undefined> {
  return new Map(
    (nodes ?? []).flatMap((node) =>
      'DefElem' in node ? [[node.DefElem.defname ?? '', node.DefElem.arg] as const] : [],
    ),
  );
}

/** An option's or a setting's value as PostgreSQL would print it. */
export function textOf(node: Node | undefined): string | undefined {
  if (!node) return undefined;
  if ('String' in node) return node.String.sval ?? '';
  if ('Integer' in node) return String(node.Integer.ival ?? 0);
  if ('Boolean' in node) return String(node.Boolean.boolval ?? false);
  if (!('A_Const' in node)) return undefined;
  const { sval, fval, ival, boolval } = node.A_Const;
  if (sval) return sval.sval ?? '';
  if (ival) return String(ival.ival ?? 0);
  return boolval ? String(boolval.boolval ?? false) : fval?.fval;
}

/** The expressions of a GROUP BY clause, without its grouping sets. */
export function groupItems(items: readonly Node[] = []): Node[] {
  return items.flatMap((item) => {
    if ('GroupingSet' in item) return groupItems(item.GroupingSet.content);
    const isList = 'RowExpr' in item && item.RowExpr.row_format === 'COERCE_IMPLICIT_CAST';
    return isList ? groupItems(item.RowExpr.args) : [item];
  });
}
