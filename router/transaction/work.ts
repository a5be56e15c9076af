import { type Done, RunFlag, type Step } from '../../common/link/frames.ts';
import type { Footprint } from '../../common/transactions/footprint.ts';
import { Effect, type Effects } from '../planner/effects.ts';

/** What to run on one shard, before the transaction adds what it needs. */
export interface Work {
  readonly steps: readonly Step[];
  readonly flags?: number;
  readonly effects?: Effects;
  readonly footprint?: Footprint;
  readonly version?: number;
  readonly since?: number;
  /** For work outside a shard's transaction, the id under which the deadlock detector is to count its waits. */
  readonly party?: string;
  /** It reads no table through the transaction's snapshot, and takes none. */
  readonly withoutSnapshot?: boolean;
}

export function flagsFor(effects: Effects): number {
  return (
    (effects & Effect.pins ? RunFlag.pins : 0) |
    (effects & Effect.soils ? RunFlag.soils : 0) |
    (effects & Effect.sequences ? RunFlag.sequences : 0)
  );
}

/** The shard no longer has an exported snapshot. */
export function importFailed({ error }: Done): boolean {
  return /^(ImportSnapshot|SetTransactionSnapshot)$/.test(error?.fields.others?.R ?? '');
}

export function throwIfFailed({ error }: Done): void {
  if (error) throw error;
}
