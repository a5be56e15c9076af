import { MIN_MEMBER_ACU, startingMembers } from '../../crds/members.ts';
import type { ShardGroupSpec } from '../../crds/shard-group.ts';
import type { Size } from './layout.ts';

const MIB_PER_ACU = 2048;
const CPU_MILLIS_PER_ACU = 250;
/** A router is one thread and holds no data, so what it could not use goes to the shards. */
const MAX_ROUTER_ACU = 8;

export interface Sizing {
  readonly routerCount: number;
  readonly router: Size;
  /** Of a primary, and of each of its standbys. */
  readonly member: Size;
  /** What the routers and primaries reserve together. */
  readonly allocatedACU: number;
}

/** Members reserve their share of `minACU`, or of `maxACU` without it, and may use their share of `maxACU`. */
export function sizeGroup(spec: ShardGroupSpec, shardCount: number): Sizing {
  const routerCount = startingMembers(spec).routers;
  const reserved = divide(spec.minACU ?? spec.maxACU, shardCount, routerCount);
  const limit = divide(spec.maxACU, shardCount, routerCount);
  return {
    routerCount,
    router: toSize(reserved.router, limit.router),
    member: toSize(reserved.member, limit.member),
    allocatedACU: reserved.router * routerCount + reserved.member * shardCount,
  };
}

/** The PostgreSQL parameters that follow from a member's memory. */
export function sizedParameters(size: Size, memoryCapMiB = Number.POSITIVE_INFINITY): Record<string, string> {
  const memory = Math.min(size.memoryMiB, memoryCapMiB);
  const part = (share: number, least: number, most: number): string =>
    `${Math.min(Math.max(Math.floor(memory * share), least), most)}MB`;
  return {
    shared_buffers: part(1 / 4, 32, 262_144),
    effective_cache_size: part(3 / 4, 96, 1_048_576),
    maintenance_work_mem: part(1 / 16, 16, 2047),
    work_mem: part(1 / 1024, 4, 64),
  };
}

function divide(budget: number, shards: number, routers: number): { router: number; member: number } {
  const router = Math.min(roundShare(budget / (shards + routers)), MAX_ROUTER_ACU);
  return { router, member: roundShare((budget - router * routers) / shards) };
}

/** Down to an eighth, which sums without error and never passes the budget. */
function roundShare(acu: number): number {
  return Math.max(Math.floor(acu * 8) / 8, MIN_MEMBER_ACU);
}

function toSize(acu: number, limitAcu: number): Size {
  return {
    acu,
    cpuMillis: Math.floor(acu * CPU_MILLIS_PER_ACU),
    memoryMiB: acu * MIB_PER_ACU,
    memoryLimitMiB: Math.max(acu, limitAcu) * MIB_PER_ACU,
  };
}
