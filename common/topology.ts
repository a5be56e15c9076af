/** Where a group's members listen. It names no roles: routers and agents learn those from the members. */
export interface Topology {
  readonly version: 1;
  readonly shards: readonly ShardAddresses[];
}

export interface ShardAddresses {
  readonly id: number;
  readonly members: readonly MemberAddress[];
}

export interface MemberAddress {
  readonly name: string;
  readonly host: string;
  readonly linkPort: number;
  readonly apiPort: number;
  readonly postgresPort: number;
}

/** Holds standard tables and sequences, and answers catalog queries. Shards are numbered from it upwards. */
export const HOME_SHARD = 0;
