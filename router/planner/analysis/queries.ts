import type { Node, SelectStmt, WithClause } from '@pgsql/types';
import { unsupported } from '../../../common/wire/sql-error.ts';
import type { CatalogView } from '../../catalog/catalog-view.ts';
import { implicitName } from '../column-names.ts';
import { Effect } from '../effects.ts';
import { bareName, columnRef, groupItems, integerOf, itemsOf, namesOf, targetsOf, typeOf } from '../syntax.ts';
import { columnValue, walkCondition, walkExpression } from './expressions.ts';
import { Findings, keyOf, type Rows, type Target } from './findings.ts';
import { Level } from './levels.ts';
import { valuesIn, walkFrom } from './sources.ts';
import { type LiteralSlots, Value } from './values.ts';
import { walkDelete, walkInsert, walkMerge, walkUpdate } from './writes.ts';

/** Walks a SELECT, INSERT, UPDATE, DELETE or MERGE. */
export function analyze(query: Node, catalog: CatalogView, slots: LiteralSlots = new Map()): Findings {
  const findings = new Findings(catalog, slots);
  const { drivers, outputs, open, width } = walkQuery(query, undefined, findings);
  findings.drivers = drivers;
  findings.width = open ? width : outputs.length;
  return findings;
}

export function analyzeExpression(tree: unknown, catalog: CatalogView): Findings {
  const findings = new Findings(catalog, new Map());
  walkExpression(tree, new Level(), findings);
  return findings;
}

export function walkQuery(node: Node, parent: Level | undefined, findings: Findings): Rows {
  if ('SelectStmt' in node) return walkSelect(node.SelectStmt, parent, findings);
  if ('InsertStmt' in node) return walkInsert(node.InsertStmt, parent, findings);
  if ('UpdateStmt' in node) return walkUpdate(node.UpdateStmt, parent, findings);
  if ('DeleteStmt' in node) return walkDelete(node.DeleteStmt, parent, findings);
  if ('MergeStmt' in node) return walkMerge(node.MergeStmt, parent, findings);
  throw unsupported(`a query of type ${typeOf(node)} is not supported`);
}

/** Returns the level for the query that has this WITH clause. */
export function enterQuery(clause: WithClause | undefined, parent: Level | undefined, findings: Findings): Level {
  const definitions = (clause?.ctes ?? []).flatMap((node) => ('CommonTableExpr' in node ? [node.CommonTableExpr] : []));
  let scope = parent;
  if (clause?.recursive) {
    scope = new Level(parent);
    for (const definition of definitions) scope.ctes.set(definition.ctename ?? '', { definition });
  }
  for (const definition of definitions) {
    const query = definition.ctequery as Node;
    const readOnce = clause?.recursive || !('SelectStmt' in query);
    if (readOnce) findings.nested(() => walkQuery(query, scope, findings));
    if (clause?.recursive) continue;
    const level = scope ?? new Level();
    scope = new Level(level);
    scope.ctes.set(definition.ctename ?? '', { definition, level: readOnce ? undefined : level });
  }
  return new Level(scope);
}

function isLimited(select: SelectStmt): boolean {
  return Boolean(select.limitCount ?? select.limitOffset);
}

function walkSelect(select: SelectStmt, parent: Level | undefined, findings: Findings): Rows {
  const level = enterQuery(select.withClause, parent, findings);
  if (select.lockingClause) findings.add(Effect.locksRows);
  walkExpression([select.limitCount, select.limitOffset], level, findings);
  if (!select.larg && !select.valuesLists) return walkSimpleSelect(select, level, findings);
  const rows = select.valuesLists ? walkValues(select, level, findings) : walkSetOperation(select, level, findings);
  level.visible = [rows];
  walkExpression(select.sortClause, level, findings);
  return rows;
}

function walkValues({ valuesLists }: SelectStmt, level: Level, findings: Findings): Rows {
  walkExpression(valuesLists, level, findings);
  const outputs = itemsOf(valuesLists?.[0]).map((_, index) => ({ name: `column${index + 1}`, value: new Value() }));
  return { outputs, open: false, drivers: [] };
}

function walkSetOperation(select: SelectStmt, level: Level, findings: Findings): Rows {
  const [left, right] = [select.larg, select.rarg].map((arm) =>
    findings.nested(() => walkSelect(arm as SelectStmt, level, findings)),
  ) as [Rows, Rows];
  const outputs = left.outputs.map(({ name, value: a }, index) => {
    const b = left.open || right.open ? undefined : right.outputs[index]?.value;
    const value = new Value(b?.family === a.family ? a.family : null);
    if (!isLimited(select)) for (const arm of [a, b]) arm?.follow(value);
    return { name, value };
  });
  return { outputs, open: left.open, width: left.width, drivers: [] };
}

