import {
  Backend,
  type Column,
  readColumns,
  readCommandTag,
  readTextRow,
  type TextRow,
} from '../../common/wire/backend-messages.ts';
import { messageEnd, Reader } from '../../common/wire/reader.ts';
import type { Receiver } from './shard-channel.ts';

/** Where a statement's answer goes. Each method gets whole messages. */
export interface Results {
  columns(message: Buffer): void;
  rows(buffer: Buffer, from: number, to: number): void;
  /** A notice, or a part of COPY. */
  other(message: Buffer): void;
}

export const NO_RESULTS: Results = { columns: () => {}, rows: () => {}, other: () => {} };

/** Passes one shard's answer on, rows in runs and undecoded, and keeps how it ended. */
export class Relay implements Receiver {
  tag = '';
  suspended = false;
  /** How many statements have ended. */
  completed = 0;
  private readonly results: Results;

  constructor(results: Results) {
    this.results = results;
  }

  /** The number at the end of the command tag. */
  get count(): number {
    return Number(this.tag.slice(this.tag.lastIndexOf(' ') + 1));
  }

  output(messages: Buffer): void {
    const { results } = this;
    for (let at = 0; at < messages.length; ) {
      const type = messages[at];
      let end = messageEnd(messages, at);
      if (type === Backend.dataRow || type === Backend.copyData) {
        while (end < messages.length && messages[end] === type) end = messageEnd(messages, end);
        results.rows(messages, at, end);
      } else if (type === Backend.commandComplete) {
        this.tag = readCommandTag(messages, at);
        this.completed++;
      } else if (type === Backend.portalSuspended) this.suspended = true;
      else if (type === Backend.rowDescription) results.columns(messages.subarray(at, end));
      else if (type !== Backend.noData && type !== Backend.parameterDescription)
        results.other(messages.subarray(at, end));
      at = end;
    }
  }
}

/** Keeps the rows of one of Tranche's own queries. */
export class TextRows implements Receiver {
  readonly rows: TextRow[] = [];

  output(messages: Buffer): void {
    for (let at = 0; at < messages.length; at = messageEnd(messages, at)) {
      if (messages[at] === Backend.dataRow) this.rows.push(readTextRow(Reader.body(messages, at)));
    }
  }

  /** The first column of the last row. */
  get value(): string {
    return this.rows.at(-1)?.[0] ?? '';
  }
}

/** Keeps PostgreSQL's description of a statement. */
export class Described implements Receiver {
  types: number[] = [];
  columns: Column[] | undefined;

  output(messages: Buffer): void {
    for (let at = 0; at < messages.length; at = messageEnd(messages, at)) {
      const body = Reader.body(messages, at);
      if (messages[at] === Backend.parameterDescription) this.types = body.list((field) => field.uint32());
      if (messages[at] === Backend.rowDescription) this.columns = readColumns(body);
    }
  }
}

/** Keeps output back until its snapshot is confirmed. The link's window bounds how much there can be. */
export class Held implements Receiver {
  private readonly receiver: Receiver;
  private readonly onOutput: (() => void) | undefined;
  private held: Buffer[] | undefined = [];

  constructor(receiver: Receiver, onOutput?: () => void) {
    this.receiver = receiver;
    this.onOutput = onOutput;
  }

  get holding(): boolean {
    return this.held !== undefined;
  }

  get heard(): boolean {
    return this.held?.length !== 0;
  }

  output(messages: Buffer): void {
    if (!this.held) {
      this.receiver.output(messages);
      return;
    }
    this.held.push(messages);
    this.onOutput?.();
  }

  release(): void {
    const held = this.held ?? [];
    this.held = undefined;
    for (const messages of held) this.receiver.output(messages);
  }

  /** Drops what it has and all that follows, so that the run can end. */
  discard(): void {
    this.held = undefined;
    this.output = () => {};
  }
}

export function eachMessage(buffer: Buffer, from: number, to: number, use: (start: number, end: number) => void): void {
  for (let at = from; at < to; ) {
    const end = messageEnd(buffer, at);
    use(at, end);
    at = end;
  }
}
