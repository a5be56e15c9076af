import {
  type ChannelCall,
  type ClientIdentity,
  type Done,
  decodeError,
  Frame,
  type Run,
  RunFlag,
  readDone,
  Verdict,
  WINDOW,
  writeRun,
} from '../../common/link/frames.ts';
import { type Link, linkLost } from '../../common/link/link.ts';
import type { ShardLink } from '../../common/link/shard-link.ts';
import { outcomeUnknown } from '../../common/transactions/errors.ts';
import { isWrite } from '../../common/transactions/footprint.ts';
import type { Reply, SessionRequest } from '../../common/transactions/messages.ts';
import { Backend, TransactionStatus } from '../../common/wire/backend-messages.ts';
import type { Reader } from '../../common/wire/reader.ts';
import { type SqlError, toSqlError } from '../../common/wire/sql-error.ts';

/** Takes a run's output. If it throws, the run is cancelled and fails with that error. */
export interface Receiver {
  output(messages: Buffer): void;
  /** While set, the shard is not asked for more. */
  readonly holding?: boolean;
}

export const IGNORE: Receiver = { output: () => {} };

/** The session that a channel belongs to. */
export interface ChannelOwner {
  /** A new object whenever it changes. */
  identity(): ClientIdentity;
  isBackedUp(): boolean;
  notified(message: Buffer): void;
  /** Its client has sent a CancelRequest, to any router. */
  cancelled(): void;
  /** The backend that held the session's temporary tables, advisory locks or LISTEN is gone. */
  lost(cause: SqlError): void;
}

interface Pending {
  readonly run: Run;
  readonly receiver: Receiver;
  readonly settle: (done: Done) => void;
  failure?: SqlError;
}

function failedWith(error: SqlError): Done {
  return { status: TransactionStatus.idle, verdict: Verdict.ran, error };
}

/** One client's requests to one shard. They run in order, and each run ends with a `Done` whatever happens. */
export class ShardChannel {
  readonly id: number;
  readonly shard: number;
  pinned = false;
  /** Called when the shard can take more COPY data. */
  onCopyCredit: (() => void) | undefined;
  private readonly shardLink: ShardLink;
  private readonly owner: ChannelOwner;
  private readonly pending: Pending[] = [];
  /** The link on which the agent knows this channel, and as whom. */
  private link: Link | undefined;
  private identity: ClientIdentity | undefined;
  private unacknowledged = 0;
  private copyInFlight = 0;

  constructor(id: number, shard: number, shardLink: ShardLink, owner: ChannelOwner) {
    this.id = id;
    this.shard = shard;
    this.shardLink = shardLink;
    this.owner = owner;
  }

  get copyBackedUp(): boolean {
    return this.copyInFlight >= WINDOW && this.pending.length > 0;
  }

  run(run: Run, receiver: Receiver): Promise<Done> {
    const link = this.shardLink.primary;
    if (!link) {
      if (run.flags & RunFlag.inTransaction) return Promise.resolve(failedWith(linkLost()));
      return this.shardLink.ready().then(() => this.run(run, receiver), failedWith);
    }
    this.identify(link);
    if (run.flags & RunFlag.pins) this.pinned = true;
    const out = link.frame(Frame.run, this.id);
    writeRun(out, run);
    out.end();
    return new Promise((settle) => this.pending.push({ run, receiver, settle }));
  }

  call<Answer>(request: ChannelCall): Promise<Answer> {
    if (!this.link) return Promise.reject(linkLost());
    this.identify(this.link);
    return this.link.call(this.id, request);
  }

  readonly send = (request: SessionRequest): Promise<Reply> => this.call({ kind: 'transactions', request });

  copyData(data: Buffer): void {
    this.copyInFlight += data.length;
    this.link?.frame(Frame.copyData, this.id).bytes(data).end();
  }

  endCopy(): void {
    this.link?.frame(Frame.copyEnd, this.id).end();
  }

  cancel(): void {
    if (this.pending.length > 0) this.link?.frame(Frame.cancel, this.id).end();
  }

  /** Asks for more output, if what came has been passed on. */
  acknowledge(): void {
    if (this.unacknowledged < WINDOW / 4) return;
    const current = this.pending[0];
    if (!current?.failure && (current?.receiver.holding || this.owner.isBackedUp())) return;
    this.link?.frame(Frame.credit, this.id).int32(this.unacknowledged).end();
    this.unacknowledged = 0;
  }

  close(): void {
    this.link?.frame(Frame.close, this.id).end();
    this.pinned = false;
    this.linkClosed();
  }

  linkClosed(): void {
    this.link = undefined;
    this.unacknowledged = this.copyInFlight = 0;
    for (const { run, settle } of this.pending.splice(0)) {
      const inBlock = run.begins !== '' || run.flags & RunFlag.inTransaction;
      const commits = run.flags & RunFlag.commit || (!inBlock && run.footprint?.accesses.some(isWrite));
      const done = failedWith(commits ? outcomeUnknown(this.shard) : linkLost());
      const isRepeatable = run.flags & RunFlag.repeatable && !(run.flags & RunFlag.inTransaction);
      settle(isRepeatable ? { ...done, verdict: Verdict.overtaken } : done);
    }
    this.onCopyCredit?.();
    if (this.pinned) this.owner.lost(linkLost());
  }

  frame(type: number, body: Reader): void {
    if (type === Frame.output) this.output(body.rest());
    else if (type === Frame.done) {
      const done = readDone(body);
      const current = this.pending.shift();
      current?.settle(current.failure ? { ...done, error: current.failure } : done);
      this.onCopyCredit?.();
    } else if (type === Frame.credit) {
      this.copyInFlight -= body.int32();
      this.onCopyCredit?.();
    } else if (type === Frame.cancel) this.owner.cancelled();
    else if (type === Frame.lost) this.owner.lost(decodeError(body));
  }

  private identify(link: Link): void {
    const identity = this.owner.identity();
    if (link === this.link && identity === this.identity) return;
    link.frame(Frame.identify, this.id).text(JSON.stringify(identity)).end();
    this.link = link;
    this.identity = identity;
  }

  private output(messages: Buffer): void {
    const current = this.pending[0];
    this.unacknowledged += messages.length;
    if (messages[0] === Backend.notification) this.owner.notified(messages);
    else if (current && !current.failure) {
      try {
        current.receiver.output(messages);
      } catch (error) {
        current.failure = toSqlError(error);
        this.cancel();
      }
    }
    this.acknowledge();
  }
}
