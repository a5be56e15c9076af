import type { Slice } from '../../common/slices.ts';

export interface ColumnFacts {
  readonly name: string;
  readonly typeName: string;
  readonly typmod: number;
  /** As SQL, without domain or length, so that casting to it loses nothing that assignment would refuse. */
  readonly baseType: string;
  /** Columns of one family are equal only if they hash alike. Null for a column that could not be a shard key. */
  readonly family: string | null;
  readonly declaredType: string;
  /** Its type holds others with a length, so that a cast to it cuts what assignment would refuse. */
  readonly castTruncates: boolean;
  readonly identity: boolean;
  readonly generated: boolean;
  readonly identityAlways: boolean;
  readonly default: string | null;
}

export type RelationKind = 'standard' | 'sharded' | 'reference' | 'view' | 'system';

export interface Relation {
  readonly schema: string;
  readonly name: string;
  readonly kind: RelationKind;
  readonly columns: readonly ColumnFacts[];
  readonly shardKey: readonly string[];
  readonly collocation: number | null;
  readonly slices: readonly Slice[];
  /** The query of a view or materialized view. */
  readonly definition: string | null;
  /** It is a view whose query may be put in its place, since that changes neither rights nor row security. */
  readonly readsAsCaller: boolean;
  readonly uniqueKeys: readonly (readonly string[])[];
  /** The expressions of its row security policies. */
  readonly policies: readonly string[];
  /** Words that the triggers, rules and checks run by a write use. */
  readonly usedByWrites: readonly string[];
  /** Tables that a write may change through foreign key actions or inheritance. */
  readonly cascades: readonly string[];
  /** Tables that a write may read to check foreign keys. */
  readonly checks: readonly string[];
  /** Whether a write fires a user's trigger on a reference table. */
  readonly firesTriggers: boolean;
}

export interface Routine {
  readonly origin: 'builtin' | 'tranche' | 'user';
  /** `pg_proc.prokind`: function, procedure, aggregate or window function. */
  readonly kind: 'f' | 'p' | 'a' | 'w';
  readonly volatility: 'i' | 's' | 'v';
  readonly takesDomain: boolean;
  readonly returnsSet: boolean;
  readonly language: string;
  readonly source: string | null;
  readonly uses: readonly string[];
}

/** Everything that has one name, in any schema. */
export interface Word {
  readonly relations: readonly {
    readonly kind: RelationKind;
    readonly uses: readonly string[];
    readonly usedByWrites: readonly string[];
  }[];
  readonly routines: readonly Routine[];
  readonly isSchema: boolean;
  /** The default expressions of domains. */
  readonly typeDefaults: readonly string[];
  readonly operatorFunctions: readonly string[];
}

export interface RelationName {
  readonly schema: string | null;
  readonly name: string;
}

export interface Questions {
  readonly relations: readonly RelationName[];
  readonly words: readonly string[];
}

export interface Answers {
  readonly version: number;
  readonly shards: readonly number[];
  /** Whether the database has any sharded or reference table. */
  readonly distributed: boolean;
  /** Whether any constraint may be checked as late as the commit. */
  readonly deferrable: boolean;
  readonly serverMajor: number;
  readonly relations: readonly (Relation | null)[];
  readonly words: readonly Word[];
}
