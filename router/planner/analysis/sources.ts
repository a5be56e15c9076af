import type { Alias, JoinExpr, Node, RangeVar } from '@pgsql/types';
import { unsupported } from '../../../common/wire/sql-error.ts';
import type { Relation } from '../../catalog/facts.ts';
import { implicitName } from '../column-names.ts';
import { Effect } from '../effects.ts';
import { itemsOf, parseExpression, parseStatement, relationName, stringsOf, typeOf } from '../syntax.ts';
import { equate, walkCondition, walkExpression } from './expressions.ts';
import type { Findings, Occurrence, Rows } from './findings.ts';
import { type Columns, Level, type Output, renamed, type Source, UNKNOWN_COLUMNS } from './levels.ts';
import { walkQuery } from './queries.ts';
import { Value } from './values.ts';

/** A FROM item: its rows, and the names that it brings into scope. */
export interface FromItem extends Rows {
  readonly sources: readonly Source[];
}

const NO_DRIVERS: Rows = { ...UNKNOWN_COLUMNS, drivers: [] };

export function valuesIn(items: readonly FromItem[]): Set<Value> {
  const columns = items.flatMap((item) => [item, ...item.sources]);
  return new Set(columns.flatMap(({ outputs }) => outputs.map(({ value }) => value)));
}

export function bringIntoScope(item: FromItem, level: Level): FromItem {
  level.sources = [...level.sources, ...item.sources];
  level.visible = [...level.visible, item];
  return item;
}

export function walkFrom(nodes: readonly Node[] | undefined, level: Level, findings: Findings): FromItem[] {
  return (nodes ?? []).map((node) => bringIntoScope(walkItem(node, level, findings), level));
}

export function named(rows: Rows, alias: Alias | undefined, fallback?: string): FromItem {
  const name = alias?.aliasname ?? fallback;
  const { outputs, open } = renamed(rows, stringsOf(alias?.colnames));
  const source = {
    alias: name,
    outputs: outputs.map((output) => ({ ...output, source: name })),
    open,
    schema: alias ? undefined : rows.schema,
  };
  return { ...source, drivers: rows.drivers, sources: [source] };
}

/** Walks with other names in scope at this level. */
function withScope<Result>(level: Level, items: readonly FromItem[], walk: () => Result): Result {
  const { sources, visible } = level;
  level.sources = items.flatMap((item) => item.sources);
  level.visible = [...items];
  const result = walk();
  level.sources = sources;
  level.visible = visible;
  return result;
}

function walkItem(node: Node, level: Level, findings: Findings): FromItem {
  findings.countUse();
  const first = findings.occurrences.length;
  const item = walkKind(node, level, findings);
  const readsReference = findings.occurrences.slice(first).some(({ relation }) => relation.kind === 'reference');
  for (const source of item.sources) source.readsReference ??= readsReference;
  return item;
}

function walkKind(node: Node, level: Level, findings: Findings): FromItem {
  if ('RangeVar' in node) {
    return named(walkName(node.RangeVar, level, findings), node.RangeVar.alias, node.RangeVar.relname);
  }
  if ('JoinExpr' in node) return walkJoin(node.JoinExpr, level, findings);
  if ('RangeSubselect' in node) {
    const { subquery, lateral, alias } = node.RangeSubselect;
    const walk = (): Rows => findings.nested(() => walkQuery(subquery as Node, level, findings));
    return named(lateral ? walk() : withScope(level, [], walk), alias);
  }
  if ('RangeTableSample' in node) {
    const { relation, args, repeatable } = node.RangeTableSample;
    walkExpression([args, repeatable], level, findings);
    const item = walkItem(relation as Node, level, findings);
    if (item.drivers.length === 0) findings.nested(() => findings.add(Effect.volatile));
    return item;
  }
  const walkCalls = (tree: unknown): void => findings.nested(() => walkExpression(tree, new Level(level), findings));
  if ('RangeFunction' in node) {
    const { functions, alias } = node.RangeFunction;
    walkCalls(functions);
    return named(NO_DRIVERS, alias, implicitName(itemsOf(functions?.[0])[0]));
  }
  if ('RangeTableFunc' in node || 'JsonTable' in node) {
    walkCalls(node);
    return named(NO_DRIVERS, 'JsonTable' in node ? node.JsonTable.alias : node.RangeTableFunc.alias);
  }
  throw unsupported(`a FROM item of type ${typeOf(node)} is not supported`);
}

