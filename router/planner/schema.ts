import type { AlterTableStmt, ColumnDef, CreateTableAsStmt, Node, RangeVar, SelectStmt } from '@pgsql/types';
import { quoteName } from '../../common/sql-text.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import { analyze, analyzeExpression } from './analysis/queries.ts';
import { deparse } from './deparse.ts';
import { Effect } from './effects.ts';
import type { SchemaPlan } from './plan.ts';
import type { Subject } from './query.ts';
import { checkSetting } from './session.ts';
import {
  contains,
  itemsOf,
  parseExpression,
  relationName,
  rewrite,
  stringsOf,
  textOf,
  typeOf,
  visit,
} from './syntax.ts';

const LOGIN_STATEMENTS = `CreateRoleStmt AlterRoleStmt AlterRoleSetStmt DropRoleStmt GrantRoleStmt AlterDatabaseSetStmt`;

/** Statements that mean the same on every shard. The shards check what they did to sharded and reference tables. */
const SCHEMA_STATEMENTS = new Set(
  `${LOGIN_STATEMENTS} AlterCollationStmt AlterDefaultPrivilegesStmt AlterDomainStmt AlterEnumStmt AlterExtensionStmt
  AlterExtensionContentsStmt AlterFunctionStmt AlterObjectDependsStmt AlterObjectSchemaStmt AlterOperatorStmt
  AlterOwnerStmt AlterPolicyStmt AlterSeqStmt AlterStatsStmt AlterTableStmt AlterTSConfigurationStmt
  AlterTSDictionaryStmt AlterTypeStmt CommentStmt CompositeTypeStmt CreateCastStmt CreateConversionStmt
  CreateDomainStmt CreateEnumStmt CreateExtensionStmt CreateFunctionStmt CreatePolicyStmt CreateRangeStmt
  CreateSchemaStmt CreateSeqStmt CreateStatsStmt CreateStmt CreateTableAsStmt CreateTrigStmt DefineStmt DropOwnedStmt
  DropStmt GrantStmt IndexStmt ReassignOwnedStmt RenameStmt RuleStmt TruncateStmt ViewStmt`.split(/\s+/),
);

export function isSchemaStatement(node: Node): boolean {
  return SCHEMA_STATEMENTS.has(typeOf(node));
}

const SERIAL = /^((small|big)?serial|serial[248])$/;

function usesSequence({ typeName, constraints }: ColumnDef): boolean {
  const isIdentity = contains(
    constraints,
    (node) => 'Constraint' in node && node.Constraint.contype === 'CONSTR_IDENTITY',
  );
  return isIdentity || SERIAL.test(stringsOf(typeName?.names).join('.'));
}

/** What fills a new or changed column: its USING, its default, or its domain's default. */
function fillersOf({ raw_default, constraints = [], typeName }: ColumnDef, catalog: CatalogView): unknown[] {
  const own = constraints.flatMap((item) =>
    'Constraint' in item && item.Constraint.contype === 'CONSTR_DEFAULT' ? [item.Constraint.raw_expr] : [],
  );
  const inherited = catalog.word(stringsOf(typeName?.names).at(-1) ?? '').typeDefaults.map(parseExpression);
  return raw_default ? [raw_default] : own.length > 0 ? own : inherited;
}

