import { type ErrorFields, SqlError, toSqlError } from '../wire/sql-error.ts';
import type { Access } from './footprint.ts';
import type { CutId, Gid, TransactionId } from './names.ts';

/** Goes over a client's channel, in order with its statements. */
export type SessionRequest =
  | { readonly kind: 'check' }
  | { readonly kind: 'commit' }
  | { readonly kind: 'abort'; readonly gid?: Gid }
  | { readonly kind: 'prepare'; readonly gid: Gid }
  | { readonly kind: 'decide'; readonly gid: Gid; readonly time: number; readonly participants: readonly number[] }
  | CutRequest;

export type CutRequest =
  | { readonly kind: 'arm'; readonly cut: CutId; readonly accesses: readonly Access[] }
  | { readonly kind: 'snap'; readonly cut: CutId; readonly time: number }
  | { readonly kind: 'disarm'; readonly cut: CutId };

/** Goes to an agent as a whole, from a router or from another agent. */
export type AgentRequest =
  | { readonly kind: 'advance'; readonly time: number }
  | { readonly kind: 'stamp'; readonly gid: Gid; readonly time: number }
  | { readonly kind: 'finish'; readonly gid: Gid; readonly time: number }
  /** A patient asker lets a commit that is still under way go on. */
  | { readonly kind: 'outcome'; readonly gid: Gid; readonly database: string; readonly patient: boolean }
  | { readonly kind: 'unfinished'; readonly lead: number }
  | { readonly kind: 'waits' }
  | { readonly kind: 'export'; readonly database: string; readonly step: CutRequest };

export interface Failure {
  readonly code: string;
  readonly message: string;
  readonly fields: ErrorFields;
}

/** One party waits for another. A party is a transaction's id, or `#shard/pid` for a backend that has none. */
export interface WaitEdge {
  readonly waiter: TransactionId;
  readonly holder: TransactionId;
  readonly shard: number;
  /** Tells this wait from the waiter's later ones. */
  readonly since: string;
  readonly at: 'lock' | 'gate';
  /** The waiter's router will try its statement again, so no client sees it fail. */
  readonly givesWay?: boolean;
}

export type Outcome =
  | { readonly kind: 'committed'; readonly time: number }
  | { readonly kind: 'aborted'; readonly cause?: Failure }
  | { readonly kind: 'pending' };

export type Reply =
  | { readonly kind: 'done' }
  | { readonly kind: 'time'; readonly time: number }
  | { readonly kind: 'taken'; readonly snapshot?: string }
  | { readonly kind: 'void' }
  | { readonly kind: 'unfinished'; readonly gids: readonly Gid[] }
  | { readonly kind: 'waits'; readonly edges: readonly WaitEdge[] }
  | { readonly kind: 'failed'; readonly cause: Failure }
  | Outcome;

/** Rejects when the request may or may not have arrived. */
export type Send<Request> = (request: Request) => Promise<Reply>;
export type AskAgent = (shard: number, request: AgentRequest) => Promise<Reply>;

export const DONE: Reply = { kind: 'done' };

export function toFailure(error: unknown): Failure {
  const { code, message, fields } = toSqlError(error);
  return { code, message, fields };
}

export function fromFailure({ code, message, fields }: Failure): SqlError {
  return new SqlError(code, message, fields);
}

export function failed(error: unknown): Reply {
  return { kind: 'failed', cause: toFailure(error) };
}

/** Narrows a reply to the expected kind, or throws the error that it carries. */
export function expectReply<Kind extends Reply['kind']>(reply: Reply, kind: Kind): Extract<Reply, { kind: Kind }> {
  if (reply.kind === kind) return reply as Extract<Reply, { kind: Kind }>;
  if (reply.kind === 'failed') throw fromFailure(reply.cause);
  throw new Error(`expected the reply "${kind}" but got "${reply.kind}"`);
}
