import type { A_Const, Node, TypeName } from '@pgsql/types';
import { KEY_TYPE_OIDS, type KeyTypeName } from '../../../common/keys/key-type.ts';
import { stringsOf, textOf } from '../syntax.ts';

/** A value that is known once a statement's literals and parameters are. */
export type Constant = (
  | { readonly from: 'text'; readonly value: string | null; readonly typeOid: number }
  | { readonly from: 'literal'; readonly index: number; readonly negated: boolean; readonly typeOid: number }
  /** `typeOid` is the type that the statement casts the parameter to, or 0. */
  | { readonly from: 'parameter'; readonly index: number; readonly typeOid: number }
) & {
  /** It is an array, and stands for each of its elements. */
  readonly spread?: boolean;
  /** As the statement that was planned wrote it. */
  readonly node: Node;
};

/** Which of the statement's literals a node came from. Constants not listed are the same for its whole shape. */
export type LiteralSlots = ReadonlyMap<A_Const, { readonly index: number; readonly negated: boolean }>;

/**
 * A column at one place in a query. Rows matter to the answer only where it equals one of its `constants` lists,
 * and only where it equals each value that it `follows`.
 */
export class Value {
  readonly family: string | null;
  readonly follows: Value[] = [];
  readonly constants: (readonly Constant[])[] = [];

  constructor(family: string | null = null) {
    this.family = family;
  }

  follow(other: Value): void {
    if (this.family !== null && this.family === other.family) this.follows.push(other);
  }

  /** This value, and all that it follows directly or not. */
  leaders(): Set<Value> {
    const found = new Set<Value>([this]);
    for (const value of found) for (const next of value.follows) found.add(next);
    return found;
  }

  /** The shortest list of constants that this value is confined to. */
  choices(): readonly Constant[] | undefined {
    const cost = (list: readonly Constant[]): number => (list[0]?.spread ? Number.MAX_SAFE_INTEGER : list.length);
    const lists = [...this.leaders()].flatMap((value) => value.constants);
    return lists.sort((a, b) => cost(a) - cost(b))[0];
  }
}

const INTEGER_OIDS: readonly number[] = [KEY_TYPE_OIDS.int2, KEY_TYPE_OIDS.int4, KEY_TYPE_OIDS.int8];

export function isIntegerType(oid: number): boolean {
  return INTEGER_OIDS.includes(oid);
}

function keyTypeOid(type: TypeName | undefined, array: boolean): number | undefined {
  const names = stringsOf(type?.names);
  if (type?.typmods || Boolean(type?.arrayBounds) !== array) return undefined;
  if (names.length > 1 && names[0] !== 'pg_catalog') return undefined;
  const name = names.at(-1) ?? '';
  return Object.hasOwn(KEY_TYPE_OIDS, name) ? KEY_TYPE_OIDS[name as KeyTypeName] : undefined;
}

function ownType({ ival, fval, boolval }: A_Const): number {
  if (boolval) return KEY_TYPE_OIDS.bool;
  if (ival) return KEY_TYPE_OIDS.int8;
  if (!fval) return 0;
  const digits = /^-?(\d+)$/.exec(fval.fval ?? '')?.[1];
  return digits !== undefined && BigInt(digits) < 2n ** 63n ? KEY_TYPE_OIDS.int8 : KEY_TYPE_OIDS.numeric;
}

export function constantOf(node: Node | undefined, slots: LiteralSlots, array = false): Constant | undefined {
  if (!node) return undefined;
  if ('ParamRef' in node) return { from: 'parameter', index: (node.ParamRef.number ?? 0) - 1, typeOid: 0, node };
  if ('A_Const' in node) {
    const slot = slots.get(node.A_Const);
    const typeOid = ownType(node.A_Const);
    if (slot?.index === UNTRACEABLE || node.A_Const.bsval) return undefined;
    return slot
      ? { from: 'literal', ...slot, typeOid, node }
      : { from: 'text', value: textOf(node) ?? null, typeOid, node };
  }
  if (!('TypeCast' in node)) return undefined;
  const inner = constantOf(node.TypeCast.arg, slots, array);
  const typeOid = keyTypeOid(node.TypeCast.typeName, array);
  if (!inner || typeOid === undefined) return undefined;
  // Any other cast may change the value, as 7.5::integer does.
  const keepsValue = inner.typeOid === 0 || (isIntegerType(inner.typeOid) && isIntegerType(typeOid));
  return keepsValue ? { ...inner, typeOid, node } : undefined;
}

/** The slot of a constant that the grammar computed from a literal, as in `-(5)`. */
export const UNTRACEABLE = -1;

export function constantsOf(nodes: readonly Node[], slots: LiteralSlots): Constant[] | undefined {
  const constants = nodes.map((node) => constantOf(node, slots));
  return constants.every((constant) => constant !== undefined) ? constants : undefined;
}