/** Each shard fills and checks its own rows, with whatever functions the statement calls. */
function checkAlteration(alter: AlterTableStmt, { catalog }: Subject): void {
  const relation = catalog.relation(relationName(alter.relation));
  const kind = relation?.kind;
  const times = Effect.time | Effect.statementTime;
  const perShard = { sharded: Effect.home | times, reference: Effect.home | times | Effect.volatile };
  const forbidden = kind === 'sharded' || kind === 'reference' ? perShard[kind] : 0;
  visit(alter.cmds, (node) => {
    if (
      'AlterTableCmd' in node &&
      node.AlterTableCmd.subtype === 'AT_AlterColumnType' &&
      relation?.shardKey.includes(node.AlterTableCmd.name ?? '')
    ) {
      throw unsupported(
        `the type of the shard key of "${relation.name}" cannot be changed`,
        'Copy the rows to a new table.',
      );
    }
    if ('Constraint' in node && analyzeExpression(node.Constraint.raw_expr, catalog).has(forbidden & Effect.home)) {
      throw unsupported(
        `a constraint of ${kind} table "${relation?.name}" cannot use a standard table, a sequence or a catalog`,
      );
    }
    if (!('ColumnDef' in node)) return true;
    const { effects } = analyzeExpression(fillersOf(node.ColumnDef, catalog), catalog);
    if ((effects | (usesSequence(node.ColumnDef) ? Effect.home : 0)) & forbidden) {
      throw unsupported(
        `each shard would fill this column of ${kind} table "${relation?.name}" from its own sequence, time or random values`,
        'Add the column with DEFAULT NULL, then use ALTER COLUMN … SET DEFAULT and UPDATE.',
      );
    }
    return true;
  });
}

/** The statement without the validation of its foreign keys, if it only adds some that involve a sharded table. */
function foreignKeyProbe(alter: AlterTableStmt, { catalog }: Subject): string | undefined {
  const keys = (alter.cmds ?? []).map((node) => {
    const def = 'AlterTableCmd' in node ? node.AlterTableCmd.def : undefined;
    return def && 'Constraint' in def && def.Constraint.contype === 'CONSTR_FOREIGN' ? def.Constraint : undefined;
  });
  const ranges = [alter.relation, ...keys.map((key) => key?.pktable)];
  if (keys.includes(undefined) || !ranges.some((range) => catalog.relation(relationName(range))?.kind === 'sharded'))
    return undefined;
  const unvalidated = (node: Node): Node | undefined =>
    'Constraint' in node
      ? { Constraint: { ...node.Constraint, skip_validation: true, initially_valid: undefined } }
      : undefined;
  return deparse({ AlterTableStmt: rewrite(alter, unvalidated) });
}

/** The name, as SQL, of the sharded or reference table that a statement alters. */
function alteredTable(node: Node, { catalog }: Subject): string | undefined {
  const relation = 'AlterTableStmt' in node ? catalog.relation(relationName(node.AlterTableStmt.relation)) : undefined;
  const isDistributed = relation?.kind === 'sharded' || relation?.kind === 'reference';
  return isDistributed ? `${quoteName(relation.schema)}.${quoteName(relation.name)}` : undefined;
}

/** The other shards get the table's definition, and the home shard its rows too. */
function planTableAs(create: CreateTableAsStmt, sql: string | undefined, { catalog }: Subject): SchemaPlan {
  const plan = { kind: 'schema', moved: [], logins: false } as const;
  if (create.into?.skipData && sql) return { ...plan, elsewhere: sql, effects: 0 };
  const findings = analyze(create.query as Node, catalog);
  if (findings.ofKind('sharded').length > 0 || findings.ofKind('reference').some(({ written }) => written)) {
    throw unsupported(
      'filling a new table or a materialized view from a sharded table is not supported',
      'Create a table first, then use INSERT … SELECT.',
    );
  }
  const empty = { CreateTableAsStmt: { ...create, into: { ...create.into, skipData: true } } };
  const elsewhere = sql ? `${sql.replace(/\bwith\s+data$/i, '')} WITH NO DATA` : deparse(empty);
  return { ...plan, elsewhere, effects: findings.effects };
}

export function planSelectInto({ intoClause, ...select }: SelectStmt, subject: Subject): SchemaPlan {
  return planTableAs({ query: { SelectStmt: select }, into: intoClause, objtype: 'OBJECT_TABLE' }, undefined, subject);
}

