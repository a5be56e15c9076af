import { createHash } from 'node:crypto';

/** `GET`, for any member of the group: a `Report`. */
export const REPORT_PATH = '/v1/report';
/** `PUT`, for the operator alone: `Orders`. They are on the volume when 204 comes back; 409 gives a `message`. */
export const ORDERS_PATH = '/v1/orders';

/** The common names in the certificates that a group's processes show to agents. */
export const PEER_NAMES = { agent: 'tranche-agent', router: 'tranche-router', operator: 'tranche-operator' } as const;

export const APPLICATION_ROLE = 'app';
export const APPLICATION_DATABASE = 'app';

export interface Placement {
  readonly name: string;
  /** Null when the member may run anywhere. */
  readonly zone: string | null;
}

/** Who does what in a shard. Every member keeps a copy, from which a lost record is rebuilt. */
export interface Assignment {
  readonly groupId: string;
  readonly shardId: number;
  readonly shardCount: number;
  /** Rises with every change to the shard's record. An agent refuses an older one. */
  readonly revision: number;
  /** Rises with every promotion. */
  readonly epoch: number;
  /**
   * PostgreSQL's identifier for the shard's data, or null until every shard of the group has been initialised.
   * A primary initialises an empty volume only while it is null, and serves only once it is not.
   */
  readonly systemId: string | null;
  readonly primary: string;
  readonly members: readonly Placement[];
  /** Commits wait for any one of these standbys. */
  readonly syncSet: readonly string[];
}

export interface Orders {
  readonly version: 1;
  readonly member: string;
  readonly assignment: Assignment;
  /** PostgreSQL parameters, from the member's size and the spec. */
  readonly parameters: Readonly<Record<string, string>>;
  /** The SCRAM verifier of the application's role. It is applied when it differs from the last one applied. */
  readonly applicationVerifier: string;
}

export type Phase = 'waiting' | 'initialising' | 'cloning' | 'starting' | 'running' | 'stopping';

export interface Problem {
  /** A condition's reason, such as `PrimaryDataLost`. */
  readonly reason: string;
  readonly message: string;
}

export interface StandbyProgress {
  readonly name: string;
  /** For how long the primary has not seen it streaming; 0 while it does. */
  readonly absentMs: number;
}

/** What a running primary knows of its standbys. */
export interface Replication {
  readonly standbys: readonly StandbyProgress[];
  /** The set that commits wait for now. */
  readonly syncSet: readonly string[];
  /** One of `syncSet` has flushed all that was written before the set took effect, or the set is empty. */
  readonly settled: boolean;
}

export interface Report {
  readonly version: 1;
  readonly member: string;
  readonly phase: Phase;
  /** From the orders on the volume, if it has any. */
  readonly assignment: Assignment | null;
  readonly ordersDigest: string | null;
  /** PostgreSQL runs by those orders, apart from `parameterError` and `pendingRestart`. */
  readonly ordersApplied: boolean;
  /** Of the data on the volume, if it has any. */
  readonly systemId: string | null;
  /** It is the primary, and takes statements from routers. */
  readonly serving: boolean;
  readonly postgresPid: number | null;
  readonly replication: Replication | null;
  /** Why the member cannot do as ordered. */
  readonly problem: Problem | null;
  /** Why PostgreSQL refused the ordered parameters. The member keeps the last ones that it accepted. */
  readonly parameterError: string | null;
  /** Parameters that take effect when PostgreSQL next starts. */
  readonly pendingRestart: readonly string[];
}

/** `GET`, for any member of the group: a `Usage`. It visits every database, so it is not part of the report. */
export const USAGE_PATH = '/v1/usage';

export interface Usage {
  /** An estimate of the live rows in users' tables. */
  readonly rows: number;
}

export function digestOrders(orders: Orders): string {
  return createHash('sha256').update(JSON.stringify(orders)).digest('base64url');
}
