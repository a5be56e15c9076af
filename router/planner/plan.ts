import type { KeyType, KeyUse } from '../../common/keys/key-type.ts';
import type { Slice } from '../../common/slices.ts';
import type { Access } from '../../common/transactions/footprint.ts';
import type { ColumnFacts, Relation } from '../catalog/facts.ts';
import type { CopyFormat } from '../copy/splitter-types.ts';
import type { Constant } from './analysis/values.ts';
import type { Effects } from './effects.ts';

/** The shard keys that one use of a table is confined to. */
export interface Pin {
  readonly slices: readonly Slice[];
  readonly types: readonly KeyType[];
  readonly use: KeyUse;
  readonly keys: readonly (readonly Constant[])[];
}

/** A footprint, but for the keys, which come from `pins` when a statement's values are known. */
export interface Reach {
  readonly pins: readonly Pin[];
  readonly accesses: readonly (Access & { readonly pin?: number })[];
  readonly oneRow: boolean;
  readonly effects: Effects;
}

/** The shards that one query goes to: those of its `shards` that own a key of its pin, if it has one. */
export interface Spread {
  readonly shards: readonly number[];
  readonly pin: Pin | undefined;
}

/** The statement with parameters in place of its literals, so that one prepared statement serves its whole shape. */
export interface Template {
  readonly sql: string;
  readonly types: readonly number[];
}

/** Passes the statement to one shard. With pins that lead to several, it is planned again as spread. */
export interface RoutePlan {
  readonly kind: 'route';
  readonly to: 'home' | 'any' | 'pins';
  readonly reach: Reach;
  readonly isSelect: boolean;
  /** Its best plan is the same whatever its values. */
  readonly isPointAccess: boolean;
  readonly template?: Template;
  /** It can be run another way when its shard's clock is not the transaction's. */
  readonly isInsert?: boolean;
  readonly declares?: { readonly cursor: string; readonly query: string };
}

/** Passes a SELECT to several shards, and concatenates their rows or adds up their counts and integer sums. */
export interface ScanPlan {
  readonly kind: 'scan';
  readonly merge: 'concatenate' | 'add';
  readonly spread: Spread;
  readonly reach: Reach;
}

export interface Input {
  readonly sql: string;
  readonly spread: Spread;
}

/** Runs each input on its shards, then has the home shard finish the query from their rows. */
export interface CombinePlan {
  readonly kind: 'combine';
  readonly inputs: readonly Input[];
  /** The final query: SQL, and between its pieces the numbers of the inputs that go there. */
  readonly final: readonly (string | number)[];
  readonly reach: Reach;
}

/** An UPDATE, DELETE or INSERT … SELECT that each shard runs on its own rows. */
export interface ScatterPlan {
  readonly kind: 'scatter';
  /** Also says when it has its snapshot. */
  readonly sql: string;
  /** For an UPDATE of listed keys: a query that locks its rows. */
  readonly lockSql?: string;
  readonly spread: Spread;
  readonly table: number;
  readonly reach: Reach;
}

/** A place in any statement of one shape: so many characters after the end of a literal, or after the start (-1). */
export type Anchor = readonly [literal: number, offset: number];

/** An INSERT … VALUES whose rows go to their shards as they were written. */
export interface SplitInsertPlan {
  readonly kind: 'split-insert';
  readonly pin: Pin;
  readonly rows: readonly (readonly [start: Anchor, end: Anchor])[];
  readonly reach: Reach;
}

export interface Destination {
  readonly relation: Relation;
  readonly keyTypes: readonly KeyType[];
  /** Reference tables to lock, for reading and for writing. */
  readonly copies?: { readonly read: readonly number[]; readonly written: readonly number[] };
}

/** An INSERT whose rows are computed once, defaults included, and then sent to their shards. */
export interface EvaluatedInsertPlan {
  readonly kind: 'evaluated-insert';
  readonly source: string;
  readonly columns: readonly ColumnFacts[];
  /** Takes one array for each column, as parameters after the statement's own. */
  readonly sql: string;
  readonly destination: Destination;
  readonly reach: Reach;
}

