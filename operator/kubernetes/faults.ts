import type { Problem } from '../../common/agent-api.ts';
import type { ShardGroupStatus } from '../../crds/shard-group.ts';
import { NameTakenError } from './children.ts';
import { ApiError, hasStatus } from './controller/api.ts';

/** Something that only Kubernetes knows to be wrong, and the condition that it makes false. */
export interface Fault extends Problem {
  readonly condition: 'Ready' | 'SpecApplied';
}

/** Another writer came first, or the server asks for patience: the next pass will do. */
export function isPassing(error: unknown): boolean {
  return [404, 409, 429].some((status) => hasStatus(error, status));
}

export function problemOf(error: unknown): Problem {
  const reason =
    error instanceof NameTakenError ? 'NameTaken' : error instanceof ApiError ? 'RequestRefused' : 'ReconcileFailed';
  return { reason, message: error instanceof Error ? error.message : String(error) };
}

/** Lets the first fault of each condition overrule the core's verdict. */
export function withFaults(
  status: ShardGroupStatus,
  faults: readonly Fault[],
  before: ShardGroupStatus | undefined,
  now: Date,
): ShardGroupStatus {
  const conditions = status.conditions.map((condition) => {
    const [first, ...more] = faults.filter((fault) => fault.condition === condition.type);
    if (!first) return condition;
    const wasFalse = before?.conditions.find(({ type, status }) => type === condition.type && status === 'False');
    return {
      ...condition,
      status: 'False' as const,
      reason: first.reason,
      message: more.length > 0 ? `${first.message}; and ${more.length} more` : first.message,
      lastTransitionTime: wasFalse?.lastTransitionTime ?? now.toISOString().replace(/\.\d+Z$/, 'Z'),
    };
  });
  return { ...status, conditions };
}
