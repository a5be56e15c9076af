/** A range of key hashes, both ends included, and the shard that owns it. */
export interface Slice {
  readonly low: bigint;
  readonly high: bigint;
  readonly shard: number;
}

/** JSON has no 64-bit integers, so the catalog sends the bounds as strings. */
export interface SliceJson {
  readonly low: string;
  readonly high: string;
  readonly shard: number;
}

export function parseSlices(slices: readonly SliceJson[]): Slice[] {
  return slices.map(({ low, high, shard }) => ({ low: BigInt(low), high: BigInt(high), shard }));
}

/** `slices` are in order and cover every hash. */
export function ownerOf(slices: readonly Slice[], hash: bigint): number {
  let first = 0;
  let last = slices.length - 1;
  while (first < last) {
    const middle = (first + last) >> 1;
    if (hash <= (slices[middle] as Slice).high) last = middle;
    else first = middle + 1;
  }
  return (slices[first] as Slice).shard;
}

export function ownersOf(slices: readonly Slice[]): number[] {
  return [...new Set(slices.map((slice) => slice.shard))].sort((a, b) => a - b);
}

/** A condition that holds for the hashes that a shard owns, and computes the hash once. */
export function ownershipSql(slices: readonly Slice[], shard: number, hashSql: string): string {
  const ranges = slices.filter((slice) => slice.shard === shard).map(({ low, high }) => `[${low},${high + 1n})`);
  // The last slice has no upper bound that fits in a bigint.
  const multirange = `{${ranges.join()}}`.replace(`${2n ** 63n})`, ')');
  return `${hashSql} OPERATOR(pg_catalog.<@) '${multirange}'::pg_catalog.int8multirange`;
}
