import { atLeast, type Timestamp } from '../../common/clock/timestamp.ts';
import type { Access, Footprint } from '../../common/transactions/footprint.ts';
import type { TransactionId } from '../../common/transactions/names.ts';
import type { SqlError } from '../../common/wire/sql-error.ts';

/** Ends a wait at the gate: go on, or fail with the error. */
export type Release = (error?: SqlError) => void;

/** Whoever runs a statement. */
export interface Owner {
  readonly transactionId: TransactionId | undefined;
  /** Makes the running statement fail with this error, unless it finishes first. */
  interrupt(error: SqlError): void;
}

/** A statement's or a local commit's way through the gate. */
export interface Pass {
  /** If set, nothing may be sent to PostgreSQL until `wait` calls back. */
  readonly held: boolean;
  /** Some commit is a fence until this has been answered. */
  readonly fenced: boolean;
  wait(release: Release): void;
  /** Reports that its snapshots are fixed. False means that its result is void and must not reach the client. */
  answered(): boolean;
  /** Reports that it is over in PostgreSQL, or that it gave up waiting. */
  end(): void;
}

export interface PassEvents {
  answered(passage: Passage): boolean;
  end(passage: Passage): void;
}

/** The pass of work that neither waits nor can make others wait. */
export const FREE_PASS: Pass = {
  held: false,
  fenced: false,
  wait: (release) => release(),
  answered: () => true,
  end: () => {},
};

export class Passage implements Pass {
  held = false;
  voided = false;
  release: Release | undefined;
  /** Its place in the list of passages that are not indexed yet, or -1. */
  slot = -1;
  heldAt = 0;
  /** G5: the prepared transactions that it waits for. */
  awaited: Set<Prepared> | undefined;
  /** The prepared transactions that are fences for its sake. */
  fences: Set<Prepared> | undefined;
  /** G2: the statements that wait for this commit. */
  watchers: Passage[] | undefined;

  readonly #events: PassEvents;
  readonly owner: Owner;
  readonly footprint: Footprint;
  readonly arrival: number;
  /** It may yet take a snapshot that covers several rows. */
  unanswered: boolean;
  /** It is an unfinished local commit. */
  committing: boolean;

  constructor(
    events: PassEvents,
    owner: Owner,
    footprint: Footprint,
    arrival: number,
    reads: boolean,
    commits: boolean,
  ) {
    this.#events = events;
    this.owner = owner;
    this.footprint = footprint;
    this.arrival = arrival;
    this.unanswered = reads;
    this.committing = commits;
  }

  get fenced(): boolean {
    return (this.fences?.size ?? 0) > 0;
  }

  wait(release: Release): void {
    if (this.held) this.release = release;
    else release();
  }

  answered(): boolean {
    return this.#events.answered(this);
  }

  end(): void {
    this.#events.end(this);
  }
}

/** What has a place in timestamp order and can be a fence. */
export class Ordered {
  /** A lower bound until it is stamped. */
  timestamp: Timestamp;
  release: Release | undefined;
  readonly name: string;
  readonly accesses: readonly Access[];
  readonly arrival: number;
  readonly deadline: number;

  constructor(name: string, accesses: readonly Access[], time: number, arrival: number, deadline: number) {
    this.name = name;
    this.accesses = accesses;
    this.timestamp = atLeast(time);
    this.arrival = arrival;
    this.deadline = deadline;
  }
}

/** A transaction between its prepare and its finish on this shard. Its accesses are what it wrote. */
export class Prepared extends Ordered {
  finished = false;
  /** The unanswered statements that make it a fence. */
  overtakes: Set<Passage> | undefined;
  /** G5: the statements that wait for it. */
  waiters: Set<Passage> | undefined;
}

export class Cut extends Ordered {
  /** G3: the prepared transactions that it may have to wait for. Known once it is first in line. */
  pending: Prepared[] | undefined;
}
