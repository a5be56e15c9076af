import type { InsertStmt, Node, RangeVar, SelectStmt, UpdateStmt } from '@pgsql/types';
import { tableId } from '../../common/link/table-ids.ts';
import { quoteName } from '../../common/sql-text.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import type { Relation } from '../catalog/facts.ts';
import type { ScannedStatement } from '../scanner/scanner.ts';
import type { Findings } from './analysis/findings.ts';
import { analyze } from './analysis/queries.ts';
import type { LiteralSlots } from './analysis/values.ts';
import { insertedRows } from './analysis/writes.ts';
import { planCombine } from './combine.ts';
import { deparse } from './deparse.ts';
import { destinationOf } from './destination.ts';
import { Effect } from './effects.ts';
import { planEvaluatedInsert } from './insert.ts';
import { isDecomposable } from './lifter.ts';
import { rowExtents, templateOf } from './literals.ts';
import type { CatalogPlan, CombinePlan, Mode, RoutePlan, ScanPlan, Spread } from './plan.ts';
import { isPointAccess, pinOf, reachOf, spreadOf } from './reach.ts';
import { withRecordedSetConfig, withStartSignal } from './rewrites.ts';
import { builtinName, parseSelect, relationName, selectOf, targetsOf } from './syntax.ts';

/** One statement, as the planner gets it. */
export interface Subject {
  readonly scanned: ScannedStatement;
  readonly catalog: CatalogView;
  readonly slots: LiteralSlots;
  readonly mode: Mode;
  readonly parameterCount: number;
}

function targetOf(query: Node): RangeVar | undefined {
  if ('InsertStmt' in query) return query.InsertStmt.relation;
  if ('UpdateStmt' in query) return query.UpdateStmt.relation;
  return 'DeleteStmt' in query ? query.DeleteStmt.relation : undefined;
}

/** A plan for one shard, if the statement's keys turn out to agree on one. */
export function planRoute(query: Node, findings: Findings): RoutePlan | undefined {
  if (findings.locksReference && findings.ofKind('sharded').length > 0) {
    throw unsupported(
      'locking rows of a reference table is not supported in a statement that also uses a sharded table',
      'It would lock one copy only. Name the sharded tables in FOR UPDATE OF, and lock the others in a statement of their own.',
    );
  }
  if (findings.ofKind('reference').some(({ written }) => written)) return undefined;
  const pins = findings.ofKind('sharded').map(pinOf);
  if (pins.length > 0 && (findings.has(Effect.home) || pins.includes(undefined))) return undefined;
  const isInsert = 'InsertStmt' in query;
  const pointAccess = isPointAccess(findings, isInsert && insertedRows(query.InsertStmt)?.length === 1);
  // Writers of a reference table start at the home shard, so that is where a row lock stops them.
  const unpinned = findings.has(Effect.home | Effect.locksRows) ? 'home' : 'any';
  return {
    kind: 'route',
    to: pins.length > 0 ? 'pins' : unpinned,
    reach: reachOf(findings, pins as NonNullable<(typeof pins)[number]>[], pointAccess),
    isSelect: 'SelectStmt' in query,
    isPointAccess: pointAccess,
    isInsert,
  };
}

/** Whether every output is a count or a sum of small integers, which the router can add exactly. */
function addsUp(select: SelectStmt, findings: Findings): boolean {
  const { targetList, fromClause, whereClause, op, limitOption, ...others } = select;
  if (Object.keys(others).length > 0 || !targetList) return false;
  return targetsOf(select).every(({ val }) => {
    if (!val || !('FuncCall' in val) || !isDecomposable(val.FuncCall, findings.catalog)) return false;
    const name = builtinName(val.FuncCall);
    const [argument] = val.FuncCall.args ?? [];
    const found = argument && 'ColumnRef' in argument ? findings.references.get(argument.ColumnRef) : undefined;
    const isSmall = ({ relation, values }: Findings['occurrences'][number]): boolean =>
      relation.columns.some(
        (column) =>
          found?.kind === 'column' &&
          values.get(column.name) === found.output.value &&
          /^int[24]$/.test(column.typeName),
      );
    return name === 'count' || (name === 'sum' && findings.occurrences.some(isSmall));
  });
}

export function planSpreadSelect(select: SelectStmt, findings: Findings, mayAdd: boolean): ScanPlan | CombinePlan {
  const isRead = !findings.occurrences.some(({ written }) => written);
  const spread = isRead ? spreadOf(findings) : undefined;
  if (spread) return { kind: 'scan', merge: 'concatenate', spread, reach: reachOf(findings) };
  const own = findings.selects.get(select);
  if (isRead && mayAdd && own && !own.level.irregular && addsUp(select, findings)) {
    const beneath = spreadOf(findings, own.fromDrivers);
    if (beneath) return { kind: 'scan', merge: 'add', spread: beneath, reach: reachOf(findings) };
  }
  return planCombine(select, findings);
}