/** An UPDATE or DELETE that gives the same result on every copy of a reference table. */
export interface ReferenceWritePlan {
  readonly kind: 'reference-write';
  readonly destination: Destination;
  readonly reach: Reach;
}

export interface CopyInPlan {
  readonly kind: 'copy-in';
  /** Has the filled columns first in its column list. */
  readonly sql: string;
  /** Unset if the rows need not be read. */
  readonly format: CopyFormat | undefined;
  readonly columns: readonly ColumnFacts[];
  /** Columns that the client leaves out, and whose defaults must be computed once. */
  readonly filled: readonly ColumnFacts[];
  readonly destination: Destination | undefined;
  readonly reach: Reach;
}

export interface CopyOutPlan {
  readonly kind: 'copy-out';
  readonly query: RoutePlan | ScanPlan | CombinePlan;
  readonly framing: 'rows' | 'header' | 'binary';
  /** What surrounds the query in the statement. */
  readonly around: readonly [before: string, after: string];
}

/** Runs on the home shard and then on all others, in one transaction. */
export interface SchemaPlan {
  readonly kind: 'schema';
  /** What the other shards run. Unset for a call that converts a table, which only asks for that. */
  readonly elsewhere: string | undefined;
  /** The names that will no longer lead to the same rows. */
  readonly moved: readonly string[];
  /** A table, as SQL, that must come out the same on all shards. */
  readonly altered?: string;
  /** Tried first, so that a foreign key that shards cannot enforce is refused as such, and not for a missing row. */
  readonly probe?: string;
  readonly logins: boolean;
  readonly effects: Effects;
}

/** VACUUM, LOCK and the like, which every shard does for its own rows. */
export interface EveryShardPlan {
  readonly kind: 'every-shard';
  readonly locks: boolean;
  readonly homeOnly: boolean;
}

/** A statement that calls set_config, rewritten to say what it set. */
export interface SetConfigPlan {
  readonly kind: 'set-config';
  readonly sql: string;
  readonly reach: Reach;
}

export type Isolation = 'read committed' | 'repeatable read' | 'serializable';

export interface Characteristics {
  readonly isolation?: Isolation;
  readonly readOnly?: boolean;
  readonly deferrable?: boolean;
}

/** What a session does without the catalog. */
export type SessionPlan =
  | { readonly kind: 'begin'; readonly tag: string; readonly characteristics: Characteristics }
  | { readonly kind: 'end'; readonly commit: boolean; readonly chain: boolean }
  | { readonly kind: 'savepoint'; readonly verb: 'SAVEPOINT' | 'RELEASE' | 'ROLLBACK'; readonly name: string }
  | { readonly kind: 'set-transaction'; readonly characteristics: Characteristics }
  | { readonly kind: 'set-constraints' }
  | { readonly kind: 'set'; readonly names: readonly string[]; readonly local: boolean }
  | { readonly kind: 'reset'; readonly name: string | undefined; readonly local: boolean; readonly tag: string }
  | { readonly kind: 'show' }
  | { readonly kind: 'discard'; readonly what: string }
  | { readonly kind: 'deallocate'; readonly name: string | undefined }
  | { readonly kind: 'cursor'; readonly name: string | undefined; readonly closes: boolean };

export type CatalogPlan =
  | RoutePlan
  | ScanPlan
  | CombinePlan
  | ScatterPlan
  | SplitInsertPlan
  | EvaluatedInsertPlan
  | ReferenceWritePlan
  | CopyInPlan
  | CopyOutPlan
  | SchemaPlan
  | EveryShardPlan
  | SetConfigPlan;

/**
 * Each mode gives up on the plan of the one before: `route` when its keys lead to several shards, and `spread` when
 * an INSERT's keys or defaults must first be computed by PostgreSQL.
 */
export type Mode = 'route' | 'spread' | 'evaluate';
