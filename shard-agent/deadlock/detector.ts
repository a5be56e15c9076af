import { MILLISECOND, within } from '../../common/clock/time.ts';
import type { WaitEdge } from '../../common/transactions/messages.ts';
import { GID_PREFIX, parseGid, type TransactionId } from '../../common/transactions/names.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Term } from '../commit/term.ts';
import { backendParty, chooseVictims } from './victims.ts';

const ROUND = 250 * MILLISECOND;
const ASK_LIMIT = 300 * MILLISECOND;

/**
 * Finds deadlocks that span shards or pass through the gate. Each agent looks for itself and fails only victims that
 * wait on its own shard, so there is no leader and a silent shard hides only the cycles that run through it.
 */
export class DeadlockDetector {
  readonly #term: Term;
  #dueAt = 0;
  #lastWaits = new Set<string>();

  constructor(term: Term) {
    this.#term = term;
  }

  lookIfDue(): void {
    const { time, warn } = this.#term.ports;
    if (time.now() < this.#dueAt) return;
    this.#dueAt = Number.POSITIVE_INFINITY;
    void this.#look()
      .catch((error) => this.#term.ended || warn(error, 'looking for deadlocks'))
      .then(() => {
        this.#dueAt = time.now() + ROUND;
      });
  }

  async localEdges(): Promise<WaitEdge[]> {
    const { shard, store } = this.#term.ports;
    const before = this.#transactionsByPid();
    const waits = await store.lockWaits();
    const after = this.#transactionsByPid();
    const party = (holder: number | string): string => {
      if (typeof holder === 'string')
        return holder.startsWith(GID_PREFIX) ? parseGid(holder).transaction : `#${holder}`;
      // A backend that changed hands during the query cannot be put down to either transaction.
      return (before.get(holder) === after.get(holder) && after.get(holder)) || backendParty(shard, holder);
    };
    const edges = waits.map(({ pid, holder, since }): WaitEdge => {
      const waiter = party(pid);
      const givesWay = this.#term.open.get(waiter)?.givesWay();
      return { waiter, holder: party(holder), shard, since, at: 'lock', givesWay };
    });
    // The gate's other waits are for fences, and end at their deadlines.
    for (const { owner, awaited, arrival } of this.#term.gate.held) {
      const waiter = owner.transactionId;
      if (waiter === undefined) continue;
      for (const { name } of awaited ?? []) {
        edges.push({ waiter, holder: party(name), shard, since: String(arrival), at: 'gate' });
      }
    }
    return edges;
  }

  async #look(): Promise<void> {
    const { open, ports } = this.#term;
    let anyOld = false;
    for (const transaction of open.values()) if (transaction.rounds++ > 0) anyOld = true;
    const local = anyOld ? await this.localEdges() : [];
    const lastWaits = this.#lastWaits;
    this.#lastWaits = new Set(local.map(waitKey));
    if (!local.some((edge) => open.has(edge.waiter) && lastWaits.has(waitKey(edge)))) return;

    const victimsHere = (edges: readonly WaitEdge[]): TransactionId[] =>
      chooseVictims(edges).filter((id) => edges.some((edge) => edge.waiter === id && edge.shard === ports.shard));
    const first = [...local, ...(await this.#peerEdges())];
    if (victimsHere(first).length === 0) return;
    // The shards were read at different moments. Waits that are in both looks all stood together between them.
    const seen = new Set(first.map(edgeKey));
    const peers = await this.#peerEdges();
    const second = [...peers, ...(await this.localEdges())];
    for (const victim of victimsHere(second.filter((edge) => seen.has(edgeKey(edge))))) this.#fail(victim);
  }

  async #peerEdges(): Promise<WaitEdge[]> {
    const { ask, time, shard: self } = this.#term.ports;
    const peers = this.#term.ports.shards().filter((shard) => shard !== self);
    const replies = await Promise.all(
      peers.map((peer) => within(time, ASK_LIMIT, ask(peer, { kind: 'waits' })).catch(() => undefined)),
    );
    return replies.flatMap((reply) => (reply?.kind === 'waits' ? reply.edges : []));
  }

  #fail(victim: TransactionId): void {
    const { gate, open } = this.#term;
    const error = new SqlError('40P01', 'deadlock detected', {
      detail: 'Transactions on several shards were waiting for each other, and this one was chosen to fail.',
    });
    const held = [...gate.held].find((passage) => passage.owner.transactionId === victim);
    if (held) gate.fail(held, error);
    else open.get(victim)?.interrupt(error);
  }

  #transactionsByPid(): Map<number | undefined, TransactionId> {
    return new Map([...this.#term.open.values()].map((transaction) => [transaction.backend().pid, transaction.id]));
  }
}

function waitKey({ waiter, shard, since }: WaitEdge): string {
  return `${waiter} ${shard} ${since}`;
}

function edgeKey(edge: WaitEdge): string {
  return `${waitKey(edge)} ${edge.holder}`;
}
