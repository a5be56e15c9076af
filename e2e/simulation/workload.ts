import type { Client } from './client.ts';
import type { Rows } from './history.ts';
import type { Random } from './random.ts';

export type Request = (client: Client) => Promise<void>;

const KINDS = [
  'lookUp',
  'scan',
  'update',
  'scanningUpdate',
  'localTransaction',
  'transfer',
  'longTransaction',
  'updateInCut',
  'sum',
  'pairSum',
  'sharedSum',
] as const;
export type RequestKind = (typeof KINDS)[number];

/** Leaves some kinds out and stresses others, which finds more than an even mix does. */
export function randomMix(random: Random): readonly RequestKind[] {
  const mix = KINDS.flatMap((kind) => Array.from({ length: random.pick([0, 1, 1, 4]) }, () => kind));
  return mix.length > 0 ? mix : KINDS;
}

export function requests(random: Random, shards: readonly number[], rowCount: number): Record<RequestKind, Request> {
  const allRows = Array.from({ length: rowCount }, (_, row) => row);
  const everything: Rows = new Map(shards.map((each) => [each, allRows]));
  const shard = (): number => random.pick(shards);
  const oneRow = (): number[] => [random.pick(allRows)];
  const spread = (least: number, most: number, rows: () => number[]): Rows => {
    const chosen = random.some(shards, least, most);
    // Mostly in one order, since a deadlock stops its rows for most of a second.
    return new Map((random.chance(0.9) ? chosen.sort() : chosen).map((each) => [each, rows()]));
  };
  const readSet = (): Rows => (random.chance(0.6) ? everything : spread(2, 5, () => random.some(allRows, 1)));
  return {
    lookUp: (client) => client.read(shard(), oneRow()),
    scan: (client) => client.read(shard(), random.chance(0.7) ? allRows : random.some(allRows, 2)),
    update: (client) => client.autocommit(shard(), oneRow(), []),
    scanningUpdate: (client) => client.autocommit(shard(), oneRow(), allRows),
    localTransaction: (client) => client.transaction(spread(1, 1, oneRow), { fastPath: random.chance(0.5) }),
    transfer: (client) => client.transaction(spread(2, 2, oneRow)),
    longTransaction: (client) => {
      const rows = spread(1, 3, () => random.some(allRows, 1, 2));
      return client.transaction(rows, {
        reads: random.chance(0.5) ? readSet() : undefined,
        deferred: random.chance(0.5),
      });
    },
    updateInCut: (client) => client.updateInCut(spread(2, 3, oneRow)),
    sum: (client) => client.cut(readSet()),
    pairSum: (client) => client.cut(spread(2, 2, () => allRows)),
    sharedSum: (client) => client.shared(everything, random.chance(0.5) ? shards : [shard()]),
  };
}
