import { sleep, within } from '../../common/clock/time.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { outcomeUnknown, retryable } from '../../common/transactions/errors.ts';
import { FENCE_DEADLINE, OUTCOME_LIMIT, PREPARE_LIMIT, RETRY_PAUSE } from '../../common/transactions/limits.ts';
import { expectReply, fromFailure, type Reply, type SessionRequest } from '../../common/transactions/messages.ts';
import { formatGid, type Gid, type TransactionId } from '../../common/transactions/names.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { type Context, type ShardChannel, withoutWaiting } from './ports.ts';

export interface CommitRequest {
  readonly transaction: TransactionId;
  readonly database: string;
  /** Where the transaction may have written. */
  readonly writers: readonly ShardChannel[];
  /** Where it only holds locks. */
  readonly holders: readonly ShardChannel[];
  /** It may have deferred constraints. They then run in a round of their own, with no limit on their time. */
  readonly deferred: boolean;
}

/** Resolves at the commit point. Any error but 08007 means that the transaction is rolled back everywhere. */
export async function commit(context: Context, request: CommitRequest): Promise<void> {
  const { transaction, writers, holders } = request;
  const lead = writers.find((writer) => writer.shard === HOME_SHARD) ?? writers[0];
  let gid: Gid | undefined;
  try {
    if (lead && writers.length > 1) {
      if (request.deferred) await check(writers);
      gid = formatGid({ lead: lead.shard, time: context.clock.tick(), transaction });
      await commitThroughLead(context, request, lead, gid);
    } else {
      await check(holders);
      if (lead) await commitLocally(lead);
    }
  } catch (error) {
    // Prepared parts of a commit in doubt are left to recovery.
    const abort: SessionRequest = { kind: 'abort', gid: error instanceof InDoubt ? undefined : gid };
    for (const channel of [...writers, ...holders]) withoutWaiting(channel.send(abort));
    throw forClient(error);
  }
  for (const holder of holders) withoutWaiting(holder.send({ kind: 'commit' }));
}

class InDoubt extends Error {
  readonly shard: number;

  constructor(shard: number) {
    super();
    this.shard = shard;
  }
}

/** A shard's lost backend or shutdown is not the end of the client's own connection, and must not read as that. */
function forClient(error: unknown): unknown {
  if (error instanceof InDoubt) return outcomeUnknown(error.shard);
  const shardFailed = error instanceof SqlError && /^(08|57P)/.test(error.code) && error.code !== '08007';
  return shardFailed ? retryable(`could not commit: ${error.message}`) : error;
}

/** Sends a step that comes before the decision, so that losing the shard is a plain abort. */
function beforeDecision({ shard, send }: ShardChannel, request: SessionRequest): Promise<Reply> {
  return send(request).catch(() => {
    throw retryable(`could not commit: the connection to shard ${shard} was lost`);
  });
}

async function check(channels: readonly ShardChannel[]): Promise<void> {
  await Promise.all(channels.map(async (each) => expectReply(await beforeDecision(each, { kind: 'check' }), 'done')));
}

async function commitLocally({ shard, send }: ShardChannel): Promise<void> {
  const reply = await send({ kind: 'commit' }).catch(() => undefined);
  if (!reply) throw new InDoubt(shard);
  expectReply(reply, 'done');
}

async function commitThroughLead(
  context: Context,
  request: CommitRequest,
  lead: ShardChannel,
  gid: Gid,
): Promise<void> {
  const { ask, clocks } = context;
  const shards = request.writers.map((writer) => writer.shard);
  const participants = shards.filter((shard) => shard !== lead.shard);
  const time = await prepare(context, request, gid);

  const wait = { time, involved: participants, lead: lead.shard };
  const passed = clocks.passed(wait);
  // With no commit wait, the request to decide stamps the lead.
  for (const shard of passed ? participants : shards) withoutWaiting(ask(shard, { kind: 'stamp', gid, time }));
  if (!passed && !(await clocks.waitUntilPassed(wait, PREPARE_LIMIT))) {
    throw retryable('could not commit: a shard stopped answering');
  }

  await decide(context, lead, request.database, { kind: 'decide', gid, time, participants });
  for (const shard of participants) withoutWaiting(ask(shard, { kind: 'finish', gid, time }));
}

/** Returns the commit's time. */
async function prepare(context: Context, { writers, holders }: CommitRequest, gid: Gid): Promise<number> {
  const prepared = writers.map(async (writer) => {
    return expectReply(await beforeDecision(writer, { kind: 'prepare', gid }), 'time').time;
  });
  const confirmed = holders.length > 0 ? [check(holders).then(() => 0)] : [];
  const times = await within(context.time, PREPARE_LIMIT, Promise.all([...prepared, ...confirmed]));
  if (!times) throw retryable('could not commit: a shard took too long to prepare');
  return Math.max(...times);
}

async function decide(
  { ask, time }: Context,
  lead: ShardChannel,
  database: string,
  request: SessionRequest & { kind: 'decide' },
): Promise<void> {
  const deadline = time.now() + OUTCOME_LIMIT;
  let reply = await within(time, OUTCOME_LIMIT, lead.send(request)).catch(() => undefined);
  while (reply?.kind !== 'committed' && reply?.kind !== 'aborted') {
    if (time.now() >= deadline) throw new InDoubt(lead.shard);
    await sleep(time, RETRY_PAUSE);
    const asked = ask(lead.shard, { kind: 'outcome', gid: request.gid, database, patient: false });
    reply = await within(time, 2 * FENCE_DEADLINE, asked).catch(() => undefined);
    // By now the lead may have deleted the decision.
    if (reply?.kind === 'aborted' && time.now() >= deadline) throw new InDoubt(lead.shard);
  }
  if (reply.kind === 'committed') return;
  throw reply.cause ? fromFailure(reply.cause) : retryable(`could not commit: shard ${lead.shard} was interrupted`);
}
