import type { Access, Footprint } from '../transactions/footprint.ts';
import type { AgentRequest, SessionRequest } from '../transactions/messages.ts';
import { readError, writeError } from '../wire/backend-messages.ts';
import { Reader } from '../wire/reader.ts';
import type { SqlError } from '../wire/sql-error.ts';
import { Writer } from '../wire/writer.ts';

export const LINK_VERSION = 1;

/** Every frame's body starts with a channel's number, or 0 if it is for the link as a whole. */
export const Frame = {
  /** The sender's clock. It leads each batch, and alone it is a heartbeat. Its channel is 1 if the sender is stalled. */
  clock: 1,
  /** The agent serves: a `Hello`. */
  hello: 2,
  call: 3,
  reply: 4,
  failure: 5,
  /** Opens a channel, or changes its `ClientIdentity`. */
  identify: 6,
  run: 7,
  /** Whole messages from PostgreSQL, for the run in progress. */
  output: 8,
  done: 9,
  /** The receiver has passed on this many bytes of output, or of COPY data. */
  credit: 10,
  copyData: 11,
  /** Ends COPY data, with the reason if it is to fail. */
  copyEnd: 12,
  /** The backend that was pinned to the channel is gone. */
  lost: 13,
  /** Stops the run in progress, which still ends with a `done`. From an agent: the client has asked for that. */
  cancel: 14,
  close: 15,
} as const;

/** How many bytes a channel may have in flight each way, so that one slow client stalls nobody else. */
export const WINDOW = 512 * 1024;

export interface Hello {
  readonly version: number;
  readonly shard: number;
  readonly epoch: number;
}

export interface ClientIdentity {
  readonly database: string;
  readonly user: string;
  /** The key that the client would send in a CancelRequest. */
  readonly cancelKey: string;
  /** The session's settings, in the order in which to apply them. Null is for a custom one that was reset. */
  readonly settings: readonly (readonly [name: string, value: string | null])[];
}

export type LinkCall =
  | { readonly kind: 'transactions'; readonly request: AgentRequest }
  | { readonly kind: 'credentials'; readonly user: string }
  | { readonly kind: 'cancel'; readonly cancelKey: string }
  /** Holds new transactions back until `resume`, and answers once the open ones have ended. Both have short limits. */
  | { readonly kind: 'drain' | 'resume'; readonly database: string }
  /** Holds new schema changes back for a moment. */
  | { readonly kind: 'lull'; readonly database: string };

export interface Credentials {
  readonly verifier: string | null;
  /** A stable secret, for answering unknown roles as if they existed. */
  readonly salt: string;
}

/** Sent once the transaction holds the catalog's lock and is about to commit. */
export interface CatalogChange {
  readonly kind: 'catalog-change';
  /** The table ids of the names that no longer mean the same rows in the same places. */
  readonly moved: readonly number[];
  /** Rows of a standard table moved, which functions may be reading. */
  readonly converted: boolean;
  /** What a new backend starts with may have changed. */
  readonly logins: boolean;
}

export type ChannelCall = { readonly kind: 'transactions'; readonly request: SessionRequest } | CatalogChange;

/** What a step does, in this order. */
export const Action = {
  parse: 1 << 0,
  bind: 1 << 1,
  /** Describes the statement if the step parses without binding, and otherwise the portal. */
  describe: 1 << 2,
  execute: 1 << 3,
  close: 1 << 4,
  /** Its rows and command tag are dropped. */
  silent: 1 << 5,
  /** Its statement stays prepared on the backend. */
  keep: 1 << 6,
} as const;

export interface Step {
  readonly actions: number;
  readonly sql: string;
  readonly types: readonly number[];
  /** An encoded `Binding`. */
  readonly binding: Buffer;
  readonly portal: string;
  readonly maxRows: number;
}

