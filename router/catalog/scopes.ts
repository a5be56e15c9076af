import { LRUCache } from 'lru-cache';
import type { Column } from '../../common/wire/backend-messages.ts';
import type { CatalogPlan, SessionPlan } from '../planner/plan.ts';
import type { CatalogView } from './catalog-view.ts';

const MAX_SCOPES = 1024;
/** In rough bytes. */
const PLAN_CACHE_SIZE = 128 * 2 ** 20;

export interface Description {
  readonly types: readonly number[];
  /** Unset for a statement that returns no rows. */
  readonly columns: readonly Column[] | undefined;
}

export interface TypeFacts {
  /** As SQL. */
  readonly name: string;
  /** Its binary form holds the OIDs of other types. */
  readonly isContainer: boolean;
}

/** A catalog view, and what has been worked out from it. All of it is dropped when the catalog changes. */
export class Scope {
  private static count = 0;
  /** Starts the keys of its plans. */
  readonly prefix = `${Scope.count++}\0`;
  readonly catalog: CatalogView;
  /** The shard whose OIDs its descriptions have. */
  readonly shard: number;
  /** By OID and typmod. */
  readonly types = new Map<string, TypeFacts>();
  /** By shard and name. */
  readonly oids = new Map<string, number>();
  /** It describes a transaction's snapshot, and is not compared with the current version. */
  readonly frozen: boolean;
  stale = false;

  constructor(catalog: CatalogView, shard: number, frozen: boolean) {
    this.catalog = catalog;
    this.shard = shard;
    this.frozen = frozen;
  }
}

/** A plan, with PostgreSQL's description of its statement. */
export interface Prepared {
  readonly scope: Scope;
  readonly plan: CatalogPlan;
  /** Always there for a query. For other statements it is fetched if a client asks. */
  description: Description | undefined;
  /** The row descriptions that shards have sent for it, and what the client gets in their place. */
  readonly translations: { readonly from: Buffer; readonly to: Buffer; readonly signature: string }[];
  /** For a plan with inputs: each one's column types, as SQL. */
  inputTypes?: readonly (readonly string[])[];
}

function sizeOf(_value: unknown, key: string): number {
  return 2000 + 16 * key.length;
}

/** What all of a router's sessions share. */
export class PlanCache {
  /** By database, role and search path. */
  readonly scopes = new LRUCache<string, Scope>({ max: MAX_SCOPES });
  readonly plans = new LRUCache<string, Prepared>({ maxSize: PLAN_CACHE_SIZE, sizeCalculation: sizeOf });
  readonly sessionPlans = new LRUCache<string, SessionPlan>({ maxSize: PLAN_CACHE_SIZE / 16, sizeCalculation: sizeOf });
  readonly rewrites = new LRUCache<string, string>({ maxSize: PLAN_CACHE_SIZE / 16, sizeCalculation: sizeOf });
}
