/** The least that a router or a shard's member runs on: 1 GiB of memory and an eighth of a core. */
export const MIN_MEMBER_ACU = 0.5;

export interface StartingMembers {
  readonly shards: number;
  readonly routers: number;
}

/** How many shards and routers a new group has: what the spec says, or else a number that suits its budget. */
export function startingMembers(spec: { readonly maxACU: number } & Partial<StartingMembers>): StartingMembers {
  const total = Math.min(Math.max(Math.ceil(spec.maxACU / 100), 4), 24);
  const routers = Math.ceil(total / 3);
  return { shards: spec.shards ?? total - routers, routers: spec.routers ?? routers };
}

// The same for the API server. CEL's division of integers rounds down.
const TOTAL = '(self.maxACU <= 400 ? 4 : self.maxACU > 2300 ? 24 : (self.maxACU + 99) / 100)';
export const STARTING_SHARDS_CEL = `(has(self.shards) ? self.shards : ${TOTAL} * 2 / 3)`;
export const STARTING_ROUTERS_CEL = `(has(self.routers) ? self.routers : (${TOTAL} + 2) / 3)`;