function walkName(range: RangeVar, level: Level, findings: Findings): Rows {
  const cte = range.schemaname === undefined ? level.cte(range.relname ?? '') : undefined;
  if (!cte) {
    const rows = walkRelation(findings.catalog.relation(relationName(range)), false, findings);
    findings.ranges.set(range, [...(findings.ranges.get(range)?.slice(0, 1) ?? []), rows]);
    return rows;
  }
  const { definition, level: definedIn } = cte;
  const rows = definedIn
    ? findings.nested(() => walkQuery(definition.ctequery as Node, definedIn, findings))
    : NO_DRIVERS;
  return { ...renamed(rows, stringsOf(definition.aliascolnames)), drivers: rows.drivers };
}

/** A name that the catalog does not know is left for the home shard to find or to refuse. */
export function walkRelation(relation: Relation | undefined, written: boolean, findings: Findings): Rows {
  if (!relation) {
    findings.add(Effect.home);
    return NO_DRIVERS;
  }
  if (relation.kind === 'view') return walkView(relation, findings);
  if (relation.kind === 'standard' || relation.kind === 'system') findings.add(Effect.home);
  const values = new Map(relation.columns.map(({ name, family }) => [name, new Value(family)]));
  const occurrence: Occurrence = { relation, values, written };
  findings.occurrences.push(occurrence);
  const outputs = [...values].map(([name, value]) => ({ name, value }));
  const rows = {
    outputs,
    open: false,
    schema: relation.schema,
    drivers: relation.kind === 'sharded' ? [occurrence] : [],
  };
  if (relation.policies.length > 0 && !findings.expanding.has(relation)) {
    const level = new Level();
    bringIntoScope(named(rows, undefined, relation.name), level);
    findings.within(relation, () => walkExpression(relation.policies.map(parseExpression), level, findings));
  }
  return rows;
}

function walkView(view: Relation, findings: Findings): Rows {
  // PostgreSQL refuses a view that refers to itself.
  if (findings.expanding.has(view)) return NO_DRIVERS;
  findings.views.add(view.name);
  if (view.schema.startsWith('pg_temp_')) findings.add(Effect.home);
  const query = parseStatement(view.definition ?? '');
  const rows = findings.within(view, () => findings.nested(() => walkQuery(query, undefined, findings)));
  const outputs = view.columns.map(({ name }, index) => ({
    name,
    value: (rows.outputs.length === view.columns.length && rows.outputs[index]?.value) || new Value(),
  }));
  return { outputs, open: false, schema: view.schema, drivers: rows.drivers };
}

function walkJoin(join: JoinExpr, level: Level, findings: Findings): FromItem {
  const left = walkItem(join.larg as Node, level, findings);
  const { sources, visible } = level;
  bringIntoScope(left, level);
  const right = walkItem(join.rarg as Node, level, findings);
  level.sources = sources;
  level.visible = visible;

  const keepsLeft = join.jointype === 'JOIN_LEFT' || join.jointype === 'JOIN_FULL';
  const keepsRight = join.jointype === 'JOIN_RIGHT' || join.jointype === 'JOIN_FULL';
  const filtered = valuesIn([...(keepsLeft ? [] : [left]), ...(keepsRight ? [] : [right])]);
  withScope(level, [left, right], () => walkCondition(join.quals, level, findings, filtered));

  const find = (side: Columns, name: string): Output | undefined => side.outputs.find((output) => output.name === name);
  const shared = join.isNatural
    ? left.outputs.flatMap(({ name }) => (name !== undefined && find(right, name) ? [name] : []))
    : stringsOf(join.usingClause);
  const merged = shared.map((name): Output => {
    const [a, b] = [find(left, name)?.value, find(right, name)?.value];
    equate(a, b, filtered);
    const kept = keepsRight ? b : a;
    return { name, value: kept && a?.family === b?.family && !(keepsLeft && keepsRight) ? kept : new Value() };
  });
  const others = [...left.outputs, ...right.outputs].filter(({ name }) => name === undefined || !shared.includes(name));
  const open = left.open || right.open;
  const rows = {
    // A natural join with an open side may merge any column.
    outputs: join.isNatural && open ? [] : [...merged, ...others],
    open,
    drivers: [...(keepsRight ? [] : left.drivers), ...(keepsLeft ? [] : right.drivers)],
  };
  if (join.alias) return named(rows, join.alias);
  const usingAlias = join.join_using_alias
    ? [{ alias: join.join_using_alias.aliasname, outputs: merged, open: false }]
    : [];
  return { ...rows, sources: [...left.sources, ...right.sources, ...usingAlias] };
}
