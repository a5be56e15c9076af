import type { DeleteStmt, InsertStmt, MergeStmt, Node, RangeVar, UpdateStmt } from '@pgsql/types';
import { unsupported } from '../../../common/wire/sql-error.ts';
import type { CatalogView } from '../../catalog/catalog-view.ts';
import type { ColumnFacts, Relation } from '../../catalog/facts.ts';
import { CodeWalk, Effect, type Effects } from '../effects.ts';
import { contains, itemsOf, parseExpression, relationName, resTargets, selectOf } from '../syntax.ts';
import { walkCondition, walkExpression } from './expressions.ts';
import { type Findings, hide, keyOf, type Occurrence, type Rows } from './findings.ts';
import { type Level, UNKNOWN_COLUMNS } from './levels.ts';
import { analyzeExpression, enterQuery, walkQuery } from './queries.ts';
import { bringIntoScope, type FromItem, named, valuesIn, walkFrom, walkRelation } from './sources.ts';
import { constantsOf } from './values.ts';

interface WriteTarget {
  readonly relation: Relation | undefined;
  readonly item: FromItem;
}

export function defaultEffects(column: ColumnFacts, catalog: CatalogView): Effects {
  return column.default === null ? 0 : analyzeExpression(parseExpression(column.default), catalog).effects;
}

function walkTarget(range: RangeVar | undefined, findings: Findings): WriteTarget {
  const relation = findings.catalog.relation(relationName(range));
  const first = findings.occurrences.length;
  const rows = walkRelation(relation, true, findings);
  findings.add(Effect.writes);
  const reached = findings.occurrences.slice(first).map((occurrence) => occurrence.relation);
  if (reached.some(({ kind, name }) => kind === 'system' && name === 'pg_settings'))
    throw unsupported('updating pg_settings is not supported', 'Use SET or set_config.');
  if (relation?.kind === 'view') {
    if (reached.some(({ kind }) => kind === 'sharded' || kind === 'reference')) {
      throw unsupported(
        `writing through view "${relation.name}" is not supported, because it reads a sharded or reference table`,
        'Write to the table itself.',
      );
    }
    findings.add(Effect.home | Effect.opaque | Effect.sequences);
  }
  for (const { name, usedByWrites } of relation?.kind === 'view'
    ? [relation, ...reached]
    : relation
      ? [relation]
      : []) {
    const walk = new CodeWalk(findings.catalog, `a trigger, rule or check on "${name}"`).words(usedByWrites, true);
    findings.add(walk.effects);
  }
  return { relation, item: named(rows, range?.alias, range?.relname) };
}

function walkDefaults(columns: readonly ColumnFacts[], findings: Findings): void {
  for (const column of columns) findings.add(hide(defaultEffects(column, findings.catalog)));
}

const isDefault = (node: Node): boolean => 'SetToDefault' in node;

function walkAssignments(
  list: readonly Node[] | undefined,
  { relation }: WriteTarget,
  level: Level,
  findings: Findings,
): void {
  walkExpression(list, level, findings);
  const reset = resTargets(list).filter(({ val }) => contains(val, isDefault));
  walkDefaults(relation?.columns.filter((column) => reset.some(({ name }) => name === column.name)) ?? [], findings);
}

function result({ item }: WriteTarget): Rows {
  return { ...UNKNOWN_COLUMNS, drivers: item.drivers };
}

export function walkUpdate(update: UpdateStmt, parent: Level | undefined, findings: Findings): Rows {
  const level = enterQuery(update.withClause, parent, findings);
  const target = walkTarget(update.relation, findings);
  const items = [bringIntoScope(target.item, level), ...walkFrom(update.fromClause, level, findings)];
  walkCondition(update.whereClause, level, findings, valuesIn(items));
  walkAssignments(update.targetList, target, level, findings);
  walkExpression(update.returningClause, level, findings);
  return result(target);
}

export function walkDelete(removal: DeleteStmt, parent: Level | undefined, findings: Findings): Rows {
  const level = enterQuery(removal.withClause, parent, findings);
  const target = walkTarget(removal.relation, findings);
  const items = [bringIntoScope(target.item, level), ...walkFrom(removal.usingClause, level, findings)];
  walkCondition(removal.whereClause, level, findings, valuesIn(items));
  walkExpression(removal.returningClause, level, findings);
  return result(target);
}

