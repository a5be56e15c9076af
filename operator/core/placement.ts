import type { Placement } from '../../common/agent-api.ts';
import { memberName, parseMemberName } from './names.ts';

/**
 * Adds members to a shard until it has `count`, each in a zone that the shard does not use yet. Each shard starts
 * one zone further on, which spreads the primaries. With no zone left, a member may run anywhere.
 */
export function placeMembers(
  shardId: number,
  existing: readonly Placement[],
  count: number,
  zones: readonly string[],
): Placement[] {
  const sorted = zones.toSorted();
  const start = shardId % Math.max(sorted.length, 1);
  const free = [...sorted.slice(start), ...sorted.slice(0, start)].filter((zone) =>
    existing.every((member) => member.zone !== zone),
  );
  const members = [...existing];
  let index = Math.max(-1, ...existing.map((member) => parseMemberName(member.name).index));
  while (members.length < count) members.push({ name: memberName(shardId, ++index), zone: free.shift() ?? null });
  return members;
}
