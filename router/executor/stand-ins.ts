import { KEY_TYPE_OIDS } from '../../common/keys/key-type.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { Format } from '../../common/wire/frontend-messages.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { PlanCache } from '../catalog/scopes.ts';
import { effectsOf } from '../planner/planner.ts';
import { withSizesParameter, withStatementTimeParameter, withTimeParameter } from '../planner/rewrites.ts';
import type { Attempt } from './attempt.ts';
import { onlyReads } from './route.ts';
import { type Bound, bind, ownStatement, withMoreValues } from './statement.ts';

const JSONB_OID = 3802;

/** Something that one shard cannot know by itself, and that the router passes to a statement as one more parameter. */
export interface Supply {
  readonly name: string;
  readonly typeOid: number;
  rewrite(sql: string, parameter: number): string;
  fetch(attempt: Attempt): Promise<string>;
}

export const TIME: Supply = {
  name: 'the current time',
  typeOid: KEY_TYPE_OIDS.timestamptz,
  rewrite: withTimeParameter,
  fetch({ connection, prepared }) {
    // A write's time must also be the one that its defaults get, which comes from its transaction.
    if (!onlyReads(effectsOf(prepared.plan))) connection.begin(true);
    if (connection.transaction) connection.transaction.version = prepared.scope.catalog.version;
    return connection.time();
  },
};

export const STATEMENT_TIME: Supply = {
  ...TIME,
  name: "the statement's time",
  rewrite: withStatementTimeParameter,
  async fetch({ connection }) {
    const sql = `SELECT pg_catalog.to_json(pg_catalog.statement_timestamp()) OPERATOR(pg_catalog.#>>) '{}'`;
    return (await connection.ask(connection.anyShard, sql)).value;
  },
};

export const SIZES: Supply = {
  name: 'the sizes of tables',
  typeOid: JSONB_OID,
  rewrite: withSizesParameter,
  async fetch({ connection, prepared }) {
    const others = prepared.scope.catalog.shards.filter((shard) => shard !== HOME_SHARD);
    const sizes: string[] = [];
    for (const shard of others) sizes.push((await connection.ask(shard, 'SELECT tranche.sizes()')).value);
    return `[${sizes.join()}]`;
  },
};

/** The attempt's statement, calling stand-ins that are given what is supplied. */
export async function supplied(attempt: Attempt, supply: Supply, { rewrites }: PlanCache): Promise<Bound> {
  const { bound, prepared } = attempt;
  const { plan } = prepared;
  if (plan.kind === 'copy-out' || plan.kind === 'copy-in') {
    throw unsupported(`a COPY that uses ${supply.name} of several shards is not supported`, 'Use SELECT.');
  }
  const { text, literals } = bound.statement.scanned;
  // With its template, one rewriting serves every statement of the shape.
  const template = plan.kind === 'route' && bound.binding.values.length === 0 ? plan.template : undefined;
  const binding = template ? { ...bound.binding, values: literals.map(({ value }) => value) } : bound.binding;
  const types = template?.types ?? binding.values.map((_, index) => attempt.resolvedTypes[index] ?? 0);
  const key = `${supply.name} ${types.length} ${template?.sql ?? text}`;
  const sql = rewrites.get(key) ?? supply.rewrite(template?.sql ?? text, types.length + 1);
  rewrites.set(key, sql);
  const statement = ownStatement(sql, [...types, supply.typeOid]);
  return bind(statement, withMoreValues(binding, [await supply.fetch(attempt)], Format.text));
}
