import type { ShardGroupStatus } from '../../crds/shard-group.ts';

/** Waiting mends none of these. */
const HOPELESS = new Set([
  'InitialisationFailed',
  'InvalidParameters',
  'MemberFailing',
  'MixedVolumes',
  'PrimaryDataLost',
  'ShardDataLost',
  'UnknownData',
]);
const STANDBY_PATIENCE_MS = 60_000;

export type Startup =
  | { readonly kind: 'ready' }
  | { readonly kind: 'restart' }
  | { readonly kind: 'waiting' | 'failed'; readonly message: string };

/** Whether a starting group can be handed to the user. One that serves is not held back for ever by a standby. */
export function judgeStartup(status: ShardGroupStatus, elapsedMs: number): Startup {
  const unmet = (type: string): ShardGroupStatus['conditions'][number] | undefined =>
    status.conditions.find((condition) => condition.type === type && condition.status !== 'True');
  const hopeless = [unmet('Available'), unmet('SpecApplied')].find((condition) =>
    HOPELESS.has(condition?.reason ?? ''),
  );
  if (hopeless) return { kind: 'failed', message: hopeless.message };
  const spec = unmet('SpecApplied');
  const awaited = unmet('Ready') ?? (spec?.reason === 'Applying' ? spec : undefined);
  // Agents start on the orders of the last run, before they hear of a new manifest.
  if (!awaited && spec?.reason === 'RestartNeeded') return { kind: 'restart' };
  const serving = !unmet('Available') && status.readyRouters === status.routers;
  if (!awaited || (serving && elapsedMs > STANDBY_PATIENCE_MS)) return { kind: 'ready' };
  return { kind: 'waiting', message: awaited.message };
}
