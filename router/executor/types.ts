import { arrayText } from '../../common/sql-text.ts';
import { type Binding, Format, formatAt } from '../../common/wire/frontend-messages.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { Prepared, Scope, TypeFacts } from '../catalog/scopes.ts';
import type { Settings } from '../session/settings.ts';
import type { Connection } from '../transaction/connection.ts';

/** OIDs from here on are given out by each shard for itself. */
export const FIRST_USER_OID = 16384;

const TYPE_FACTS = `SELECT pg_catalog.format_type(t.oid, asked.typmod), t.typcategory IN ('A', 'C')
  FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.oid[]), pg_catalog.unnest($2::pg_catalog.int4[]))
    WITH ORDINALITY asked (oid, typmod, position)
  LEFT JOIN pg_catalog.pg_type t ON t.oid = asked.oid ORDER BY position`;

export interface TypeUse {
  readonly typeOid: number;
  readonly typmod: number;
}

export async function typeFacts(connection: Connection, scope: Scope, uses: readonly TypeUse[]): Promise<TypeFacts[]> {
  const keyOf = ({ typeOid, typmod }: TypeUse): string => `${typeOid}:${typmod}`;
  const missing = uses.filter((use) => !scope.types.has(keyOf(use)));
  if (missing.length > 0) {
    const lists = [missing.map(({ typeOid }) => String(typeOid)), missing.map(({ typmod }) => String(typmod))];
    const { rows } = await connection.ask(scope.shard, TYPE_FACTS, lists.map(arrayText));
    for (const [index, use] of missing.entries()) {
      scope.types.set(keyOf(use), { name: rows[index]?.[0] ?? '', isContainer: rows[index]?.[1] === 't' });
    }
  }
  return uses.map((use) => scope.types.get(keyOf(use)) as TypeFacts);
}

export function hasUserTypes(oids: readonly number[]): boolean {
  for (const oid of oids) if (oid >= FIRST_USER_OID) return true;
  return false;
}

/** The OIDs that a shard has for the types that clients know by the home shard's. */
export async function typesOn(
  connection: Connection,
  scope: Scope,
  shard: number,
  oids: readonly number[],
): Promise<readonly number[]> {
  if (shard === scope.shard || !hasUserTypes(oids)) return oids;
  const mapped: number[] = [];
  for (const typeOid of oids) {
    const key = `${shard}:${typeOid}`;
    if (typeOid >= FIRST_USER_OID && !scope.oids.has(key)) {
      const [facts] = await typeFacts(connection, scope, [{ typeOid, typmod: -1 }]);
      const found = await connection.ask(shard, 'SELECT $1::pg_catalog.regtype::pg_catalog.oid', [facts?.name ?? '']);
      scope.oids.set(key, Number(found.value));
    }
    mapped.push(scope.oids.get(key) ?? typeOid);
  }
  return mapped;
}

/** The binary form of an array or a composite holds type OIDs, which clients know only as the home shard has them. */
export async function requirePortableBinary(
  connection: Connection,
  { resultFormats }: Binding,
  { plan, description, scope }: Prepared,
): Promise<void> {
  const answersFromHome =
    plan.kind === 'route'
      ? plan.to === 'home' || (plan.to === 'any' && connection.anyShard === scope.shard)
      : plan.kind === 'combine' || plan.kind === 'schema' || plan.kind === 'set-config';
  if (answersFromHome) return;
  const isUsersBinary = ({ typeOid }: TypeUse, index: number): boolean =>
    typeOid >= FIRST_USER_OID && formatAt(resultFormats, index) === Format.binary;
  const facts = await typeFacts(connection, scope, description?.columns?.filter(isUsersBinary) ?? []);
  const container = facts.find(({ isContainer }) => isContainer);
  if (container)
    throw unsupported(`type ${container.name} cannot be returned from a shard in binary format`, 'Ask for it as text.');
}

const ALWAYS_EXACT = /^(smallint|integer|bigint|numeric|text|character|bpchar|boolean|uuid|date\b|json|bytea)/;

/** Values travel between shards as text, which these two settings can make ambiguous or rounded. */
export function requireExactText(settings: Settings, typeNames: readonly string[]): void {
  const isExact =
    /^iso/i.test(settings.get('datestyle') ?? 'ISO') && Number(settings.get('extra_float_digits') ?? 1) > 0;
  const inexact = isExact ? undefined : typeNames.find((name) => !ALWAYS_EXACT.test(name));
  if (inexact === undefined) return;
  throw unsupported(
    `values of type ${inexact} cannot move between shards with these settings`,
    'Set DateStyle to ISO, and extra_float_digits to 1 or more.',
  );
}
