import type { DeclareCursorStmt, DoStmt, Node, RangeVar, RefreshMatViewStmt } from '@pgsql/types';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import type { ScannedStatement } from '../scanner/scanner.ts';
import { analyze, analyzeExpression } from './analysis/queries.ts';
import { planCopy } from './copy.ts';
import { deparse } from './deparse.ts';
import { CodeWalk, Effect, type Effects } from './effects.ts';
import { literalSlots } from './literals.ts';
import type { CatalogPlan, Mode, RoutePlan } from './plan.ts';
import { planQuery, planRoute, type Subject } from './query.ts';
import { reachOf, reachWithoutTables } from './reach.ts';
import { isSchemaStatement, planSchema, planSelectInto } from './schema.ts';
import {
  contains,
  optionsOf,
  parseStatement,
  relationName,
  selectOf,
  textOf,
  tooComplex,
  typeOf,
  visit,
} from './syntax.ts';

const QUERIES = new Set(['SelectStmt', 'InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt']);
const CURSOR_WITH_HOLD = 0x20;

export function isQuery(node: Node): boolean {
  return QUERIES.has(typeOf(node));
}

function onHome(effects: Effects): RoutePlan {
  return { kind: 'route', to: 'home', reach: reachWithoutTables(effects), isSelect: false, isPointAccess: false };
}

/** Plans a statement that wraps a query and can run only where the query runs as a whole. */
function planWrapped(what: string, query: Node, { catalog, slots, mode }: Subject): RoutePlan {
  if (selectOf(query)?.intoClause) throw unsupported(`${what} is not supported for SELECT INTO`);
  const findings = analyze(query, catalog, slots);
  const route = mode === 'route' && !findings.has(Effect.setsConfig | Effect.converts) && planRoute(query, findings);
  if (route) return { ...route, isSelect: false, isInsert: false, isPointAccess: false };
  throw unsupported(`${what} is not supported for a statement on several shards`, 'Restrict it to one shard key.');
}

function planDeclare({ portalname = '', options = 0, query }: DeclareCursorStmt, subject: Subject): RoutePlan {
  const route = planWrapped('DECLARE', query as Node, subject);
  if (!(options & CURSOR_WITH_HOLD))
    return { ...route, declares: { cursor: portalname, query: deparse(query as Node) } };
  if (route.to === 'pins') throw unsupported('a cursor WITH HOLD is not supported on a sharded table');
  return {
    ...route,
    to: 'home',
    reach: { ...route.reach, effects: route.reach.effects | Effect.pins | Effect.writes },
  };
}

function planDo({ args }: DoStmt, catalog: CatalogView): RoutePlan {
  const options = optionsOf(args);
  const language = textOf(options.get('language')) ?? 'plpgsql';
  return onHome(new CodeWalk(catalog, 'the DO block').body(language, textOf(options.get('as')) ?? '').effects);
}

function planRefresh({ relation, skipData }: RefreshMatViewStmt, subject: Subject): RoutePlan {
  const definition = subject.catalog.relation(relationName(relation))?.definition;
  const findings = definition && !skipData ? analyze(parseStatement(definition), subject.catalog) : undefined;
  if (findings && findings.ofKind('sharded').length > 0) {
    throw unsupported('a materialized view of a sharded table is not supported', 'Fill a table with INSERT … SELECT.');
  }
  return onHome((findings?.effects ?? 0) | Effect.writes | Effect.opaque);
}

function namedTables(node: Node): RangeVar[] {
  const ranges: RangeVar[] = [];
  visit(node, (inner) => {
    if ('RangeVar' in inner) ranges.push(inner.RangeVar);
    if ('VacuumRelation' in inner) ranges.push(inner.VacuumRelation.relation ?? {});
    if ('ClusterStmt' in inner && inner.ClusterStmt.relation) ranges.push(inner.ClusterStmt.relation);
    if ('ReindexStmt' in inner && inner.ReindexStmt.kind === 'REINDEX_OBJECT_TABLE')
      ranges.push(inner.ReindexStmt.relation ?? {});
    return true;
  });
  return ranges;
}

