/** A member's name within its group, such as `shard-2-0`. The last number says nothing of its role. */
export function memberName(shardId: number, index: number): string {
  return `shard-${shardId}-${index}`;
}

export function parseMemberName(name: string): { shardId: number; index: number } {
  const match = /^shard-(\d+)-(\d+)$/.exec(name);
  if (!match) throw new Error(`"${name}" is not the name of a member`);
  return { shardId: Number(match[1]), index: Number(match[2]) };
}
