import type { TLSSocket } from 'node:tls';
import {
  type ChannelCall,
  type ClientIdentity,
  Frame,
  type Hello,
  LINK_VERSION,
  type LinkCall,
  readRun,
} from '../../common/link/frames.ts';
import { Link, type LinkEnd } from '../../common/link/link.ts';
import { notServing } from '../../common/transactions/errors.ts';
import type { Reader } from '../../common/wire/reader.ts';
import type { LinkHandler } from '../commit/transactions.ts';
import { Profile } from '../pool/profile.ts';
import { Channel } from './channel.ts';
import type { ServingShard } from './serving-shard.ts';

/** The agent's end of a link from a router or another agent. It takes no request until it has said hello. */
export class AcceptedLink implements LinkEnd {
  /** Long, because a router that is planning a very large statement sends nothing meanwhile. */
  readonly patienceMs = 30_000;
  readonly link: Link;
  private readonly channels = new Map<number, Channel>();
  private readonly onClosed: () => void;
  private shard: ServingShard | undefined;
  private handler: LinkHandler | undefined;

  constructor(socket: TLSSocket, onClosed: () => void) {
    this.onClosed = onClosed;
    this.link = new Link(socket.setNoDelay(true), this);
  }

  serve(shard: ServingShard, epoch: number): void {
    const hello: Hello = { version: LINK_VERSION, shard: shard.id, epoch };
    this.shard = shard;
    this.handler = shard.transactions.openLink();
    this.link.frame(Frame.hello, 0).text(JSON.stringify(hello)).end();
  }

  get stalled(): boolean {
    return this.shard?.watch.stalled ?? false;
  }

  reading(): number {
    return this.shard?.transactions.reading() ?? 0;
  }

  heard(reading: number): void {
    this.shard?.transactions.heard(reading);
  }

  frame(type: number, id: number, body: Reader): void {
    if (type === Frame.identify) {
      this.identify(id, JSON.parse(body.rest().toString()));
      return;
    }
    const channel = this.channel(id);
    switch (type) {
      case Frame.run:
        channel.submit(readRun(body));
        return;
      case Frame.credit:
        channel.credit(body.int32());
        return;
      case Frame.copyData:
        channel.copyData(body.rest());
        return;
      case Frame.copyEnd:
        channel.pooled?.backend.endCopy(body.remaining > 0 ? body.cstring() : undefined);
        return;
      case Frame.cancel:
        channel.cancel();
        return;
      case Frame.close:
        this.channels.delete(id);
        channel.close();
        return;
      default:
        throw new Error(`unknown frame type ${type}`);
    }
  }

  async answer(id: number, request: unknown): Promise<unknown> {
    if (id !== 0) return this.channel(id).call(request as ChannelCall);
    const call = request as LinkCall;
    if (!this.shard || !this.handler) throw notServing();
    switch (call.kind) {
      case 'transactions':
        return this.handler.handle(call.request);
      case 'credentials':
        return this.shard.credentials(call.user);
      case 'cancel':
        return this.shard.cancel(call.cancelKey);
      case 'drain':
        return this.shard.drain(call.database);
      case 'resume':
        return this.shard.drains.end(call.database);
      case 'lull':
        return this.shard.lulls.begin(call.database);
    }
  }

  closed(): void {
    for (const channel of this.channels.values()) channel.close();
    this.handler?.close();
    this.onClosed();
  }

  private channel(id: number): Channel {
    const channel = this.channels.get(id);
    if (!channel) throw new Error(`channel ${id} is not open`);
    return channel;
  }

  private identify(id: number, identity: ClientIdentity): void {
    if (!this.shard) throw notServing();
    const known = this.channels.get(id);
    if (known) known.profile = new Profile(identity);
    else {
      const channel = new Channel(id, this.link, this.shard, identity);
      this.channels.set(id, channel);
      this.shard.channels.add(channel);
    }
  }
}
