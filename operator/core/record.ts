import type { Placement } from '../../common/agent-api.ts';

/** What the operator has decided about a group. A decision is stored here before anything is done about it. */
export interface GroupRecord {
  readonly version: 1;
  readonly groupId: string;
  readonly shards: readonly ShardRecord[];
}

export interface ShardRecord {
  readonly id: number;
  readonly revision: number;
  readonly epoch: number;
  /** Set for all shards at once, when the last has been initialised. */
  readonly systemId: string | null;
  readonly primary: string;
  readonly members: readonly Placement[];
  /** Every standby that may be able to acknowledge a commit. */
  readonly syncSet: readonly string[];
  /** Those of `syncSet` that the primary has been told to stop waiting for. */
  readonly leaving: readonly string[];
  /** Every acknowledged commit is on a member of `syncSet`. */
  readonly protected: boolean;
}

export function parseRecord(json: string): GroupRecord {
  const record = JSON.parse(json) as GroupRecord;
  if (record.version !== 1) {
    throw new Error(`the group's record has version ${record.version}, and this release of Tranche reads version 1`);
  }
  return record;
}
