import type { A_Expr, ColumnRef, FuncCall, Node, SubLink } from '@pgsql/types';
import { SIZE_FUNCTIONS, TIME_FUNCTIONS } from '../../../common/stand-ins.ts';
import { unsupported } from '../../../common/wire/sql-error.ts';
import type { CatalogView } from '../../catalog/catalog-view.ts';
import { CodeWalk, Effect, SUPPLIED } from '../effects.ts';
import { itemsOf, namesOf, stringsOf, visit } from '../syntax.ts';
import { type Findings, hide } from './findings.ts';
import type { Level, Resolution } from './levels.ts';
import { walkQuery } from './queries.ts';
import { constantOf, constantsOf, type Value } from './values.ts';

/** Functions of the tranche schema that change the catalog or take part in commits are for the router alone. */
const PUBLIC_TRANCHE_FUNCTIONS = new Set([
  'total',
  'average',
  'any_value',
  'next_identity',
  ...TIME_FUNCTIONS,
  ...SIZE_FUNCTIONS,
]);

export function isAggregate(call: FuncCall, catalog: CatalogView): boolean {
  if (call.over) return false;
  const names = stringsOf(call.funcname);
  const { routines } = catalog.word(names.at(-1) ?? '');
  return routines.some(({ kind, origin }) => kind === 'a' && (origin === 'tranche') === (names[0] === 'tranche'));
}

/** Walks expressions of any type, since whatever touches tables or runs code is one of the nodes below. */
export function walkExpression(tree: unknown, level: Level, findings: Findings): void {
  visit(tree, (node) => {
    if ('ColumnRef' in node) walkColumn(node.ColumnRef, level, findings);
    else if ('FuncCall' in node) return walkCall(node.FuncCall, level, findings);
    else if ('SubLink' in node) return walkSubLink(node.SubLink, level, findings) === undefined;
    else if ('A_Expr' in node) walkOperator(node.A_Expr.name, findings);
    else if ('GroupingFunc' in node) level.aggregates = true;
    else if ('JsonArrayAgg' in node || 'JsonObjectAgg' in node) level.aggregates = level.irregular = true;
    else if ('CurrentOfExpr' in node) findings.add(Effect.home);
    else if ('SQLValueFunction' in node)
      findings.add(/TIME|DATE/.test(node.SQLValueFunction.op ?? '') ? Effect.time : 0);
    else if ('TypeCast' in node) walkCast(stringsOf(node.TypeCast.typeName?.names), findings);
    else if ('SelectStmt' in node) return findings.nested(() => walkQuery(node, level, findings)) === undefined;
    else if ('RangeVar' in node) throw unsupported('a table in this position is not supported');
    return true;
  });
}

function walkCast(names: readonly string[], findings: Findings): void {
  const type = names.at(-1) ?? '';
  if (names.at(-2) === 'pg_temp') findings.add(Effect.home);
  // An object's OID differs from shard to shard. A text search configuration is only passed on to functions.
  if (/^reg(class|type|proc|procedure|oper|operator|role|namespace|collation)$/.test(type)) findings.add(Effect.home);
}

function sameMeaning(a: Resolution, b: Resolution): boolean {
  if (a.kind === 'column') return b.kind === 'column' && a.output === b.output;
  return a.kind === 'other' && b.kind === 'other' && a.level === b.level;
}

function walkColumn(reference: ColumnRef, level: Level, findings: Findings): void {
  const resolution = level.resolve(reference);
  findings.references.set(reference, resolution);
  findings.resolutions.push(resolution);
  const [schema, ...shorter] = reference.fields?.slice(-3) ?? [];
  if (schema && shorter.length === 2 && sameMeaning(resolution, level.resolve({ fields: shorter })))
    findings.overqualified.add(reference);
  if (resolution.kind === 'column') return;
  const names = namesOf(reference.fields);
  const name = names.at(-1);
  if (resolution.kind === 'outside') findings.correlated = true;
  if (name === 'ctid' || name === 'tableoid') findings.usesRowAddress = true;
  // `t.f` calls the function f when t has no such column.
  else if (name !== undefined && names.length > 1 && resolution.kind === 'other') {
    const isUsers = findings.catalog.word(name).routines.some(({ origin }) => origin === 'user');
    if (isUsers) findings.add(new CodeWalk(findings.catalog, `function ${name}`).call(name).effects);
  }
}

function walkOperator(name: readonly Node[] | undefined, findings: Findings): void {
  const symbol = stringsOf(name).at(-1);
  if (symbol !== undefined) findings.add(new CodeWalk(findings.catalog, `operator ${symbol}`).call(symbol).effects);
}

