import { type Access, accumulate, type Footprint } from '../../common/transactions/footprint.ts';
import { attemptCut, type CutMember, type Snapshots, untilTaken } from './cut.ts';
import { Lanes } from './lanes.ts';
import { type Context, withoutWaiting } from './ports.ts';

export interface SnapshotRequest {
  readonly database: string;
  /** All that will be read through the snapshots. */
  readonly footprint: Footprint;
  readonly required: readonly number[];
  /** Shards that may miss the cut. */
  readonly optional: readonly number[];
}

export interface SharedSnapshots {
  /** What to import on the shard, or undefined if it missed the cut. */
  on(shard: number): string | undefined;
  /** The reader will import no more. */
  release(): void;
}

interface Taken {
  readonly snapshots: Snapshots;
  disarm(): void;
}

interface Batch {
  readonly accesses: Access[];
  readers: number;
  taken?: Promise<Taken | undefined>;
}

/**
 * Cuts whose snapshots are exported. Only these can be shared: two snapshots taken in one hold could each see a
 * local commit that the other misses. A reader joins a cut only before it is armed, so it sees all that came before it.
 */
export class SharedCuts {
  readonly #context: Context;
  readonly #lanes: Lanes;
  readonly #boarding = new Map<string, Batch>();

  constructor(context: Context) {
    this.#context = context;
    this.#lanes = new Lanes(context.time, 1);
  }

  take(request: SnapshotRequest): Promise<SharedSnapshots> {
    return untilTaken(this.#context, () => this.#join(request));
  }

  async #join(request: SnapshotRequest): Promise<SharedSnapshots | undefined> {
    const key = `${request.required} ${request.optional} ${request.database}`;
    const batch = this.#boarding.get(key) ?? { accesses: [], readers: 0 };
    this.#boarding.set(key, batch);
    batch.readers++;
    for (const access of request.footprint.accesses) accumulate(batch.accesses, access);
    batch.taken ??= this.#lanes.run(key, () => {
      this.#boarding.delete(key);
      return this.#attempt(request, batch.accesses);
    });
    const taken = await batch.taken;
    if (!taken) return undefined;
    let released = false;
    return {
      on: (shard) => taken.snapshots.get(shard),
      release() {
        if (!released && --batch.readers === 0) taken.disarm();
        released = true;
      },
    };
  }

  async #attempt({ database, required, optional }: SnapshotRequest, accesses: Access[]): Promise<Taken | undefined> {
    const { ask, clocks } = this.#context;
    const answering = optional.filter((shard) => !required.includes(shard) && !clocks.isSilent(shard));
    const members = [...required, ...answering].map(
      (shard): CutMember => ({
        shard,
        optional: !required.includes(shard),
        send: (step) => ask(shard, { kind: 'export', database, step }),
      }),
    );
    const cut = this.#context.newId();
    const snapshots = await attemptCut(this.#context, cut, members, accesses);
    if (!snapshots) return undefined;
    const disarm = (): void => {
      for (const { shard, send } of members) if (snapshots.has(shard)) withoutWaiting(send({ kind: 'disarm', cut }));
    };
    return { snapshots, disarm };
  }
}
