import type { HybridClock } from '../../common/clock/hybrid-clock.ts';
import { ShardClocks, type ShardClocksPorts } from '../../common/clock/shard-clocks.ts';
import { Coordinator } from '../../router/coordinator/coordinator.ts';
import type { Store } from '../../shard-agent/commit/store.ts';
import type { ShardPorts } from '../../shard-agent/commit/term.ts';
import { ShardTransactions } from '../../shard-agent/commit/transactions.ts';
import { Gate } from '../../shard-agent/gate/gate.ts';
import { Cut, type Ordered, type Passage, type Prepared } from '../../shard-agent/gate/parties.ts';
import { type Build, PRODUCTION } from './group.ts';
import { SCENARIOS, type Scenario } from './scenarios.ts';

export interface Sabotage {
  readonly without: string;
  readonly scenario: Scenario;
  readonly breaks: 'order' | 'atomicity' | 'progress';
  readonly build: Build;
}

function withGate(without: string, scenario: Scenario, Broken: typeof Gate): Sabotage {
  const agent = (ports: ShardPorts): ShardTransactions =>
    new (class extends ShardTransactions {
      protected override newGate(clock: HybridClock): Gate {
        return new Broken(clock, ports.time);
      }
    })(ports);
  return { without, scenario, breaks: 'order', build: { ...PRODUCTION, agent } };
}

function withStore(change: (store: Store) => Partial<Store>): Build {
  return {
    ...PRODUCTION,
    agent: (ports) => new ShardTransactions({ ...ports, store: { ...ports.store, ...change(ports.store) } }),
  };
}

class ImpatientClocks extends ShardClocks {
  override passed(): boolean {
    return true;
  }
}

class ImpatientCoordinator extends Coordinator {
  protected override newShardClocks(clock: HybridClock, ports: ShardClocksPorts): ShardClocks {
    return new ImpatientClocks(clock, ports);
  }
}

/** The production code with one rule taken away. */
export const SABOTAGES: readonly Sabotage[] = [
  withGate(
    'G1',
    SCENARIOS.calm,
    class extends Gate {
      protected override holdsLocalCommits = (): boolean => false;
    },
  ),
  withGate(
    'G2',
    SCENARIOS.localCommits,
    class extends Gate {
      protected override watchEarlierCommit = (): boolean => false;
    },
  ),
  withGate(
    'G3 for transactions',
    SCENARIOS.calm,
    class extends Gate {
      protected override awaitsTransactions = (): boolean => false;
    },
  ),
  withGate(
    'G3 for cuts',
    SCENARIOS.localCommits,
    class extends Gate {
      protected override cutsInTurn = (fences: ReadonlySet<Ordered>): Cut[] =>
        [...fences].filter((each) => each instanceof Cut);
    },
  ),
  withGate(
    'G4',
    SCENARIOS.calm,
    class extends Gate {
      protected override awaitsFences = (): boolean => false;
    },
  ),
  withGate(
    'G5',
    SCENARIOS.calm,
    class extends Gate {
      protected override preparedUnder = (): Set<Prepared> => new Set();
    },
  ),
  withGate(
    'the fences of transactions',
    SCENARIOS.scans,
    class extends Gate {
      protected override unansweredOver = (): Set<Passage> => new Set();
    },
  ),
  withGate(
    'the voiding of cuts',
    SCENARIOS.slow,
    class extends Gate {
      override disarm = (cut: Cut): boolean => super.disarm(cut) || true;
    },
  ),
  withGate(
    'the voiding of statements',
    SCENARIOS.stalledScans,
    class extends Gate {
      override answered = (passage: Passage): boolean => super.answered(passage) || true;
    },
  ),
  {
    without: 'commit wait',
    scenario: SCENARIOS.wildClocks,
    breaks: 'order',
    build: { ...PRODUCTION, router: (ports) => new ImpatientCoordinator(ports) },
  },
  {
    without: 'the decision row',
    scenario: SCENARIOS.brokenTransfers,
    breaks: 'atomicity',
    build: withStore(() => ({ decidedTime: async () => undefined })),
  },
  {
    without: 'the wait for a lost backend',
    scenario: SCENARIOS.lostConnections,
    breaks: 'atomicity',
    build: withStore(() => ({ isRunning: async () => false })),
  },
  {
    without: 'recovery after a restart',
    scenario: SCENARIOS.brokenTransfers,
    breaks: 'progress',
    build: withStore((store) => ({ takeOver: async () => ({ ...(await store.takeOver()), prepared: [] }) })),
  },
  {
    without: 'deadlock detection',
    scenario: SCENARIOS.calm,
    breaks: 'progress',
    build: withStore(() => ({ lockWaits: async () => [] })),
  },
];
