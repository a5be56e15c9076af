import { connect } from 'node:tls';
import type { Logger } from 'pino';
import { AGENT_SERVER_NAME, type Identity } from '../identity.ts';
import type { MemberAddress } from '../topology.ts';
import type { Reader } from '../wire/reader.ts';
import { SqlError } from '../wire/sql-error.ts';
import { Frame, type Hello, LINK_VERSION, type LinkCall } from './frames.ts';
import { Link } from './link.ts';

const REDIAL_MS = 200;
const AGENT_PATIENCE_MS = 5000;
/** How long a request waits for a shard that has no primary. */
const UNAVAILABLE_LIMIT_MS = 20_000;

export interface ShardLinkOptions {
  readonly shard: number;
  readonly identity: Identity;
  readonly log: Logger;
  members(): readonly MemberAddress[];
  reading(): number;
  heard(reading: number): void;
  frame(type: number, channel: number, body: Reader): void;
  /** The link that was the primary's has closed. */
  lost(): void;
}

/** Stays connected to every member of a shard, and follows the one that serves with the highest epoch. */
export class ShardLink {
  primary: Link | undefined;
  private readonly options: ShardLinkOptions;
  private readonly links = new Map<string, Link>();
  private readonly waiting = new Set<(link: Link) => void>();
  private readonly redial: NodeJS.Timeout;
  private epoch = 0;

  constructor(options: ShardLinkOptions) {
    this.options = options;
    this.redial = setInterval(() => this.dialMissing(), REDIAL_MS);
    this.dialMissing();
  }

  ready(): Promise<Link> {
    if (this.primary) return Promise.resolve(this.primary);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.waiting.delete(arrive);
        reject(this.unavailable());
      }, UNAVAILABLE_LIMIT_MS);
      const arrive = (link: Link): void => {
        clearTimeout(timer);
        resolve(link);
      };
      this.waiting.add(arrive);
    });
  }

  /** Fails at once if the shard has no primary. */
  call<Reply>(request: LinkCall): Promise<Reply> {
    return this.primary?.call(0, request) ?? Promise.reject(this.unavailable());
  }

  close(): void {
    clearInterval(this.redial);
    for (const link of this.links.values()) link.close(new Error('shutting down'));
  }

  private unavailable(): SqlError {
    return new SqlError('57P03', `shard ${this.options.shard} is not available`, {
      hint: 'Its primary is starting or cannot be reached. Try again shortly.',
    });
  }

  private dialMissing(): void {
    for (const member of this.options.members()) if (!this.links.has(member.name)) this.dial(member);
  }

  private dial({ name, host, linkPort }: MemberAddress): void {
    const { options } = this;
    const socket = connect({ host, port: linkPort, servername: AGENT_SERVER_NAME, ...options.identity });
    socket.setNoDelay(true);
    let reading = 0;
    const link: Link = new Link(socket, {
      patienceMs: AGENT_PATIENCE_MS,
      reading: options.reading,
      heard: (value) => {
        reading = value;
        if (link === this.primary) options.heard(value);
      },
      frame: (type, channel, body) => {
        if (type !== Frame.hello) return options.frame(type, channel, body);
        this.follow(link, name, JSON.parse(body.rest().toString()) as Hello, reading);
      },
      answer: () => Promise.reject(new Error('an agent makes no calls on a link that it accepted')),
      closed: (cause) => {
        this.links.delete(name);
        if (link !== this.primary) return;
        options.log.warn({ shard: options.shard, member: name, cause: cause.message }, 'lost the link to a primary');
        this.primary = undefined;
        options.lost();
      },
    });
    this.links.set(name, link);
  }

  private follow(link: Link, member: string, { version, shard, epoch }: Hello, reading: number): void {
    const { log } = this.options;
    if (version !== LINK_VERSION || shard !== this.options.shard) {
      log.error({ member, version, shard }, 'a member speaks another link version, or serves another shard');
      return;
    }
    if (epoch < this.epoch) return;
    if (link !== this.primary) this.primary?.close(new Error(`${member} took over`));
    this.epoch = epoch;
    this.primary = link;
    this.options.heard(reading);
    log.info({ shard, member, epoch }, 'linked to a primary');
    for (const arrive of this.waiting) arrive(link);
    this.waiting.clear();
  }
}