function signalling(query: Node): Node {
  const signalled = <Filtered extends { whereClause?: Node }>(statement: Filtered): Filtered => ({
    ...statement,
    whereClause: withStartSignal(statement.whereClause),
  });
  if ('UpdateStmt' in query) return { UpdateStmt: signalled(query.UpdateStmt) };
  if ('DeleteStmt' in query) return { DeleteStmt: signalled(query.DeleteStmt) };
  const insert = (query as { InsertStmt: InsertStmt }).InsertStmt;
  return { InsertStmt: { ...insert, selectStmt: { SelectStmt: signalled(selectOf(insert.selectStmt) ?? {}) } } };
}

function lockingQuery(
  { relation, whereClause, fromClause, withClause }: UpdateStmt,
  findings: Findings,
): string | undefined {
  if (fromClause || withClause || findings.has(Effect.volatile | Effect.opaque)) return undefined;
  const rows = { ...parseSelect('SELECT FOR NO KEY UPDATE'), fromClause: [{ RangeVar: relation ?? {} }], whereClause };
  return deparse({ SelectStmt: rows });
}

function planScatter(query: Node, target: Relation, spread: Spread, findings: Findings): CatalogPlan {
  const sql = deparse(signalling(query));
  const lockSql = spread.pin && 'UpdateStmt' in query ? lockingQuery(query.UpdateStmt, findings) : undefined;
  return { kind: 'scatter', sql, lockSql, spread, table: tableId(target.name), reach: reachOf(findings) };
}

function planInsert(insert: InsertStmt, target: Relation, findings: Findings, subject: Subject): CatalogPlan {
  const [only, ...others] = findings.ofKind('sharded');
  const isLocal = subject.mode !== 'evaluate' && !findings.has(Effect.home | Effect.hiddenTime);
  const writesOnce = findings.occurrences.filter(({ written }) => written).length === 1;
  if (isLocal && writesOnce && target.kind === 'sharded') {
    const pin = only?.insertedKeys && others.length === 0 && !findings.nestedVolatile && pinOf(only);
    const rows = pin && rowExtents(subject.scanned, pin.keys.length);
    if (pin && rows) return { kind: 'split-insert', pin, rows, reach: reachOf(findings) };
    const spread = spreadOf(findings);
    if (spread) return planScatter({ InsertStmt: insert }, target, spread, findings);
  }
  return planEvaluatedInsert(insert, target, subject.catalog, subject.parameterCount);
}

function planSpreadWrite(query: Node, findings: Findings, subject: Subject): CatalogPlan {
  const target = subject.catalog.relation(relationName(targetOf(query)));
  if (target && target.kind !== 'view' && target.kind !== 'system' && 'InsertStmt' in query) {
    return planInsert(query.InsertStmt, target, findings, subject);
  }
  const what = `this ${'UpdateStmt' in query ? 'UPDATE' : 'DeleteStmt' in query ? 'DELETE' : 'write'}`;
  if (target?.kind === 'reference') {
    const destination = destinationOf(target, findings, `${what} of ${quoteName(target.name)}`);
    return { kind: 'reference-write', destination, reach: reachOf(findings) };
  }
  const writesOnce = findings.occurrences.filter(({ written }) => written).length === 1;
  const spread = target?.kind === 'sharded' && writesOnce ? spreadOf(findings) : undefined;
  if (target && spread) return planScatter(query, target, spread, findings);
  const why = findings.has(Effect.home)
    ? 'uses both a sharded table and a standard table, sequence or catalog, itself or in a trigger, default or check'
    : 'needs rows from other shards than those that it changes';
  throw unsupported(
    `${what} is not supported, because it ${why}`,
    'Join sharded tables on their shard keys, or read the values in a statement of their own first.',
  );
}

/** Plans a SELECT, INSERT, UPDATE, DELETE or MERGE. */
export function planQuery(query: Node, subject: Subject): CatalogPlan {
  const findings = analyze(query, subject.catalog, subject.slots);
  if (findings.has(Effect.converts | Effect.setsConfig)) {
    const converts = findings.has(Effect.converts);
    if (findings.ofKind('sharded').length > 0 || planRoute(query, findings) === undefined) {
      throw unsupported(`${converts ? 'converting a table' : 'set_config'} needs a statement of its own`);
    }
    if (converts) return { kind: 'schema', elsewhere: undefined, moved: [], logins: false, effects: findings.effects };
    return { kind: 'set-config', sql: withRecordedSetConfig(query), reach: reachOf(findings) };
  }
  const route = subject.mode === 'route' ? planRoute(query, findings) : undefined;
  // Such a column gives a literal like '3' its unit, and a parameter none.
  const hasUnits = findings.occurrences.some(({ relation }) =>
    relation.columns.some(({ baseType }) => /^interval /.test(baseType)),
  );
  if (route?.isPointAccess && !hasUnits)
    return { ...route, template: templateOf(query, subject.scanned, subject.slots) };
  if (route) return route;
  if (findings.usesRowAddress && findings.ofKind('sharded').length > 0) {
    throw unsupported(
      'ctid and tableoid tell rows apart only within one shard',
      'Restrict the statement to one shard key, or use the primary key.',
    );
  }
  if ('SelectStmt' in query) return planSpreadSelect(query.SelectStmt, findings, true);
  return planSpreadWrite(query, findings, subject);
}
