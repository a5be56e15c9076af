import { isDeepStrictEqual } from 'node:util';
import type { Node } from '@pgsql/types';
import { Deparser } from 'pgsql-deparser';
import { unsupported } from '../../common/wire/sql-error.ts';
import { parseStatement, stringsOf, typeOf } from './syntax.ts';

const INCIDENTAL_FIELD = /location$|list_(start|end)$/;
const OPERATIONS = new Set(['A_Expr', 'BoolExpr', 'NullTest', 'BooleanTest', 'CollateClause', 'SubLink']);

/** A tree without what only records how it was written. */
export function essence(tree: unknown): unknown {
  if (Array.isArray(tree)) return tree.map(essence);
  if (typeof tree !== 'object' || tree === null) return tree;
  // The grammar qualifies a type's name for some of its spellings only.
  const isBuiltinType = 'typemod' in tree && 'names' in tree && stringsOf(tree.names as Node[])[0] === 'pg_catalog';
  return Object.fromEntries(
    Object.entries(isBuiltinType ? { ...tree, names: (tree.names as Node[]).slice(1) } : tree)
      .filter(([field, value]) => value !== undefined && !INCIDENTAL_FIELD.test(field))
      .filter(([, value]) => !Array.isArray(value) || value.length > 0)
      .map(([field, value]) => [field, essence(value)]),
  );
}

/** For where the library leaves out parentheses that precedence needs. */
class ParenthesizingDeparser extends Deparser {
  override visit(...[node, context]: Parameters<Deparser['visit']>): string {
    const sql = super.visit(node, context);
    return OPERATIONS.has(typeOf(node as Node)) ? `(${sql})` : sql;
  }
}

/** Writes a tree as SQL, and proves by parsing it again that it still says the same. */
export function deparse(statement: Node): string {
  const meaning = essence(statement);
  for (const Writer of [Deparser, ParenthesizingDeparser]) {
    try {
      const sql = new Writer(statement as ConstructorParameters<typeof Deparser>[0], { pretty: false }).deparseQuery();
      if (isDeepStrictEqual(essence(parseStatement(sql)), meaning)) return sql;
    } catch (error) {
      if (error instanceof RangeError) throw error;
    }
  }
  throw unsupported(
    'this statement uses syntax that cannot be rewritten for several shards',
    'Simplify it, or restrict it to one shard key.',
  );
}
