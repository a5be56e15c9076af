import type { Placement } from '../../common/agent-api.ts';

/** The processes that should be running. */
export interface Layout {
  readonly shards: readonly ShardLayout[];
  readonly routers: { readonly count: number; readonly size: Size };
}

export interface ShardLayout {
  readonly id: number;
  readonly members: readonly MemberLayout[];
}

export interface MemberLayout extends Placement {
  readonly size: Size;
}

export interface Size {
  readonly acu: number;
  /** To reserve. CPU is not limited. */
  readonly cpuMillis: number;
  /** To reserve. */
  readonly memoryMiB: number;
  readonly memoryLimitMiB: number;
}
