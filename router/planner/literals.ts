import type { A_Const, Node } from '@pgsql/types';
import { scanSync } from 'libpg-query';
import { KEY_TYPE_OIDS } from '../../common/keys/key-type.ts';
import type { Literal, ScannedStatement } from '../scanner/scanner.ts';
import { type LiteralSlots, UNTRACEABLE } from './analysis/values.ts';
import type { Anchor, Template } from './plan.ts';
import { contains, itemsOf, resTargets, selectOf, visit } from './syntax.ts';

const MAX_TEMPLATE_LITERALS = 100;
const MAX_INT4 = 2 ** 31 - 1;

/** The parser counts bytes, and the scanner characters. */
function characterOffsets(text: string): (byte: number) => number {
  const size = Buffer.byteLength(text);
  if (size === text.length) return (byte) => byte;
  const offsets = new Uint32Array(size + 1);
  let byte = 0;
  let offset = 0;
  for (const character of text) {
    byte += Buffer.byteLength(character);
    offset += character.length;
    offsets[byte] = offset;
  }
  return (at) => offsets[at] as number;
}

/** The number of literals that end at or before an offset. */
function literalsBefore(literals: readonly Literal[], offset: number): number {
  let first = 0;
  for (let last = literals.length; first < last; ) {
    const middle = (first + last) >> 1;
    if ((literals[middle] as Literal).end <= offset) first = middle + 1;
    else last = middle;
  }
  return first;
}

export function literalSlots(tree: Node, { text, literals }: ScannedStatement): LiteralSlots {
  const slots = new Map<A_Const, { index: number; negated: boolean }>();
  const offsetOf = characterOffsets(text);
  visit(tree, (node) => {
    if (!('A_Const' in node)) return true;
    const start = offsetOf(node.A_Const.location ?? 0);
    const index = literalsBefore(literals, start);
    const literal = literals[index];
    if (literal?.start === start) slots.set(node.A_Const, { index, negated: false });
    else if (text[start] === '-') {
      const isPlain = literal && text.slice(start + 1, literal.start).trim() === '';
      slots.set(node.A_Const, { index: isPlain ? index : UNTRACEABLE, negated: true });
    }
    return false;
  });
  return slots;
}

function typeOfLiteral({ kind, value }: Literal): number {
  if (kind === 'string') return 0;
  if (kind === 'decimal') return KEY_TYPE_OIDS.numeric;
  return Number(value) <= MAX_INT4 ? KEY_TYPE_OIDS.int4 : KEY_TYPE_OIDS.int8;
}

/** Where PostgreSQL gives a parameter just the type and meaning that it gives a literal. */
function replaceableNodes(tree: Node): (Node | undefined)[] {
  const nodes: (Node | undefined)[] = [];
  visit(tree, (node) => {
    if ('A_Expr' in node && node.A_Expr.kind === 'AEXPR_OP') {
      const { lexpr, rexpr } = node.A_Expr;
      if (lexpr && 'ColumnRef' in lexpr) nodes.push(rexpr);
      if (rexpr && 'ColumnRef' in rexpr) nodes.push(lexpr);
    }
    if ('UpdateStmt' in node) nodes.push(...resTargets(node.UpdateStmt.targetList).map(({ val }) => val));
    if ('InsertStmt' in node) nodes.push(...(selectOf(node.InsertStmt.selectStmt)?.valuesLists ?? []).flatMap(itemsOf));
    return true;
  });
  return nodes;
}

/** These clauses match expressions with each other, which different parameters never do. */
function matchesExpressions(node: Node): boolean {
  if ('InsertStmt' in node) return node.InsertStmt.onConflictClause?.infer?.whereClause !== undefined;
  const select = selectOf(node);
  return 'IndexElem' in node
    ? node.IndexElem.expr !== undefined
    : Boolean(select?.groupClause ?? select?.distinctClause);
}

export function templateOf(
  tree: Node,
  { text, literals }: ScannedStatement,
  slots: LiteralSlots,
): Template | undefined {
  if (literals.length === 0 || literals.length > MAX_TEMPLATE_LITERALS) return undefined;
  if (contains(tree, (node) => 'ParamRef' in node || matchesExpressions(node))) return undefined;
  const types = literals.map(typeOfLiteral);
  const replaceable = new Set<number>();
  for (const node of replaceableNodes(tree)) {
    const slot = node && 'A_Const' in node ? slots.get(node.A_Const) : undefined;
    // The least value of a type fits in it although its negation does not.
    if (slot && (!slot.negated || types[slot.index] === KEY_TYPE_OIDS.int4)) replaceable.add(slot.index);
  }
  if (!literals.every((_, index) => replaceable.has(index))) return undefined;
  const pieces = literals.map(
    ({ start }, index) => `${text.slice(literals[index - 1]?.end ?? 0, start)} $${index + 1} `,
  );
  return { sql: pieces.join('') + text.slice(literals.at(-1)?.end), types };
}

export function offsetAt([literal, offset]: Anchor, literals: readonly Literal[]): number {
  return (literals[literal]?.end ?? 0) + offset;
}

/** Where each row of an INSERT's VALUES list starts and ends. Undefined if the list itself is in parentheses. */
export function rowExtents({ text, literals }: ScannedStatement, rowCount: number): [Anchor, Anchor][] | undefined {
  const offsetOf = characterOffsets(text);
  const anchor = (byte: number): Anchor => {
    const literal = literalsBefore(literals, offsetOf(byte)) - 1;
    return [literal, offsetOf(byte) - (literals[literal]?.end ?? 0)];
  };
  const tokens = scanSync(text).tokens.filter(({ tokenName }) => !tokenName.includes('COMMENT'));
  const rows: [Anchor, Anchor][] = [];
  let depth = 0;
  let start: number | undefined;
  for (const [index, token] of tokens.entries()) {
    const before = tokens[index - 1]?.text.toLowerCase();
    if (token.text === '(' && depth++ === 0 && before === (rows.length === 0 ? 'values' : ',')) start = token.start;
    if (token.text !== ')' || --depth > 0 || start === undefined) continue;
    if (rows.push([anchor(start), anchor(token.end)]) === rowCount) return rows;
    start = undefined;
  }
  return undefined;
}