function namesOnlyStandardTables(node: Node, catalog: CatalogView): boolean {
  const kinds = namedTables(node).map((range) => catalog.relation(relationName(range))?.kind ?? 'standard');
  return kinds.length > 0 && kinds.every((kind) => kind === 'standard' || kind === 'system');
}

function planStandardTruncate(node: Node, { catalog }: Subject): RoutePlan {
  const effects = namedTables(node).map((relation) => analyze({ DeleteStmt: { relation } }, catalog).effects);
  return onHome(effects.reduce((all, one) => all | one, Effect.opaque));
}

function planNode(node: Node, subject: Subject): CatalogPlan {
  const { catalog } = subject;
  if ('SelectStmt' in node && node.SelectStmt.intoClause) return planSelectInto(node.SelectStmt, subject);
  if (isQuery(node)) return planQuery(node, subject);
  if ('CopyStmt' in node) return planCopy(node.CopyStmt, subject);
  if ('ExplainStmt' in node) return planWrapped('EXPLAIN', node.ExplainStmt.query as Node, subject);
  if ('DeclareCursorStmt' in node) return planDeclare(node.DeclareCursorStmt, subject);
  if ('DoStmt' in node) return planDo(node.DoStmt, catalog);
  if ('CallStmt' in node) {
    const findings = analyzeExpression({ FuncCall: node.CallStmt.funccall }, catalog);
    if (findings.ofKind('sharded').length === 0) return { ...onHome(0), reach: reachOf(findings) };
  }
  if ('RefreshMatViewStmt' in node) return planRefresh(node.RefreshMatViewStmt, subject);
  if ('ListenStmt' in node) return onHome(Effect.pins | Effect.writes);
  if ('NotifyStmt' in node || 'UnlistenStmt' in node) return onHome(Effect.writes);
  if ('TruncateStmt' in node && namesOnlyStandardTables(node, catalog)) return planStandardTruncate(node, subject);
  if ('LockStmt' in node || 'VacuumStmt' in node || 'ClusterStmt' in node || 'ReindexStmt' in node) {
    return { kind: 'every-shard', locks: 'LockStmt' in node, homeOnly: namesOnlyStandardTables(node, catalog) };
  }
  if (isSchemaStatement(node)) return planSchema(node, subject);
  const words = subject.scanned.text.toUpperCase().match(/^(CREATE|ALTER|DROP)\s+[A-Z]+|^[A-Z]+/);
  throw unsupported(`${words?.[0].replace(/\s+/, ' ') ?? 'this statement'} is not supported`);
}

/**
 * The one planner. It is pure: where the catalog lacks a fact it leaves a question there, and its caller fetches
 * the answers and plans again.
 */
export function plan(
  node: Node,
  scanned: ScannedStatement,
  catalog: CatalogView,
  mode: Mode,
  parameterCount: number,
): CatalogPlan {
  try {
    const made = planNode(node, { scanned, catalog, slots: literalSlots(node, scanned), mode, parameterCount });
    // The router would not learn of the setting, which would stay on a backend that other clients share.
    if (made.kind !== 'set-config' && effectsOf(made) & Effect.setsConfig)
      throw unsupported('set_config needs a statement of its own');
    return made;
  } catch (error) {
    throw error instanceof RangeError ? tooComplex() : error;
  }
}

export function effectsOf(made: CatalogPlan): Effects {
  if (made.kind === 'copy-out') return made.query.reach.effects;
  return 'reach' in made ? made.reach.effects : 0;
}

/** Whether a plan serves every statement of its shape, because it holds none of the statement's text. */
export function servesShape(made: CatalogPlan, node: Node): boolean {
  // Which column GROUP BY 1 means depends on the literal's value.
  const groupsByPosition = (inner: Node): boolean =>
    selectOf(inner)?.groupClause?.some((item) => 'A_Const' in item) ?? false;
  if (!isQuery(node) || contains(node, groupsByPosition)) return false;
  return (
    made.kind === 'route' || made.kind === 'scan' || made.kind === 'split-insert' || made.kind === 'reference-write'
  );
}
