import type { WaitEdge } from '../../common/transactions/messages.ts';
import { isYounger, type TransactionId } from '../../common/transactions/names.ts';

/** Names a backend that is in no transaction known to a router. It can be in a cycle, but is never the victim. */
export function backendParty(shard: number, pid: number): string {
  return `#${shard}/${pid}`;
}

function isTransaction(party: string): boolean {
  return !party.startsWith('#');
}

/**
 * The transactions to fail so that no cycle is left: those that give way, and then the youngest. Every shard that sees
 * the same cycles picks the same ones. A knot made only of one shard's locks is left to that shard's PostgreSQL, which
 * would otherwise add a second victim.
 */
export function chooseVictims(edges: readonly WaitEdge[]): TransactionId[] {
  const victims: TransactionId[] = [];
  let left = withoutDeadEnds(edges);
  const suspects = [...new Set(left.map((edge) => edge.waiter))].filter(isTransaction);
  const willing = new Set(left.filter((edge) => edge.givesWay).map((edge) => edge.waiter));
  suspects.sort((a, b) => Number(willing.has(b)) - Number(willing.has(a)) || (isYounger(a, b) ? -1 : 1));
  for (const suspect of suspects) {
    const ahead = reachable(suspect, left, 'waiter', 'holder');
    if (!ahead.has(suspect)) continue;
    const behind = reachable(suspect, left, 'holder', 'waiter');
    const inKnot = (edge: WaitEdge): boolean => ahead.has(edge.waiter) && behind.has(edge.holder);
    const knot = left.filter(inKnot);
    const local = knot.every((edge) => edge.at === 'lock' && edge.shard === knot[0]?.shard);
    if (!local) victims.push(suspect);
    left = withoutDeadEnds(left.filter((edge) => (local ? !inKnot(edge) : edge.waiter !== suspect)));
  }
  return victims;
}

/** Keeps the edges that lie on or between cycles. Long queues for one lock go here, in linear time. */
function withoutDeadEnds(edges: readonly WaitEdge[]): WaitEdge[] {
  return trim(trim(edges, 'waiter', 'holder'), 'holder', 'waiter');
}

type End = 'waiter' | 'holder';

function trim(edges: readonly WaitEdge[], from: End, to: End): WaitEdge[] {
  const leaving = groupBy(edges, from);
  const arriving = groupBy(edges, to);
  const ends = new Set([...arriving.keys()].filter((party) => !leaving.has(party)));
  for (const end of ends) {
    for (const edge of arriving.get(end) ?? []) {
      const others = leaving.get(edge[from]);
      others?.delete(edge);
      if (others?.size === 0) ends.add(edge[from]);
    }
  }
  return edges.filter((edge) => !ends.has(edge[to]));
}

function reachable(start: string, edges: readonly WaitEdge[], from: End, to: End): Set<string> {
  const leaving = groupBy(edges, from);
  const found = new Set([...(leaving.get(start) ?? [])].map((edge) => edge[to]));
  for (const party of found) for (const edge of leaving.get(party) ?? []) found.add(edge[to]);
  return found;
}

function groupBy(edges: readonly WaitEdge[], end: End): Map<string, Set<WaitEdge>> {
  const groups = new Map<string, Set<WaitEdge>>();
  for (const edge of edges) groups.set(edge[end], (groups.get(edge[end]) ?? new Set<WaitEdge>()).add(edge));
  return groups;
}