function setsDefault(node: Node): boolean {
  if (!('AlterTableCmd' in node)) return false;
  const { subtype, def } = node.AlterTableCmd;
  return (
    subtype === 'AT_AddIdentity' || (subtype === 'AT_ColumnDefault' && contains(def, (inner) => 'FuncCall' in inner))
  );
}

function movedNames(node: Node, { catalog }: Subject): string[] {
  const nameOf = (range: RangeVar | undefined): string[] => (range?.relname === undefined ? [] : [range.relname]);
  if (!catalog.distributed) return [];
  // A write that was planned without the new default or trigger would let each shard or copy go its own way.
  const altered = 'AlterTableStmt' in node && contains(node, setsDefault) ? node.AlterTableStmt.relation : undefined;
  const range = 'CreateTrigStmt' in node ? node.CreateTrigStmt.relation : altered;
  if (range) {
    const kind = catalog.relation(relationName(range))?.kind;
    return kind === 'sharded' || kind === 'reference' ? nameOf(range) : [];
  }
  if ('ViewStmt' in node) return node.ViewStmt.replace ? nameOf(node.ViewStmt.view) : [];
  if ('AlterObjectSchemaStmt' in node) return nameOf(node.AlterObjectSchemaStmt.relation);
  if ('RenameStmt' in node && /^OBJECT_(TABLE|VIEW)$/.test(node.RenameStmt.renameType ?? '')) {
    return [...nameOf(node.RenameStmt.relation), node.RenameStmt.newname ?? ''];
  }
  if (!('DropStmt' in node) || !/^OBJECT_(TABLE|VIEW)$/.test(node.DropStmt.removeType ?? '')) return [];
  return (node.DropStmt.objects ?? []).flatMap((name) => stringsOf(itemsOf(name)).slice(-1));
}

function checkSupported(node: Node): void {
  if (('IndexStmt' in node && node.IndexStmt.concurrent) || ('DropStmt' in node && node.DropStmt.concurrent)) {
    throw unsupported(
      'CONCURRENTLY is not supported',
      'Leave it out. Writes to the table then wait for the statement.',
    );
  }
  if ('RenameStmt' in node && node.RenameStmt.renameType === 'OBJECT_DATABASE') {
    throw unsupported('renaming a database is not supported');
  }
  visit(node, (inner) => {
    if ('VariableSetStmt' in inner)
      checkSetting(inner.VariableSetStmt.name ?? '', textOf(inner.VariableSetStmt.args?.[0]));
    return true;
  });
  const stored = 'AlterRoleSetStmt' in node ? node.AlterRoleSetStmt.setstmt : undefined;
  const setting = 'AlterDatabaseSetStmt' in node ? node.AlterDatabaseSetStmt.setstmt : stored;
  if (setting) checkSetting(setting.name ?? '', textOf(setting.args?.[0]));
}

export function planSchema(node: Node, subject: Subject): SchemaPlan {
  checkSupported(node);
  const { text } = subject.scanned;
  if ('CreateTableAsStmt' in node) return planTableAs(node.CreateTableAsStmt, text, subject);
  if ('AlterTableStmt' in node) checkAlteration(node.AlterTableStmt, subject);
  // These run their functions on existing rows, or later where the planner does not look.
  if ('IndexStmt' in node || 'CreateDomainStmt' in node || 'AlterDomainStmt' in node) {
    analyzeExpression(node, subject.catalog);
  }
  const isAboutLogins =
    LOGIN_STATEMENTS.split(' ').includes(typeOf(node)) ||
    ('GrantStmt' in node && node.GrantStmt.objtype === 'OBJECT_DATABASE') ||
    ('RenameStmt' in node && node.RenameStmt.renameType === 'OBJECT_ROLE');
  return {
    kind: 'schema',
    elsewhere: text,
    moved: movedNames(node, subject),
    altered: alteredTable(node, subject),
    probe: 'AlterTableStmt' in node ? foreignKeyProbe(node.AlterTableStmt, subject) : undefined,
    logins: isAboutLogins,
    effects: 0,
  };
}
