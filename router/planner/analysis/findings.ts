import type { ColumnRef, Node, RangeVar, SelectStmt } from '@pgsql/types';
import { unsupported } from '../../../common/wire/sql-error.ts';
import type { CatalogView } from '../../catalog/catalog-view.ts';
import type { Relation } from '../../catalog/facts.ts';
import { Effect, type Effects, REWRITTEN } from '../effects.ts';
import { tooComplex } from '../syntax.ts';
import type { Columns, Level, Resolution } from './levels.ts';
import type { Constant, LiteralSlots, Value } from './values.ts';

/** Views and CTEs are read again at each use, which nesting can multiply. */
const MAX_RELATION_USES = 10_000;

/** One use of a table in a statement. */
export interface Occurrence {
  readonly relation: Relation;
  /** One for each of the table's columns. */
  readonly values: ReadonlyMap<string, Value>;
  readonly written: boolean;
  /** For an INSERT … VALUES whose shard keys are all constants: each row's key. */
  insertedKeys?: readonly (readonly Constant[])[];
}

/** A query's or a FROM item's columns and origin. */
export interface Rows extends Columns {
  /** The number of columns, where that is known although their names are not. */
  readonly width?: number;
  /** For a table or a view. */
  readonly schema?: string;
  /** The sharded tables of which it holds that each of these rows comes from rows of just one shard key. */
  readonly drivers: readonly Occurrence[];
}

/** An output column with `*` expanded. */
export interface Target {
  readonly name: string | undefined;
  readonly expression: Node;
}

export interface SelectFindings {
  readonly level: Level;
  /** Unset if a `*` could not be expanded. */
  readonly targets: readonly Target[] | undefined;
  /** Those of its rows before grouping, ordering and limits. */
  readonly fromDrivers: readonly Occurrence[];
}

/** All that is learnt from walking one statement, views and policies included. */
export class Findings {
  readonly catalog: CatalogView;
  readonly slots: LiteralSlots;
  readonly occurrences: Occurrence[] = [];
  readonly views = new Set<string>();
  readonly references = new Map<ColumnRef, Resolution>();
  /** References that name a schema, and would mean the same without it. */
  readonly overqualified = new Set<ColumnRef>();
  /** What each column reference means, in the order met. */
  readonly resolutions: Resolution[] = [];
  /** The columns of each table or view named in a FROM clause, and again if the walk came by it more than once. */
  readonly ranges = new Map<RangeVar, Columns[]>();
  readonly selects = new Map<SelectStmt, SelectFindings>();
  /** The views and tables whose definitions and policies are being read. */
  readonly expanding = new Set<Relation>();
  drivers: readonly Occurrence[] = [];
  /** How many columns the statement gives, if that is known. */
  width: number | undefined;
  effects: Effects = 0;
  /** How deep the walk is in queries below the statement's own. */
  nesting = 0;
  /** A volatile call that PostgreSQL might evaluate once, where each shard would evaluate its own. */
  nestedVolatile = false;
  locksReference = false;
  /** Uses a column that tells rows apart only within one shard. */
  usesRowAddress = false;
  /** Has a column reference that may belong to an enclosing query. */
  correlated = false;
  private uses = 0;

  constructor(catalog: CatalogView, slots: LiteralSlots) {
    this.catalog = catalog;
    this.slots = slots;
  }

  add(effects: Effects): void {
    const hidden = this.expanding.size > 0;
    if (effects & Effect.volatile && this.nesting > 0) this.nestedVolatile = true;
    this.effects |= hidden ? hide(effects) : effects;
  }

  has(effects: Effects): boolean {
    return (this.effects & effects) !== 0;
  }

  countUse(): void {
    if (++this.uses > MAX_RELATION_USES) throw tooComplex();
  }

  nested<Result>(walk: () => Result): Result {
    this.nesting++;
    const result = walk();
    this.nesting--;
    return result;
  }

  within<Result>(relation: Relation, walk: () => Result): Result {
    this.expanding.add(relation);
    const result = walk();
    this.expanding.delete(relation);
    return result;
  }

  ofKind(kind: Relation['kind']): Occurrence[] {
    return this.occurrences.filter(({ relation }) => relation.kind === kind);
  }
}

/** The effects of SQL that the router does not send itself, and so cannot rewrite. */
export function hide(effects: Effects): Effects {
  const time = effects & (Effect.time | Effect.statementTime) ? Effect.hiddenTime : 0;
  if (effects & Effect.setsConfig)
    throw unsupported('set_config in a view, policy or default is not supported', 'Call it in a statement of its own.');
  return (effects & ~REWRITTEN) | time;
}

export function keyOf({ relation, values }: Occurrence): Value[] {
  return relation.shardKey.map((name) => values.get(name) as Value);
}