function walkCall(call: FuncCall, level: Level, findings: Findings): false {
  const names = stringsOf(call.funcname);
  const name = names.at(-1) ?? '';
  const { routines } = findings.catalog.word(name);
  const inTranche = names.at(-2) === 'tranche';
  if (inTranche && routines.length > 0 && !PUBLIC_TRANCHE_FUNCTIONS.has(name)) {
    throw unsupported(`function tranche.${name} is for Tranche's own use`);
  }
  const called = new CodeWalk(findings.catalog, `function ${name}`).call(name).effects;
  const effects = inTranche ? called & ~SUPPLIED : called;
  // The router may put its own function in place of a built-in one, but not of a user's with the same name.
  const mayBeUsers = names.at(-2) !== 'pg_catalog' && routines.some(({ origin }) => origin === 'user');
  findings.add(mayBeUsers ? hide(effects) : effects);
  if (routines.some(({ returnsSet }) => returnsSet)) level.returnsSets = true;
  if (names.at(-2) === 'pg_temp') findings.add(Effect.home);
  if (call.over) level.windows = true;
  const first = findings.resolutions.length;
  walkExpression(call, level, findings);
  if (isAggregate(call, findings.catalog)) placeAggregate(level, findings, first);
  return false;
}

/** An aggregate belongs to the innermost query that its arguments' columns come from. */
function placeAggregate(level: Level, findings: Findings, firstResolution: number): void {
  const outer = findings.resolutions
    .slice(firstResolution)
    .filter((found) => found.kind === 'outside' || found.level.depth <= level.depth);
  level.aggregates = true;
  if (outer.length === 0) return;
  if (outer.some((found) => (found.kind === 'column' || found.kind === 'other') && found.level === level)) return;
  for (let above = level.parent; above; above = above.parent) above.irregular = true;
}

function walkSubLink(link: SubLink, level: Level, findings: Findings): readonly Value[] {
  walkExpression(link.testexpr, level, findings);
  walkOperator(link.operName, findings);
  const { outputs, open } = findings.nested(() => walkQuery(link.subselect as Node, level, findings));
  return open ? [] : outputs.map(({ value }) => value);
}

function isEquals(name: readonly Node[] | undefined): boolean {
  const names = stringsOf(name);
  return names.at(-1) === '=' && (names.length === 1 || names[0] === 'pg_catalog');
}

function fieldsOf(node: Node | undefined): (Node | undefined)[] {
  return node && 'RowExpr' in node ? (node.RowExpr.args ?? []) : [node];
}

export function columnValue(node: Node | undefined, findings: Findings): Value | undefined {
  const resolution = node && 'ColumnRef' in node ? findings.references.get(node.ColumnRef) : undefined;
  return resolution?.kind === 'column' ? resolution.output.value : undefined;
}

/**
 * Walks a condition and records the equalities that it enforces. `filtered` are the values whose rows it removes:
 * an outer join's condition removes none from the preserved side, and a subquery's none from the enclosing query.
 */
export function walkCondition(
  node: Node | undefined,
  level: Level,
  findings: Findings,
  filtered: ReadonlySet<Value>,
): void {
  if (!node) return;
  if ('BoolExpr' in node && node.BoolExpr.boolop === 'AND_EXPR') {
    for (const part of node.BoolExpr.args ?? []) walkCondition(part, level, findings, filtered);
  } else if ('SubLink' in node) {
    const link = node.SubLink;
    const inner = walkSubLink(link, level, findings);
    if (link.subLinkType !== 'ANY_SUBLINK' || (link.operName && !isEquals(link.operName))) return;
    const outer = fieldsOf(link.testexpr).map((field) => columnValue(field, findings));
    if (outer.length !== inner.length) return;
    for (const [index, value] of inner.entries()) equate(outer[index], value, new Set([...filtered, value]));
  } else {
    walkExpression(node, level, findings);
    if ('A_Expr' in node && isEquals(node.A_Expr.name)) recordEquality(node.A_Expr, findings, filtered);
  }
}

export function equate(a: Value | undefined, b: Value | undefined, filtered: ReadonlySet<Value>): void {
  if (!a || !b) return;
  if (filtered.has(a)) a.follow(b);
  if (filtered.has(b)) b.follow(a);
}

function recordEquality({ kind, lexpr, rexpr }: A_Expr, findings: Findings, filtered: ReadonlySet<Value>): void {
  const confine = (column: Node | undefined, choices: readonly (Node | undefined)[]): void => {
    const value = columnValue(column, findings);
    const constants = value && filtered.has(value) && constantsOf(choices as Node[], findings.slots);
    if (constants) value.constants.push(constants);
  };
  const left = fieldsOf(lexpr);
  if (kind === 'AEXPR_OP') {
    const right = fieldsOf(rexpr);
    if (left.length !== right.length) return;
    for (const [index, a] of left.entries()) {
      const b = right[index];
      equate(columnValue(a, findings), columnValue(b, findings), filtered);
      confine(a, [b]);
      confine(b, [a]);
    }
  } else if (kind === 'AEXPR_IN') {
    const rows = itemsOf(rexpr).map(fieldsOf);
    if (rows.some((row) => row.length !== left.length)) return;
    for (const [index, column] of left.entries()) {
      confine(
        column,
        rows.map((row) => row[index]),
      );
    }
  } else if (kind === 'AEXPR_OP_ANY') {
    const value = columnValue(lexpr, findings);
    const array = constantOf(rexpr, findings.slots, true);
    if (value && array && filtered.has(value)) value.constants.push([{ ...array, spread: true }]);
    else if (rexpr && 'A_ArrayExpr' in rexpr) confine(lexpr, rexpr.A_ArrayExpr.elements ?? []);
  }
}
