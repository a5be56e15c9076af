import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { systemTime } from '../../common/clock/time.ts';
import type { Identity } from '../../common/identity.ts';
import type { Credentials, LinkCall } from '../../common/link/frames.ts';
import { ShardLink } from '../../common/link/shard-link.ts';
import { HOME_SHARD, type Topology } from '../../common/topology.ts';
import type { Reply } from '../../common/transactions/messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Coordinator } from '../coordinator/coordinator.ts';
import { withoutWaiting } from '../coordinator/ports.ts';
import { type ChannelOwner, ShardChannel } from './shard-channel.ts';

/** A router's links to the group's shards, which all its clients share. */
export class Shards {
  readonly coordinator: Coordinator;
  private readonly identity: Identity;
  private readonly log: Logger;
  private readonly links = new Map<number, ShardLink>();
  private readonly channels = new Map<number, ShardChannel>();
  private topology: Topology;
  private lastChannel = 0;

  constructor(topology: Topology, identity: Identity, log: Logger) {
    this.topology = topology;
    this.identity = identity;
    this.log = log;
    this.coordinator = new Coordinator({
      name: randomBytes(8).toString('hex'),
      time: systemTime,
      shards: () => this.ids,
      ask: (shard, request) => this.link(shard).call<Reply>({ kind: 'transactions', request }),
    });
    this.follow(topology);
  }

  get ids(): number[] {
    return this.topology.shards.map(({ id }) => id);
  }

  get responsiveIds(): number[] {
    return this.ids.filter((shard) => this.link(shard).primary?.responsive);
  }

  get allLinked(): boolean {
    return this.ids.every((shard) => this.link(shard).primary !== undefined);
  }

  follow(topology: Topology): void {
    this.topology = topology;
    for (const { id } of topology.shards) if (!this.links.has(id)) this.links.set(id, this.dial(id));
  }

  /** Every shard has the catalog and the roles, so work that only needs those goes on while the home shard is away. */
  responsive(): number {
    if (this.links.get(HOME_SHARD)?.primary?.responsive) return HOME_SHARD;
    return this.responsiveIds[0] ?? HOME_SHARD;
  }

  async credentials(user: string): Promise<Credentials> {
    const link = this.link(this.responsive());
    await link.ready();
    return link.call({ kind: 'credentials', user });
  }

  /** Goes to the agents, because a CancelRequest may reach another router than its session's. */
  async cancel(cancelKey: string): Promise<void> {
    await this.tellAll({ kind: 'cancel', cancelKey });
  }

  /** Keeps new transactions waiting while the open ones end. Returns the function that lets them go on. */
  async drain(database: string): Promise<() => void> {
    await this.tellAll({ kind: 'drain', database });
    return () => void this.tellAll({ kind: 'resume', database });
  }

  /** Keeps schema changes, which all start at the home shard, from starting for a moment. */
  lull(database: string): void {
    withoutWaiting(this.link(HOME_SHARD).call({ kind: 'lull', database }));
  }

  openChannel(shard: number, owner: ChannelOwner): ShardChannel {
    do this.lastChannel = (this.lastChannel % 0x7fffffff) + 1;
    while (this.channels.has(this.lastChannel));
    const channel = new ShardChannel(this.lastChannel, shard, this.link(shard), owner);
    this.channels.set(channel.id, channel);
    return channel;
  }

  closeChannel(channel: ShardChannel): void {
    this.channels.delete(channel.id);
    channel.close();
  }

  close(): void {
    this.coordinator.close();
    for (const link of this.links.values()) link.close();
  }

  private tellAll(call: LinkCall): Promise<unknown> {
    return Promise.allSettled([...this.links.values()].map((link) => link.call(call)));
  }

  private link(shard: number): ShardLink {
    const link = this.links.get(shard);
    if (!link) throw new SqlError('22023', `the group has no shard ${shard}`);
    return link;
  }

  private dial(shard: number): ShardLink {
    return new ShardLink({
      shard,
      identity: this.identity,
      log: this.log,
      members: () => this.topology.shards.find(({ id }) => id === shard)?.members ?? [],
      reading: () => this.coordinator.reading(),
      heard: (reading) => this.coordinator.heard(shard, reading),
      frame: (type, channel, body) => this.channels.get(channel)?.frame(type, body),
      lost: () => {
        for (const channel of this.channels.values()) if (channel.shard === shard) channel.linkClosed();
      },
    });
  }
}