/** The output columns, or undefined if a `*` covers columns that are unknown or cannot be told apart by name. */
function expandTargets(select: SelectStmt, level: Level, findings: Findings): Target[] | undefined {
  const targets: Target[] = [];
  for (const { name, val } of targetsOf(select)) {
    const expression = val as Node;
    if ('A_Indirection' in expression && expression.A_Indirection.indirection?.some((part) => 'A_Star' in part)) {
      return undefined;
    }
    const names = 'ColumnRef' in expression ? namesOf(expression.ColumnRef.fields) : [''];
    if (names.at(-1) !== undefined) {
      targets.push({ name: name ?? implicitName(expression), expression });
      continue;
    }
    const covered = names.length === 1 ? level.visible : level.sources.filter(({ alias }) => alias === names.at(-2));
    if (covered.length === 0 || covered.some(({ open }) => open)) return undefined;
    const spellings = covered.flatMap(({ outputs }) => outputs.map(({ source, name }) => `${source}\0${name}`));
    if (new Set(spellings).size < spellings.length) return undefined;
    for (const output of covered.flatMap(({ outputs }) => outputs)) {
      const reference = columnRef(...(output.source === undefined ? [] : [output.source]), output.name ?? '');
      findings.references.set(reference.ColumnRef, { kind: 'column', output, level });
      targets.push({ name: output.name, expression: reference });
    }
  }
  return targets;
}

/** What a GROUP BY item means: a position, or else an input column, or else an output column's name. */
export function groupedExpression(
  item: Node,
  level: Level,
  targets: readonly Target[],
  findings: Findings,
): Node | undefined {
  const position = integerOf(item);
  if (position !== undefined) return targets[position - 1]?.expression;
  const name = bareName(item);
  if (name === undefined || !('ColumnRef' in item)) return item;
  const resolution = findings.references.get(item.ColumnRef);
  if (resolution?.kind === 'column' && resolution.level === level) return item;
  if (resolution?.kind === 'uncertain' && resolution.level === level) return undefined;
  return targets.find((target) => target.name === name)?.expression ?? item;
}

/** A bare name in these clauses means an output column before one of an enclosing query. */
function walkKey(
  item: Node | undefined,
  prefersInput: boolean,
  level: Level,
  targets: readonly Target[] | undefined,
  findings: Findings,
): void {
  const name = bareName(item);
  if (item && 'ColumnRef' in item && name !== undefined) {
    const found = level.resolve(item.ColumnRef);
    const isInput = found.kind !== 'outside' && found.level === level;
    if (!(prefersInput && isInput) && targets?.some((target) => target.name === name)) return;
    if (!isInput && (!targets || targets.some((target) => target.name === undefined))) {
      findings.references.set(item.ColumnRef, { kind: 'uncertain', level });
      return;
    }
  }
  walkExpression(item, level, findings);
}

function walkSimpleSelect(select: SelectStmt, level: Level, findings: Findings): Rows {
  const items = walkFrom(select.fromClause, level, findings);
  for (const clause of select.lockingClause ?? []) {
    const names = ('LockingClause' in clause ? clause.LockingClause.lockedRels : undefined)?.map((name) =>
      'RangeVar' in name ? name.RangeVar.relname : undefined,
    );
    findings.locksReference ||= level.sources.some(
      ({ alias, readsReference }) => readsReference && (names?.includes(alias) ?? true),
    );
  }
  walkCondition(select.whereClause, level, findings, valuesIn(items));
  walkExpression([select.targetList, select.havingClause, select.windowClause], level, findings);
  const targets = expandTargets(select, level, findings);
  const fromDrivers = items.flatMap((item) => item.drivers);
  findings.selects.set(select, { level, targets, fromDrivers });

  const sortItems = (select.sortClause ?? []).map((item) => ('SortBy' in item ? item.SortBy.node : item));
  for (const item of groupItems(select.groupClause)) walkKey(item, true, level, targets, findings);
  for (const item of [...(select.distinctClause ?? []), ...sortItems]) walkKey(item, false, level, targets, findings);
  if (select.groupClause || select.havingClause) level.aggregates = true;

  // A filter on an output column can be applied first only if rows that differ in it never affect each other.
  const distinctOn = select.distinctClause?.some((item) => typeOf(item) !== '');
  const hasSets = select.groupClause?.some((item) => 'GroupingSet' in item);
  const rowsInteract = isLimited(select) || level.windows || level.irregular || distinctOn || hasSets;
  const grouped = (select.groupClause ?? []).map((item) =>
    columnValue(groupedExpression(item, level, targets ?? [], findings), findings),
  );
  const own = valuesIn(items);
  const selected = (targets ?? []).map(({ expression }) => columnValue(expression, findings));
  const outputs = (targets ?? []).map(({ name }, index) => {
    const inner = selected[index];
    const value = new Value(inner?.family);
    if (inner) value.follow(inner);
    if (inner && own.has(inner) && !rowsInteract && (!level.aggregates || grouped.includes(inner))) inner.follow(value);
    return { name, value };
  });

  const separates = (columns: readonly (Value | undefined)[], key: readonly Value[]): boolean =>
    key.every((part) => columns.some((column) => column && own.has(column) && part.leaders().has(column)));
  const drivers = fromDrivers
    .filter((driver) => !level.aggregates || separates(grouped, keyOf(driver)))
    .filter((driver) => !select.distinctClause || separates(selected, keyOf(driver)));
  const open = !targets || targets.some(({ name }) => name === undefined);
  return { outputs, open, width: targets?.length, drivers: rowsInteract || select.sortClause ? [] : drivers };
}
