import type { Snapshot } from './database.ts';

/** Rows by shard. */
export type Rows = ReadonlyMap<number, readonly number[]>;

interface Operation {
  readonly name: string;
  readonly start: number;
  end: number;
}

export interface Write extends Operation {
  readonly rows: Rows;
  outcome: 'committed' | 'aborted' | 'unknown';
}

export interface Read extends Operation {
  readonly rows: Rows;
  readonly snapshots: ReadonlyMap<number, Snapshot>;
}

/** For each shard and row, its writers in order. */
export type FinalState = readonly (readonly (readonly string[])[])[];

/** What clients asked and were told. Moments are counted, so no two are equal. */
export class History {
  readonly writes: Write[] = [];
  readonly reads: Read[] = [];
  #moments = 0;

  moment(): number {
    return ++this.#moments;
  }

  /** A write whose outcome is never learnt may take effect at any later time. */
  startWrite(name: string, rows: Rows): Write {
    const write: Write = { name, rows, start: this.moment(), end: Number.POSITIVE_INFINITY, outcome: 'unknown' };
    this.writes.push(write);
    return write;
  }

  endWrite(write: Write, outcome: 'committed' | 'aborted'): void {
    write.outcome = outcome;
    write.end = this.moment();
  }

  addRead(name: string, start: number, rows: Rows, snapshots: ReadonlyMap<number, Snapshot>): void {
    this.reads.push({ name, start, end: this.moment(), rows, snapshots });
  }

  /** Every write is whole or absent, as its client was told. */
  checkAtomicity(state: FinalState): string | undefined {
    const known = new Set(this.writes.map((write) => write.name));
    const stray = state.flat(2).find((name) => !known.has(name));
    if (stray) return `atomicity: ${stray} took effect, and was never asked to commit`;
    for (const { name, rows, outcome } of this.writes) {
      const present = [...rows].flatMap(([shard, each]) => each.map((row) => state[shard]?.[row]?.includes(name)));
      const whole = present.every(Boolean);
      if (!whole && present.some(Boolean)) return `atomicity: ${name} took effect in part`;
      if (outcome === (whole ? 'aborted' : 'committed')) return `atomicity: ${name} was wrongly reported ${outcome}`;
    }
    return undefined;
  }

  /** All reads and commits fit one order that agrees with real time: the graph of what must precede what has no cycle. */
  checkOrder(state: FinalState): string | undefined {
    const graph = new Map<string, string[]>();
    const link = (before: string | undefined, after: string | undefined): void => {
      if (before && after) graph.set(before, [...(graph.get(before) ?? []), after]);
    };
    for (const writers of state.flat())
      for (const [index, writer] of writers.entries()) link(writer, writers[index + 1]);
    for (const { name, rows, snapshots } of this.reads) {
      for (const [shard, snapshot] of snapshots) {
        for (const row of rows.get(shard) ?? []) {
          const seen = snapshot[row] ?? 0;
          link(state[shard]?.[row]?.[seen - 1], name);
          link(name, state[shard]?.[row]?.[seen]);
        }
      }
    }
    for (let moment = 1; moment < this.#moments; moment++) link(`@${moment}`, `@${moment + 1}`);
    for (const { name, start, end } of [...this.reads, ...this.writes]) {
      link(`@${start}`, name);
      if (Number.isFinite(end)) link(name, `@${end}`);
    }
    const cycle = findCycle(graph);
    return cycle && `order: ${cycle.filter((name) => !name.startsWith('@')).join(' < ')} < itself`;
  }
}

function findCycle(graph: ReadonlyMap<string, readonly string[]>): string[] | undefined {
  const done = new Set<string>();
  const path = new Map<string, Iterator<string>>();
  const stack: string[] = [];
  const enter = (node: string): void => {
    path.set(node, (graph.get(node) ?? []).values());
    stack.push(node);
  };
  for (const root of graph.keys()) {
    if (!done.has(root)) enter(root);
    for (let node = stack.at(-1); node; node = stack.at(-1)) {
      const next = path.get(node)?.next().value;
      if (next === undefined) {
        done.add(node);
        path.delete(node);
        stack.pop();
      } else if (path.has(next)) return stack.slice(stack.indexOf(next));
      else if (!done.has(next)) enter(next);
    }
  }
  return undefined;
}
