import { RunFlag } from '../../common/link/frames.ts';
import { COMMIT_STEP, queryStep, silentStep } from '../../common/link/steps.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { WRITES_EVERYTHING } from '../../common/transactions/footprint.ts';
import type { Coordinator } from '../coordinator/coordinator.ts';
import { Effect } from '../planner/effects.ts';
import { TextRows } from '../shards/receivers.ts';
import { IGNORE, type Receiver } from '../shards/shard-channel.ts';
import { endOn, type Member, type Transaction } from './transaction.ts';
import { throwIfFailed } from './work.ts';

/** Advances the catalog's version on every shard, the home shard first, whose lock orders schema changes. */
async function publishSchemaChange(transaction: Transaction, shards: readonly number[]): Promise<void> {
  // While the catalog is locked no statement starts, so nothing that may wait for one can come after this.
  await transaction.everywhere('SET CONSTRAINTS ALL IMMEDIATE');
  const advance = 'SELECT tranche.advance_version($1)';
  // It reads nothing that the gate orders, but from here on the transaction counts as having written everything.
  const base = { effects: Effect.writes, footprint: { ...WRITES_EVERYTHING, oneRow: true } };
  const version = new TextRows();
  const first = [silentStep('SELECT tranche.check_schema(true)'), queryStep(advance, ['0'])];
  throwIfFailed(await transaction.run(HOME_SHARD, { ...base, steps: first }, version));
  const work = { ...base, steps: [silentStep(advance, [version.value])] };
  const others = shards.filter((shard) => shard !== HOME_SHARD);
  for (const done of await Promise.all(others.map((shard) => transaction.run(shard, work, IGNORE))))
    throwIfFailed(done);
  const change = {
    kind: 'catalog-change',
    moved: [],
    converted: false,
    logins: false,
    ...transaction.schemaChange,
  } as const;
  await Promise.all([...transaction.members.values()].map(({ channel }) => channel.call(change)));
}

export interface CommitContext {
  readonly coordinator: Coordinator;
  readonly database: string;
  readonly shards: readonly number[];
  /** For the notices of deferred triggers. */
  readonly notices: Receiver;
}

/** If it throws, the caller rolls back whatever members remain. */
export async function commit(transaction: Transaction, context: CommitContext): Promise<void> {
  if (transaction.schemaChange) await publishSchemaChange(transaction, context.shards);
  // Even a SERIALIZABLE transaction that only read can fail at its commit.
  const wrote = (member: Member): boolean =>
    member.wrote || (transaction.isolation === 'serializable' && member.hasSnapshot);
  const writers = [];
  const holders = [];
  for (const member of transaction.members.values()) {
    if (wrote(member)) writers.push(member.channel);
    // A pinned backend is never reset, so it may keep the transaction's settings only if the commit succeeds.
    else if (member.holdsLocks || (transaction.soils && member.channel.pinned)) holders.push(member.channel);
    else void endOn(member.channel, COMMIT_STEP);
  }
  transaction.members.clear();
  const [only] = writers;
  if (!only) {
    for (const done of await Promise.all(holders.map((channel) => endOn(channel, COMMIT_STEP)))) throwIfFailed(done);
  } else if (writers.length === 1 && holders.length === 0) {
    throwIfFailed(await endOn(only, COMMIT_STEP, RunFlag.commit, context.notices));
  } else {
    const { id, hasDeferrable } = transaction;
    await context.coordinator.commit({
      transaction: id,
      database: context.database,
      writers,
      holders,
      deferred: hasDeferrable,
    });
  }
}
