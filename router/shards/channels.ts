import { HOME_SHARD } from '../../common/topology.ts';
import { cancelledByUser } from '../../common/wire/sql-error.ts';
import { withoutWaiting } from '../coordinator/ports.ts';
import type { SharedSnapshots, SnapshotRequest } from '../coordinator/shared-cuts.ts';
import type { ChannelOwner, ShardChannel } from './shard-channel.ts';
import type { Shards } from './shards.ts';

/** One session's channels, opened as it comes to need them. */
export class Channels {
  readonly shards: Shards;
  /** How often the agents have reported a CancelRequest, which they can apply only to a run in progress. */
  cancelRequests = 0;
  private onCancelRequest: (() => void) | undefined;
  private readonly owner: ChannelOwner;
  private readonly open = new Map<number, ShardChannel>();

  constructor(shards: Shards, owner: ChannelOwner) {
    this.shards = shards;
    const cancelled = (): void => {
      this.cancelRequests++;
      this.onCancelRequest?.();
      owner.cancelled();
    };
    this.owner = { ...owner, cancelled };
  }

  /** Whether the session keeps a backend on the home shard. */
  get pinned(): boolean {
    return this.open.get(HOME_SHARD)?.pinned ?? false;
  }

  to(shard: number): ShardChannel {
    let channel = this.open.get(shard);
    if (!channel) {
      channel = this.shards.openChannel(shard, this.owner);
      this.open.set(shard, channel);
    }
    return channel;
  }

  /** Waits for a shared cut, unless the client cancels. */
  snapshots(request: SnapshotRequest): Promise<SharedSnapshots> {
    const taken = this.shards.coordinator.snapshots(request);
    return new Promise<SharedSnapshots>((resolve, reject) => {
      const abandon = (): void => {
        reject(cancelledByUser());
        withoutWaiting(taken.then((snapshots) => snapshots.release()));
      };
      this.onCancelRequest = abandon;
      taken
        .finally(() => {
          if (this.onCancelRequest === abandon) this.onCancelRequest = undefined;
        })
        .then(resolve, reject);
    });
  }

  readonly resume = (): void => {
    for (const channel of this.open.values()) channel.acknowledge();
  };

  cancel(): void {
    for (const channel of this.open.values()) channel.cancel();
  }

  /** The agents roll back and discard whatever the session had with them. */
  close(): void {
    for (const channel of this.open.values()) this.shards.closeChannel(channel);
    this.open.clear();
  }
}
