import { FAULTS, type Fault } from './faults.ts';
import type { RequestKind } from './workload.ts';

/** What a run draws from. Each list is a choice that the seed makes. */
export interface Scenario {
  readonly shards: readonly number[];
  readonly routers: readonly number[];
  readonly clientsPerRouter: readonly number[];
  readonly rows: readonly number[];
  /** Without it, each run makes up its own mix. */
  readonly mix?: readonly RequestKind[];
  /** The share of steps that take milliseconds, not microseconds. */
  readonly slow: readonly number[];
  /** The share of steps that take about as long as a fence's deadline, or longer. */
  readonly stalls?: readonly number[];
  /** For each request, the chance that a clock jumps, by up to minutes. */
  readonly jumps?: number;
  /** For each request, the chance that one of these befalls the group. */
  readonly faults?: { readonly chance: number; readonly kinds: readonly Fault[] };
}

const calm = { shards: [2, 3], routers: [2, 3], clientsPerRouter: [2, 3, 5], rows: [2, 3, 4], slow: [0.03, 0.1, 0.25] };
const skewed = { ...calm, shards: [2, 3, 4, 5], jumps: 0.1 };
const transfers = { ...calm, shards: [2], rows: [6], slow: [0.25], mix: ['transfer', 'transfer', 'sum'] } as const;
const scans = { ...calm, shards: [2], rows: [6], slow: [0.25], mix: ['scan', 'transfer', 'update'] } as const;

/** The first four are broad. The others make likely what is rare in those. */
export const SCENARIOS = {
  calm,
  skewed,
  slow: { ...skewed, stalls: [0.002, 0.01] },
  broken: { ...skewed, stalls: [0.002, 0.01], faults: { chance: 0.05, kinds: FAULTS } },
  scans,
  stalledScans: { ...scans, slow: [0], stalls: [0.1] },
  localCommits: { ...calm, shards: [2], slow: [0.25], mix: ['lookUp', 'update', 'update', 'sum'] },
  wildClocks: {
    ...calm,
    shards: [4, 5],
    routers: [4],
    clientsPerRouter: [1],
    slow: [0.25],
    jumps: 1,
    mix: ['transfer', 'pairSum'],
  },
  brokenTransfers: { ...transfers, stalls: [0.01], faults: { chance: 0.1, kinds: FAULTS } },
  lostConnections: { ...transfers, faults: { chance: 0.5, kinds: ['loseBackend', 'loseBackend', 'cutLink'] } },
} as const satisfies Record<string, Scenario>;
