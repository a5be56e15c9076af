import type { Report } from '../../common/agent-api.ts';
import type { GroupRecord } from './record.ts';

/** What a runtime sees of a group. */
export interface Observed {
  readonly record: GroupRecord | null;
  /** One for each member volume that exists, whether or not the record names it. */
  readonly members: readonly ObservedMember[];
  readonly readyRouters: number;
  /** Why a router is not running, if the runtime knows. */
  readonly routerTrouble?: string | undefined;
  /** The zones in which members can be placed. */
  readonly zones: readonly string[];
  /** Where clients connect, as `host:port`. */
  readonly endpoint: string;
  /** The most memory that one member may count on, where members share a machine without limits. */
  readonly memoryCapMiB?: number;
}

export interface ObservedMember {
  readonly name: string;
  /** Where it runs, or else where it was placed, if that is known. */
  readonly zone: string | null;
  /** Where its agent's API listens now. Null while it has no address. */
  readonly api: ApiAddress | null;
  /** Why it is not running, if the runtime knows: it cannot be scheduled, its image is missing, it keeps exiting. */
  readonly trouble?: string;
}

export interface ApiAddress {
  readonly host: string;
  readonly port: number;
}

/** By member name. A member that did not answer has none. */
export type Reports = ReadonlyMap<string, Report>;
