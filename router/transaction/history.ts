import { quoteName } from '../../common/sql-text.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Characteristics } from '../planner/plan.ts';
import { type SettingChange, settingSql } from '../session/settings.ts';

const MAX_ENTRIES = 100_000;

export type Entry =
  | { readonly kind: 'savepoint'; readonly name: string }
  | { readonly kind: 'setting'; readonly change: SettingChange }
  /** SET TRANSACTION inside a savepoint ends with that savepoint, even if it is released. */
  | { readonly kind: 'statement' | 'characteristics'; readonly sql: string };

export function entrySql(entry: Entry): string {
  if (entry.kind === 'savepoint') return `SAVEPOINT ${quoteName(entry.name)}`;
  return entry.kind === 'setting' ? settingSql(entry.change) : entry.sql;
}

export function characteristicsSql({ isolation, readOnly, deferrable }: Characteristics): string {
  return [
    isolation && `ISOLATION LEVEL ${isolation}`,
    readOnly !== undefined && (readOnly ? 'READ ONLY' : 'READ WRITE'),
    deferrable !== undefined && (deferrable ? 'DEFERRABLE' : 'NOT DEFERRABLE'),
  ]
    .filter(Boolean)
    .join(', ');
}

/** What a shard that joins a transaction late must repeat to be in the same state as the others. */
export class History {
  private entries: Entry[] = [];

  get isEmpty(): boolean {
    return this.entries.length === 0;
  }

  get lastSavepoint(): string | undefined {
    return this.entries.findLast((entry) => entry.kind === 'savepoint')?.name;
  }

  get changes(): SettingChange[] {
    return this.entries.flatMap((entry) => (entry.kind === 'setting' ? [entry.change] : []));
  }

  statements(): string[] {
    return this.entries.map(entrySql);
  }

  add(entry: Entry): void {
    if (entry.kind === 'setting') this.dropOverwritten(entry.change);
    if (this.entries.length >= MAX_ENTRIES) {
      throw new SqlError('54000', `a transaction can have at most ${MAX_ENTRIES} open savepoints and settings`, {
        hint: 'Release savepoints that are no longer needed.',
      });
    }
    this.entries.push(entry);
  }

  /** Throws if there is no such savepoint. */
  find(name: string): number {
    const index = this.entries.findLastIndex((entry) => entry.kind === 'savepoint' && entry.name === name);
    if (index < 0) throw new SqlError('3B001', `savepoint "${name}" does not exist`);
    return index;
  }

  release(name: string): void {
    const released = this.entries.splice(this.find(name));
    for (const entry of released) if (entry.kind === 'setting' || entry.kind === 'statement') this.add(entry);
  }

  rollBackTo(name: string): void {
    this.entries.length = this.find(name) + 1;
  }

  /** Keeps a loop of SETs from growing the history. */
  private dropOverwritten({ name, local }: SettingChange): void {
    for (let index = this.entries.length - 1; index >= 0; index--) {
      const entry = this.entries[index] as Entry;
      if (entry.kind === 'savepoint') return;
      if (entry.kind === 'setting' && entry.change.name === name && (entry.change.local || !local)) {
        this.entries.splice(index, 1);
      }
    }
  }
}
