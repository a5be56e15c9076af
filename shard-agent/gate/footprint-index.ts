import type { Access } from '../../common/transactions/footprint.ts';

/** Items by table and then by key; null stands for all. Empty branches are pruned. */
type Tables<T> = Map<number | null, Map<number | null, Set<T>>>;

/** Finds the items that share rows with a footprint, at a cost that follows the matches and not the items. */
export class FootprintIndex<T> {
  readonly #tables: Tables<T> = new Map();

  add(item: T, accesses: readonly Access[]): void {
    for (const { table, key } of accesses) {
      const keys = this.#tables.get(table) ?? new Map<number | null, Set<T>>();
      this.#tables.set(table, keys.set(key, (keys.get(key) ?? new Set<T>()).add(item)));
    }
  }

  remove(item: T, accesses: readonly Access[]): void {
    for (const { table, key } of accesses) {
      const keys = this.#tables.get(table);
      const items = keys?.get(key);
      if (!keys || !items?.delete(item) || items.size > 0) continue;
      keys.delete(key);
      if (keys.size === 0) this.#tables.delete(table);
    }
  }

  overlapping(accesses: readonly Access[]): Set<T> {
    const found = new Set<T>();
    this.find(accesses, (item) => {
      found.add(item);
      return false;
    });
    return found;
  }

  find(accesses: readonly Access[], accept: (item: T) => boolean): T | undefined {
    if (this.#tables.size === 0) return undefined;
    for (const { table, key } of accesses) {
      for (const keys of matching(this.#tables, table)) {
        for (const items of matching(keys, key)) {
          for (const item of items) if (accept(item)) return item;
        }
      }
    }
    return undefined;
  }
}

function matching<V>(branches: Map<number | null, V>, wanted: number | null): Iterable<V> {
  if (wanted === null) return branches.values();
  return [branches.get(wanted), branches.get(null)].filter((branch) => branch !== undefined);
}