export const RunFlag = {
  /** Continues a transaction, so it fails if the backend is gone. */
  inTransaction: 1 << 0,
  /** Its transaction holds backends on other shards, so it must not wait behind new ones. */
  urgent: 1 << 1,
  /** Commits a transaction that wrote only here. */
  commit: 1 << 2,
  /** Waits for its cut to start it. */
  staged: 1 << 3,
  copyIn: 1 << 4,
  /** A SELECT that runs no user code, so that Bind fixes its only snapshot. */
  snapshotAtBind: 1 << 5,
  /** Its snapshot is older than its table locks, so a schema change meanwhile makes it stale. */
  locksLate: 1 << 6,
  pins: 1 << 7,
  soils: 1 << 8,
  sequences: 1 << 9,
  /** The footprint is only for the catalog check: the run's snapshot comes from a cut. */
  pastGate: 1 << 10,
  /** The router may throw its answer away and send it again. */
  repeatable: 1 << 11,
  changesSchema: 1 << 12,
  /** Ends the transaction, whatever happens. It cannot be cancelled. */
  ends: 1 << 13,
  /** It can be tried again, so it is the first choice for a deadlock's victim. */
  givesWay: 1 << 14,
  /** A question of the router's own, about the catalog or the settings. */
  aside: 1 << 15,
} as const;

/** One round trip to a backend. */
export interface Run {
  readonly flags: number;
  /** The catalog version that it was planned with, or 0 if any will do. */
  readonly version: number;
  /** The version at its transaction's snapshot, or 0: it is refused if its tables have moved since. */
  readonly since: number;
  /** Set when it opens a transaction that outlasts it. */
  readonly begins: string;
  readonly footprint: Footprint | undefined;
  readonly steps: readonly Step[];
}

export const Verdict = {
  ran: 0,
  /** Planned with an old catalog. Nothing of it remains. */
  stale: 1,
  /** Its snapshot was overtaken or its shard lost, and it may be repeated. */
  overtaken: 2,
} as const;

export interface Done {
  /** A `TransactionStatus`. */
  readonly status: number;
  readonly verdict: number;
  readonly error: SqlError | undefined;
}

const NO_FOOTPRINT = 0;
const ONE_ROW = 2;
const [HAS_TABLE, HAS_KEY, WRITE] = [1, 2, 4];

export function writeRun(out: Writer, { flags, version, since, begins, footprint, steps }: Run): void {
  out.int16(flags).float64(version).float64(since).cstring(begins);
  out.byte(footprint ? (footprint.oneRow ? ONE_ROW : 1) : NO_FOOTPRINT);
  if (footprint) {
    out.int16(footprint.accesses.length);
    for (const { table, key, write } of footprint.accesses) {
      out.byte((table === null ? 0 : HAS_TABLE) | (key === null ? 0 : HAS_KEY) | (write ? WRITE : 0));
      out.int32(table ?? 0).int32(key ?? 0);
    }
  }
  for (const step of steps) {
    out.byte(step.actions).cstring(step.sql).int16(step.types.length);
    for (const type of step.types) out.int32(type);
    out.sized(step.binding).cstring(step.portal).int32(step.maxRows);
  }
}

function readAccess(body: Reader): Access {
  const bits = body.byte();
  const table = body.int32();
  const key = body.int32();
  return { table: bits & HAS_TABLE ? table : null, key: bits & HAS_KEY ? key : null, write: (bits & WRITE) !== 0 };
}

const readOid = (body: Reader): number => body.uint32();

export function readRun(body: Reader): Run {
  const flags = body.uint16();
  const version = body.float64();
  const since = body.float64();
  const begins = body.cstring();
  const kind = body.byte();
  const footprint = kind === NO_FOOTPRINT ? undefined : { accesses: body.list(readAccess), oneRow: kind === ONE_ROW };
  const steps: Step[] = [];
  while (body.remaining > 0) {
    steps.push({
      actions: body.byte(),
      sql: body.cstring(),
      types: body.list(readOid),
      binding: body.bytes(body.int32()),
      portal: body.cstring(),
      maxRows: body.int32(),
    });
  }
  return { flags, version, since, begins, footprint, steps };
}

export function writeDone(out: Writer, { status, verdict, error }: Done): void {
  out.byte(status).byte(verdict);
  if (error) out.bytes(encodeError(error));
}

export function readDone(body: Reader): Done {
  return { status: body.byte(), verdict: body.byte(), error: body.remaining > 0 ? decodeError(body) : undefined };
}

export function encodeError(error: SqlError): Buffer {
  const out = new Writer(256);
  writeError(out, error);
  return out.take();
}

export function decodeError(body: Reader): SqlError {
  return readError(Reader.body(body.rest()));
}
