import type { Condition } from '../../crds/shard-group.ts';

/** What `tranche status --json` prints. A process id is null while the process is down. */
export interface LocalStatus {
  readonly version: 1;
  readonly name: string;
  readonly ready: boolean;
  readonly url: string;
  /** Of `tranche dev`. */
  readonly pid: number;
  readonly conditions: readonly Condition[];
  readonly routers: readonly RouterStatus[];
  readonly shards: readonly ShardStatus[];
}

export interface RouterStatus {
  readonly id: number;
  readonly url: string;
  readonly pid: number | null;
  readonly ready: boolean;
}

export interface ShardStatus {
  readonly id: number;
  /** An estimate of its live rows. Null while its primary cannot be asked. */
  readonly rows: number | null;
  readonly members: readonly LocalMemberStatus[];
}

export interface LocalMemberStatus {
  readonly name: string;
  readonly role: 'primary' | 'standby';
  readonly zone: string | null;
  readonly ready: boolean;
  readonly pid: number | null;
  readonly postgresPid: number | null;
  /** Where the superuser can connect to this member's PostgreSQL, past the routers. */
  readonly socketDir: string;
  readonly postgresPort: number;
}
