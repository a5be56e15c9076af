import { RUN_ACTIONS } from '../../common/link/steps.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { encodeBinding, Format } from '../../common/wire/frontend-messages.ts';
import { SqlError, unsupported } from '../../common/wire/sql-error.ts';
import { Effect } from '../planner/effects.ts';
import type { CombinePlan } from '../planner/plan.ts';
import { reachWithoutTables } from '../planner/reach.ts';
import { footprintOf, shardsOf } from '../planner/routing.ts';
import { eachMessage, Relay } from '../shards/receivers.ts';
import type { Attempt, Job, Outcome, Terms } from './attempt.ts';
import { Budget } from './budget.ts';
import { ColumnArrays, TEXT_ARRAY_OID } from './column-arrays.ts';
import { newPortalName, opening, ShardPortals } from './cursors.ts';
import { readTogether } from './snapshots.ts';
import { withMoreValues } from './statement.ts';
import { FIRST_USER_OID, requireExactText, typeFacts } from './types.ts';

/** PostgreSQL accepted the statement as written, so an error of this kind comes from the way in which it was split. */
export function asRefusal(error: unknown): unknown {
  if (!(error instanceof SqlError) || !error.code.startsWith('42') || error.fields.where) return error;
  if (error.code === '42501') return error;
  return unsupported(
    `this query cannot be split between shards (${error.message})`,
    'Simplify it, or restrict it to one shard key.',
  );
}

async function describeInputs(attempt: Attempt, plan: CombinePlan): Promise<readonly (readonly string[])[]> {
  const { prepared, connection, executor } = attempt;
  const inputTypes: string[][] = [];
  for (const { sql } of plan.inputs) {
    const { columns = [] } = await executor.preparer.describe(sql, attempt.resolvedTypes, prepared.scope);
    const names = (await typeFacts(connection, prepared.scope, columns)).map(({ name }) => name);
    const pseudo = names.find((name) => /^(record(\[\])?|anyarray)$/.test(name));
    if (pseudo)
      throw unsupported(`values of type ${pseudo} cannot move between shards`, 'Select their fields instead.');
    inputTypes.push(names);
  }
  return inputTypes;
}

/** Reads every input under one snapshot, into one array for each of its columns. */
async function gather(
  attempt: Attempt,
  plan: CombinePlan,
  inputTypes: readonly (readonly string[])[],
): Promise<ColumnArrays[]> {
  const budget = new Budget('the rows that this query gathers from the shards');
  const arrays = inputTypes.map((types) => new ColumnArrays(types.length));
  const binding = encodeBinding({ ...attempt.bound.binding, resultFormats: [] });
  const inputsOn = new Map<number, number[]>();
  for (const [number, { spread }] of plan.inputs.entries()) {
    for (const shard of shardsOf(spread, attempt.arguments))
      inputsOn.set(shard, [...(inputsOn.get(shard) ?? []), number]);
  }
  const jobs: Job[] = [];
  for (const [shard, numbers] of [...inputsOn].sort(([a], [b]) => a - b)) {
    const types = await attempt.typesOn(shard);
    const receiver: Relay = new Relay({
      columns: () => {},
      other: (message) => attempt.answer.other(message),
      rows: (buffer, from, to) => {
        const input = arrays[numbers[receiver.completed] as number] as ColumnArrays;
        budget.spend(to - from);
        eachMessage(buffer, from, to, (start) => input.add(buffer, start));
      },
    });
    const step = (number: number) => ({
      ...attempt.step(plan.inputs[number]?.sql ?? '', types, binding),
      actions: RUN_ACTIONS,
    });
    jobs.push({ shard, steps: numbers.map(step), receiver });
  }
  const reach = { ...plan.reach, effects: plan.reach.effects & (Effect.opaque | Effect.locksRows) };
  if (jobs.length > 0) await readTogether(attempt, jobs, reach, 'rewritten');
  return arrays;
}

export interface Gathered {
  readonly arrays: readonly Buffer[];
  /** The final query, given how to write each array. */
  sql(arraySql: (index: number) => string): string;
}

export async function gatherInputs(attempt: Attempt, plan: CombinePlan): Promise<Gathered> {
  attempt.prepared.inputTypes ??= await describeInputs(attempt, plan);
  const { inputTypes } = attempt.prepared;
  requireExactText(attempt.connection.settings, inputTypes.flat());
  const gathered = await gather(attempt, plan, inputTypes);
  const inputSql = (number: number, arraySql: (index: number) => string): string => {
    const types = inputTypes[number] as readonly string[];
    const first = inputTypes.slice(0, number).flat().length;
    const sources = types.map((_, index) => `pg_catalog.unnest(${arraySql(first + index)})`);
    const names = types.map((_, index) => `c${index}`);
    const rows =
      types.length > 0
        ? `${types.map((type, index) => `r.c${index}::${type}`).join()} FROM ROWS FROM (${sources.join()}) r (${names.join()})`
        : `FROM pg_catalog.generate_series(1, ${gathered[number]?.count})`;
    // The empty first half gives the columns the names and collations that they had on the shards.
    return `(SELECT * FROM (${plan.inputs[number]?.sql}) i WHERE false UNION ALL SELECT ${rows})`;
  };
  return {
    arrays: gathered.flatMap((input) => input.take()),
    sql: (arraySql) =>
      plan.final.map((piece) => (typeof piece === 'string' ? piece : inputSql(piece, arraySql))).join(''),
  };
}

/** The final query reads no table itself, but its functions may. */
export function finalTerms({ reach }: CombinePlan): Terms {
  return { effects: reach.effects, footprint: footprintOf(reachWithoutTables(reach.effects)) };
}

/** One that the query needs anyway, unless its result holds types whose OIDs must be those that it was described with. */
function finishingShard({ connection, prepared, arguments: values }: Attempt, plan: CombinePlan): number {
  if (plan.reach.effects & Effect.home) return HOME_SHARD;
  const { catalogShard } = connection;
  if (prepared.description?.columns?.some(({ typeOid }) => typeOid >= FIRST_USER_OID)) return catalogShard;
  const shards = plan.inputs.flatMap(({ spread }) => shardsOf(spread, values));
  return shards.includes(catalogShard) ? catalogShard : (shards[0] ?? catalogShard);
}

export async function runCombine(attempt: Attempt, plan: CombinePlan): Promise<Outcome> {
  const { answer, connection, prepared, limit, resolvedTypes } = attempt;
  if (limit !== 0) connection.begin(true);
  try {
    const { arrays, sql } = await gatherInputs(attempt, plan);
    const shard = finishingShard(attempt, plan);
    const step = attempt.step(
      sql((index) => `$${resolvedTypes.length + index + 1}`),
      [...(await attempt.typesOn(shard)), ...arrays.map(() => TEXT_ARRAY_OID)],
      encodeBinding(withMoreValues(attempt.bound.binding, arrays, Format.binary)),
    );
    await attempt.enter([]);
    answer.expect(prepared, true);
    const relay = new Relay(answer);
    const portal = limit === 0 ? undefined : newPortalName();
    await attempt.one(shard, [portal ? opening(step, portal) : step], relay, finalTerms(plan));
    return portal
      ? await new ShardPortals(connection, prepared, portal, [shard]).fetch(limit, answer)
      : { tag: relay.tag };
  } catch (error) {
    throw asRefusal(error);
  }
}
