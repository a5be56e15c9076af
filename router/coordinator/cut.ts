import { SILENCE } from '../../common/clock/shard-clocks.ts';
import { MILLISECOND, SECOND, sleep, within } from '../../common/clock/time.ts';
import { retryable } from '../../common/transactions/errors.ts';
import type { Access } from '../../common/transactions/footprint.ts';
import { CUT_LIMIT, FENCE_DEADLINE, RETRY_PAUSE } from '../../common/transactions/limits.ts';
import { type CutRequest, expectReply, type Reply, type Send } from '../../common/transactions/messages.ts';
import type { CutId } from '../../common/transactions/names.ts';
import { type Context, withoutWaiting } from './ports.ts';

export interface CutMember {
  readonly shard: number;
  readonly send: Send<CutRequest>;
  /** The cut goes ahead without this shard if it is slow or fails. */
  readonly optional?: boolean;
}

/** The shards that confirmed their snapshots, with the names of those that were exported. */
export type Snapshots = Map<number, string | undefined>;

/**
 * Arms and snaps once. Gives undefined if the cut is void on a shard that it needs. On every outcome but success all
 * members are disarmed; on success, those that missed it.
 */
export async function attemptCut(
  context: Context,
  cut: CutId,
  members: readonly CutMember[],
  accesses: readonly Access[],
): Promise<Snapshots | undefined> {
  let snapshots: Snapshots | undefined;
  try {
    snapshots = await armAndSnap(context, cut, members, accesses);
    return snapshots;
  } finally {
    for (const { shard, send } of members) if (!snapshots?.has(shard)) withoutWaiting(send({ kind: 'disarm', cut }));
  }
}

async function armAndSnap(
  context: Context,
  cut: CutId,
  members: readonly CutMember[],
  accesses: readonly Access[],
): Promise<Snapshots | undefined> {
  const arms = await round(context, members, { kind: 'arm', cut, accesses }, SILENCE);
  if (!arms) return undefined;
  const armed = [...arms.keys()];
  const time = Math.max(0, ...[...arms.values()].map((reply) => expectReply(reply, 'time').time));
  const involved = armed.map((member) => member.shard);
  if (!(await context.clocks.waitUntilPassed({ time, involved }, FENCE_DEADLINE))) return undefined;
  const snaps = await round(context, armed, { kind: 'snap', cut, time }, FENCE_DEADLINE);
  return snaps && new Map([...snaps].map(([{ shard }, reply]) => [shard, expectReply(reply, 'taken').snapshot]));
}

/** Gives the replies of the members that stay in the cut, or undefined if a needed one is void. */
async function round(
  { time, clocks }: Context,
  members: readonly CutMember[],
  request: CutRequest,
  patience: number,
): Promise<Map<CutMember, Reply> | undefined> {
  const replies = new Map<CutMember, Reply>();
  const errors: unknown[] = [];
  let whole = true;
  const hear = async (member: CutMember): Promise<void> => {
    const sent = member.send(request);
    const reply = await (member.optional ? within(time, patience, sent).catch(() => undefined) : sent);
    if (!reply) clocks.probe(member.shard);
    else if (reply.kind === 'void') whole &&= member.optional === true;
    else if (reply.kind !== 'failed' || !member.optional) replies.set(member, reply);
  };
  // Every reply is awaited, so that the caller finds its channels at rest.
  await Promise.all(members.map((member) => hear(member).catch((error) => errors.push(error))));
  if (errors.length > 0) throw errors[0];
  return whole ? replies : undefined;
}

/** Repeats a void cut, for a bounded time. */
export async function untilTaken<T>({ time }: Context, attempt: () => Promise<T | undefined>): Promise<T> {
  let deadline: number | undefined;
  for (let pause = MILLISECOND; ; pause = Math.min(2 * pause, RETRY_PAUSE)) {
    const taken = await attempt();
    if (taken !== undefined) return taken;
    deadline ??= time.now() + CUT_LIMIT;
    if (time.now() >= deadline) {
      throw retryable(
        `could not take a snapshot of several shards in ${CUT_LIMIT / SECOND} s: ` +
          'a shard is slow, or a commit on several shards has stalled',
      );
    }
    await sleep(time, pause);
  }
}
