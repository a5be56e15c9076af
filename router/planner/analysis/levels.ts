import type { ColumnRef, CommonTableExpr } from '@pgsql/types';
import { namesOf } from '../syntax.ts';
import { Value } from './values.ts';

/** A column that a FROM item or a query offers. */
export interface Output {
  readonly name: string | undefined;
  readonly value: Value;
  /** The name of the FROM item, by which the column can be written. */
  readonly source?: string;
}

/** `open` means that there may be more columns, or other names, than the planner can tell. */
export interface Columns {
  readonly outputs: readonly Output[];
  readonly open: boolean;
}

export interface Source extends Columns {
  readonly alias: string | undefined;
  /** Set for a table without an alias, whose columns may be written with its schema. */
  readonly schema?: string;
  /** Its rows come in part from a reference table. */
  readsReference?: boolean;
}

export const UNKNOWN_COLUMNS: Columns = { outputs: [], open: true };

export interface Cte {
  readonly definition: CommonTableExpr;
  /** Where its body is read at each use. Unset for one that is recursive or writes, which is read once. */
  readonly level?: Level;
}

export type Resolution =
  | { readonly kind: 'column'; readonly output: Output; readonly level: Level }
  /** A whole row, a system column, or a column of an open source. */
  | { readonly kind: 'other'; readonly level: Level }
  /** It may belong to this level or to one outside it. */
  | { readonly kind: 'uncertain'; readonly level: Level }
  | { readonly kind: 'outside' };

const SYSTEM_COLUMNS = new Set(['ctid', 'tableoid', 'xmin', 'xmax', 'cmin', 'cmax']);

/** The names that are in scope in one query, and what was seen there. */
export class Level {
  readonly parent: Level | undefined;
  readonly depth: number;
  readonly ctes = new Map<string, Cte>();
  /** Reachable by a qualified name. */
  sources: Source[] = [];
  /** Reachable by a column's name alone. */
  visible: Columns[] = [];
  aggregates = false;
  windows = false;
  returnsSets = false;
  /** A subquery holds an aggregate that may belong to this level. */
  irregular = false;

  constructor(parent?: Level) {
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  cte(name: string): Cte | undefined {
    return this.ctes.get(name) ?? this.parent?.cte(name);
  }

  resolve(reference: ColumnRef): Resolution {
    const names = namesOf(reference.fields);
    const name = names.at(-1);
    const found = names.length === 1 ? this.unqualified(name) : this.qualified(names.at(-3), names.at(-2), name);
    return found ?? this.parent?.resolve(reference) ?? { kind: 'outside' };
  }

  private unqualified(name: string | undefined): Resolution | undefined {
    const matches = this.visible.flatMap(({ outputs }) => outputs.filter((output) => output.name === name));
    const [output] = matches;
    if (name === undefined || matches.length > 1) return { kind: 'other', level: this };
    if (output) return { kind: 'column', output, level: this };
    if (this.visible.some(({ open }) => open)) return { kind: 'uncertain', level: this };
    if (SYSTEM_COLUMNS.has(name) && this.sources.length > 0) return { kind: 'other', level: this };
    return this.sources.some(({ alias }) => alias === name) ? { kind: 'uncertain', level: this } : undefined;
  }

  private qualified(
    schema: string | undefined,
    alias: string | undefined,
    name: string | undefined,
  ): Resolution | undefined {
    const [source, ...namesakes] = this.sources.filter(
      (candidate) => candidate.alias === alias && (schema === undefined || schema === candidate.schema),
    );
    if (!source) return undefined;
    const output = name === undefined ? undefined : source.outputs.find((candidate) => candidate.name === name);
    return output && namesakes.length === 0 ? { kind: 'column', output, level: this } : { kind: 'other', level: this };
  }
}

/** Gives columns the names of an alias such as `t (a, b)`. */
export function renamed({ outputs, open }: Columns, names: readonly string[]): Columns {
  if (names.length === 0) return { outputs, open };
  if (open) return { outputs: names.map((name) => ({ name, value: new Value() })), open };
  return { outputs: outputs.map((output, index) => ({ ...output, name: names[index] ?? output.name })), open };
}
