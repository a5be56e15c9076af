import { HOME_SHARD } from '../../common/topology.ts';
import type { ChannelOwner, ShardChannel } from './shard-channel.ts';
import type { Shards } from './shards.ts';

/** One session's channels, opened as it comes to need them. */
export class Channels {
  readonly shards: Shards;
  private readonly owner: ChannelOwner;
  private readonly open = new Map<number, ShardChannel>();

  constructor(shards: Shards, owner: ChannelOwner) {
    this.shards = shards;
    this.owner = owner;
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
