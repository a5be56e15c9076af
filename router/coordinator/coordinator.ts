import { HybridClock } from '../../common/clock/hybrid-clock.ts';
import { ShardClocks, type ShardClocksPorts } from '../../common/clock/shard-clocks.ts';
import type { Footprint } from '../../common/transactions/footprint.ts';
import { expectReply } from '../../common/transactions/messages.ts';
import { formatId, type TransactionId } from '../../common/transactions/names.ts';
import { type CommitRequest, commit } from './commit.ts';
import { attemptCut, untilTaken } from './cut.ts';
import { Lanes } from './lanes.ts';
import type { Context, RouterPorts, ShardChannel } from './ports.ts';
import { SharedCuts, type SharedSnapshots, type SnapshotRequest } from './shared-cuts.ts';

const CUTS_IN_FLIGHT = 4;

/** A statement that runs on several shards under one snapshot. */
export interface CutStatement {
  readonly channels: readonly ShardChannel[];
  readonly footprint: Footprint;
  /** Follows a void attempt: discards whatever it started on any shard, and makes the channels ready for the next. */
  reset(): Promise<void>;
}

/** A router's whole part in transactions. It stores nothing, so a router can be killed at any moment. */
export class Coordinator {
  readonly #context: Context;
  readonly #lanes: Lanes;
  readonly #sharedCuts: SharedCuts;

  constructor(ports: RouterPorts) {
    const { time, ask, name } = ports;
    const clock = new HybridClock(time);
    const clocks = this.newShardClocks(clock, {
      time,
      shards: () => ports.shards(),
      advance: async (shard, to) => expectReply(await ask(shard, { kind: 'advance', time: to }), 'time').time,
    });
    this.#context = { time, ask, clock, clocks, newId: () => formatId(clock.tick(), name) };
    this.#lanes = new Lanes(time, CUTS_IN_FLIGHT);
    this.#sharedCuts = new SharedCuts(this.#context);
  }

  /** For each batch of frames that the router sends. */
  reading(): number {
    return this.#context.clock.now();
  }

  /** For each batch of frames that the router receives. */
  heard(shard: number, reading: number): void {
    this.#context.clocks.heard(shard, reading);
  }

  newTransactionId(): TransactionId {
    return this.#context.newId();
  }

  /** Resolves at the commit point. Any error but 08007 means that the transaction is rolled back everywhere. */
  commit(request: CommitRequest): Promise<void> {
    return commit(this.#context, request);
  }

  /** Resolves once every shard has confirmed the statement's snapshot. Until then no row may reach the client. */
  async cut({ channels, footprint, reset }: CutStatement): Promise<void> {
    const context = this.#context;
    const lane = channels.map((channel) => channel.shard).join();
    await untilTaken(context, async () => {
      const taken = await this.#lanes.run(lane, () =>
        attemptCut(context, context.newId(), channels, footprint.accesses),
      );
      if (!taken) await reset();
      return taken;
    });
  }

  /** A cut whose snapshots are exported, and shared with the readers that ask at about the same time. */
  snapshots(request: SnapshotRequest): Promise<SharedSnapshots> {
    return this.#sharedCuts.take(request);
  }

  /** Stops asking silent shards for their clocks. */
  close(): void {
    this.#context.clocks.close();
  }

  protected newShardClocks(clock: HybridClock, ports: ShardClocksPorts): ShardClocks {
    return new ShardClocks(clock, ports);
  }
}
