import { precedes, type Timestamp } from '../../common/clock/timestamp.ts';

/** Items in timestamp order. An item's timestamp must not change while it is in here. */
export class Timeline<T extends { readonly timestamp: Timestamp }> {
  readonly #items: T[] = [];

  get first(): T | undefined {
    return this.#items[0];
  }

  add(item: T): void {
    this.#items.splice(this.#position(item), 0, item);
  }

  remove(item: T): boolean {
    const index = this.#items.indexOf(item, this.#position(item));
    if (index >= 0) this.#items.splice(index, 1);
    return index >= 0;
  }

  #position({ timestamp }: T): number {
    let low = 0;
    let high = this.#items.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (precedes((this.#items[middle] as T).timestamp, timestamp)) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