export function walkMerge(merge: MergeStmt, parent: Level | undefined, findings: Findings): Rows {
  const level = enterQuery(merge.withClause, parent, findings);
  const target = walkTarget(merge.relation, findings);
  if (target.relation?.kind === 'sharded' || target.relation?.kind === 'reference') {
    throw unsupported(
      `MERGE into ${target.relation.kind} table "${target.relation.name}" is not supported`,
      'Use INSERT … ON CONFLICT, UPDATE or DELETE.',
    );
  }
  bringIntoScope(target.item, level);
  walkFrom([merge.sourceRelation as Node], level, findings);
  walkExpression([merge.joinCondition, merge.mergeWhenClauses, merge.returningClause], level, findings);
  walkDefaults(target.relation?.columns ?? [], findings);
  return result(target);
}

/** The rows of an INSERT's plain VALUES list. DEFAULT VALUES is one empty row. */
export function insertedRows({ selectStmt }: InsertStmt): Node[][] | undefined {
  if (!selectStmt) return [[]];
  const { valuesLists, withClause, sortClause, limitCount, limitOffset } = selectOf(selectStmt) ?? {};
  return withClause || sortClause || limitCount || limitOffset ? undefined : valuesLists?.map(itemsOf);
}

/** The columns that an INSERT's source fills, in its order. `width` is how many it has, if that is known. */
export function insertedColumns(insert: InsertStmt, relation: Relation, width: number): (ColumnFacts | undefined)[] {
  if (!insert.cols) return relation.columns.slice(0, width);
  return resTargets(insert.cols).map(({ name }) => relation.columns.find((column) => column.name === name));
}

export function walkInsert(insert: InsertStmt, parent: Level | undefined, findings: Findings): Rows {
  const level = enterQuery(insert.withClause, parent, findings);
  const rows = insertedRows(insert);
  if (rows) walkExpression(rows, level, findings);
  const source = rows ? undefined : findings.nested(() => walkQuery(insert.selectStmt as Node, level, findings));
  const target = walkTarget(insert.relation, findings);
  const { relation, item } = target;
  bringIntoScope(item, level);
  walkExpression([insert.cols, insert.returningClause], level, findings);
  level.sources = [...level.sources, { alias: 'excluded', ...UNKNOWN_COLUMNS }];
  walkAssignments(insert.onConflictClause?.targetList, target, level, findings);
  if (insert.onConflictClause) findings.add(Effect.locksRows);
  walkExpression(insert.onConflictClause?.whereClause, level, findings);
  if (!relation) return result(target);

  const columns = insertedColumns(
    insert,
    relation,
    rows?.[0]?.length ?? (source?.open ? 0 : (source?.outputs.length ?? 0)),
  );
  const isGiven = (column: ColumnFacts): boolean => {
    const position = columns.indexOf(column);
    const overridden = insert.override === 'OVERRIDING_USER_VALUE' && column.identity;
    return position >= 0 && !overridden && !rows?.some((row) => row[position] && isDefault(row[position]));
  };
  walkDefaults(
    relation.columns.filter((column) => !isGiven(column)),
    findings,
  );
  if (relation.kind !== 'sharded') return result(target);

  const occurrence = item.drivers[0] as Occurrence;
  const key = relation.shardKey.map((name) => relation.columns.find((column) => column.name === name) as ColumnFacts);
  if (!key.every(isGiven)) return { ...UNKNOWN_COLUMNS, drivers: [] };
  const positions = key.map((column) => columns.indexOf(column));
  const keys = rows?.map((row) =>
    constantsOf(
      positions.map((position) => row[position] as Node),
      findings.slots,
    ),
  );
  if (keys?.every((constants) => constants !== undefined)) occurrence.insertedKeys = keys;
  if (!source || source.open) return { ...UNKNOWN_COLUMNS, drivers: [] };
  for (const [index, value] of keyOf(occurrence).entries()) {
    const from = source.outputs[positions[index] as number]?.value;
    // A typmod may round or trim the value, and so move it to another shard.
    if (from && key[index]?.typmod === -1) value.follow(from);
  }
  return { ...UNKNOWN_COLUMNS, drivers: source.drivers };
}
