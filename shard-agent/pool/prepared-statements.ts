import { LRUCache } from 'lru-cache';
import type { Step } from '../../common/link/frames.ts';

const MAX_STATEMENTS = 256;

/** Which statements one backend has prepared. */
export class PreparedStatements {
  /** Names to close with the next request. */
  readonly evicted: string[] = [];
  private readonly names = new LRUCache<string, string>({
    max: MAX_STATEMENTS,
    dispose: (name) => this.evicted.push(name),
  });
  /** One entry for each Parse not yet confirmed: its key, or '' for the unnamed statement. */
  private readonly unconfirmed: string[] = [];
  private count = 0;

  find(step: Step): string | undefined {
    return this.names.get(keyOf(step));
  }

  /** Returns the name to parse it under. */
  add(step: Step, keep: boolean): string {
    const key = keep ? keyOf(step) : '';
    const name = keep ? `tranche_${++this.count}` : '';
    if (keep) this.names.set(key, name);
    this.unconfirmed.push(key);
    return name;
  }

  confirm(): void {
    this.unconfirmed.shift();
  }

  /** After an error PostgreSQL skips the rest of the request. */
  dropUnconfirmed(): void {
    while (this.unconfirmed.length > 0) this.names.delete(this.unconfirmed.pop() as string);
  }

  clear(): void {
    this.names.clear();
  }
}

function keyOf({ sql, types }: Step): string {
  return types.length === 0 ? sql : `${sql}\0${types.join()}`;
}
