import { RunFlag, type Step } from '../../common/link/frames.ts';
import { Backend } from '../../common/wire/backend-messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { type LineMap, lineIn } from '../copy/line-map.ts';
import { Relay } from '../shards/receivers.ts';
import type { ShardChannel } from '../shards/shard-channel.ts';
import type { Attempt, Terms } from './attempt.ts';

const BATCH_SIZE = 64 * 1024;
/** A shard may be waiting for a lock that only a row after the fault needs. */
const CATCH_UP_MS = 5000;
const QUERY_CANCELED = '57014';

/** A COPY FROM STDIN that is running on one shard. */
export class CopyStream {
  readonly out = new Writer(2 * BATCH_SIZE);
  readonly channel: ShardChannel;
  /** Gives the shard's CopyInResponse, or undefined if it failed first. */
  readonly opened: Promise<Buffer | undefined>;
  /** Gives its error, if it had one. */
  readonly ended: Promise<unknown>;
  lines: LineMap | undefined;
  isOver = false;
  private isEnding = false;
  private readonly relay: Relay;

  constructor(attempt: Attempt, shard: number, steps: readonly Step[], terms: Terms, onEnd: () => void = () => {}) {
    let open: (response: Buffer | undefined) => void;
    this.opened = new Promise((resolve) => {
      open = resolve;
    });
    this.channel = attempt.connection.channels.to(shard);
    this.relay = new Relay({
      columns: () => {},
      rows: () => {},
      other: (message) => (message[0] === Backend.copyInResponse ? open(message) : attempt.answer.other(message)),
    });
    this.ended = attempt
      .one(shard, steps, this.relay, { ...terms, flags: RunFlag.copyIn })
      .catch((error) => this.withClientLine(error))
      .finally(() => {
        this.isOver = true;
        open(undefined);
        onEnd();
      });
  }

  get count(): number {
    return this.relay.count;
  }

  /** Sends what has been written, once there is enough of it. */
  sendBatch(): void {
    if (this.out.size >= BATCH_SIZE) this.send();
  }

  async drained(): Promise<void> {
    while (this.channel.copyBackedUp) {
      await new Promise<void>((resolve) => {
        this.channel.onCopyCredit = resolve;
      });
    }
  }

  async finish(): Promise<void> {
    this.send();
    if (!this.isOver && !this.isEnding) this.channel.endCopy();
    this.isEnding = true;
    const error = await this.ended;
    if (error) throw error;
  }

  async abort(): Promise<void> {
    if (!this.isOver) this.channel.cancel();
    await this.ended;
  }

  private send(): void {
    const data = this.out.take();
    if (data.length > 0 && !this.isOver) this.channel.copyData(data);
  }

  private withClientLine(error: unknown): unknown {
    const where = error instanceof SqlError ? error.fields.where : undefined;
    return where && this.lines ? (error as SqlError).with({ where: this.lines.translate(where) }) : error;
  }
}

function lineOf(error: unknown): number {
  return (error instanceof SqlError ? lineIn(error.fields.where) : undefined) ?? Number.POSITIVE_INFINITY;
}

/** The first shard to fail need not have had the file's first bad row, so the others read what they have been given. */
export async function earliestFault(streams: readonly CopyStream[], error: unknown): Promise<unknown> {
  if (!Number.isFinite(lineOf(error)) || (error as SqlError).code === QUERY_CANCELED) return error;
  const deadline = setTimeout(() => streams.map((stream) => stream.abort()), CATCH_UP_MS);
  const faults = await Promise.all(streams.map((stream) => stream.finish().catch((fault) => fault)));
  clearTimeout(deadline);
  return faults
    .filter((fault) => fault?.code !== QUERY_CANCELED)
    .reduce((earliest, fault) => (lineOf(fault) < lineOf(earliest) ? fault : earliest), error);
}
