import type { KeyInput } from '../../common/keys/key-type.ts';
import type { Step } from '../../common/link/frames.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { encodeBinding, Format } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import type { EvaluatedInsertPlan } from '../planner/plan.ts';
import { eachMessage } from '../shards/receivers.ts';
import type { Attempt, Outcome } from './attempt.ts';
import { Budget } from './budget.ts';
import { ColumnArrays, TEXT_ARRAY_OID } from './column-arrays.ts';
import { askPlacement, placeRow } from './row-placement.ts';
import { bind, ownStatement, withMoreValues } from './statement.ts';
import { requireExactText } from './types.ts';
import { insertOnShards, writeCopies } from './writes.ts';

/** Sorts rows by shard, keeping their order. */
class Sorter {
  readonly owners: number[] = [];
  private readonly plan: EvaluatedInsertPlan;
  private readonly keyPositions: readonly number[];
  private readonly arrays = new Map<number, ColumnArrays>();
  private readonly budget = new Budget('the rows that this INSERT computes');
  /** The rows from the first whose key PostgreSQL must read. */
  private readonly waiting: { readonly row: Buffer; readonly key: KeyInput[] | null }[] = [];

  constructor(plan: EvaluatedInsertPlan) {
    this.plan = plan;
    this.keyPositions = plan.destination.relation.shardKey.map((key) =>
      plan.columns.findIndex(({ name }) => name === key),
    );
  }

  add(buffer: Buffer, start: number, end: number): void {
    this.budget.spend(end - start);
    const key = this.keyOf(buffer, start);
    // A null key is refused wherever it goes.
    const shard =
      key === null ? HOME_SHARD : this.waiting.length > 0 ? undefined : placeRow(this.plan.destination, key);
    if (shard !== undefined) this.place(shard, buffer, start);
    else {
      this.budget.spendOnRow(0);
      this.waiting.push({ row: buffer.subarray(start, end), key });
    }
  }

  async finish({ connection }: Attempt): Promise<void> {
    if (this.waiting.length === 0) return;
    const keys = this.waiting.map(({ key }) => key ?? []);
    const shards = await askPlacement(connection, connection.anyShard, this.plan.destination, keys);
    for (const [index, { row }] of this.waiting.entries()) this.place(shards[index] as number, row, 0);
  }

  take(shard: number): Buffer[] {
    return (this.arrays.get(shard) ?? new ColumnArrays(this.plan.columns.length)).take();
  }

  private keyOf(buffer: Buffer, start: number): KeyInput[] | null {
    if (this.keyPositions.length === 0) return null;
    const fields = Reader.body(buffer, start).list((field) => field.sized());
    const values = this.keyPositions.map((position) => fields[position]?.toString());
    return values.every((value) => value !== undefined) ? values.map((value) => ({ typeOid: 0, value })) : null;
  }

  private place(shard: number, buffer: Buffer, start: number): void {
    let arrays = this.arrays.get(shard);
    if (!arrays) {
      arrays = new ColumnArrays(this.plan.columns.length);
      this.arrays.set(shard, arrays);
    }
    arrays.add(buffer, start);
    this.owners.push(shard);
  }
}

export async function runEvaluatedInsert(attempt: Attempt, plan: EvaluatedInsertPlan): Promise<Outcome> {
  const { connection, executor, bound } = attempt;
  const { destination, columns, reach } = plan;
  requireExactText(
    connection.settings,
    columns.map(({ baseType }) => baseType),
  );
  connection.begin(true);
  // Computing the rows uses up sequence values and may call functions, so the plan is confirmed first.
  await attempt.confirm();
  const sorter = new Sorter(plan);
  const source = bind(ownStatement(plan.source, attempt.resolvedTypes), { ...bound.binding, resultFormats: [] });
  await executor.evaluate(source, attempt.answer, (buffer, from, to) =>
    eachMessage(buffer, from, to, (start, end) => sorter.add(buffer, start, end)),
  );
  await sorter.finish(attempt);

  const step = async (shard: number, arrays: Buffer[]): Promise<Step> =>
    attempt.step(
      plan.sql,
      [...(await attempt.typesOn(shard)), ...arrays.map(() => TEXT_ARRAY_OID)],
      encodeBinding(withMoreValues(bound.binding, arrays, Format.binary)),
    );
  if (destination.relation.kind === 'reference') {
    const arrays = sorter.take(HOME_SHARD);
    return writeCopies(attempt, destination, (shard) => step(shard, arrays), reach);
  }
  const idle = destination.relation.kind === 'sharded' ? connection.anyShard : HOME_SHARD;
  return insertOnShards(attempt, sorter.owners, (shard) => step(shard, sorter.take(shard)), reach, idle);
}
