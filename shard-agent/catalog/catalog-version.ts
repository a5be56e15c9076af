import type { CatalogChange, Run } from '../../common/link/frames.ts';
import { namedTable } from '../../common/link/table-ids.ts';
import type { Footprint } from '../../common/transactions/footprint.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { TextRow } from '../commit/postgres-store.ts';
import { CATALOG_FORMAT } from './tables.ts';

const MAX_MOVES = 10_000;

export function isMovedBy({ moved, converted }: CatalogChange, footprint: Footprint | undefined): boolean {
  return (footprint?.accesses ?? []).some((access) => {
    const table = namedTable(access);
    return table === null ? converted : moved.includes(table);
  });
}

/** One database's catalog version, kept in memory so that checking a statement's costs nothing. */
export class CatalogVersion {
  /** Rises whenever a schema change is about to commit. */
  generation = 1;
  /** Transactions that have changed the schema and not ended. Meanwhile a prepared statement may go out of date. */
  openChanges = 0;
  /** Unknown from the moment that a change is announced until it has been read again. */
  private version: number | undefined;
  private reading: Promise<void> | undefined;
  private announced: CatalogChange[] = [];
  private moves: { readonly version: number; readonly change: CatalogChange }[] = [];
  /** Moves up to this version are not remembered. */
  private floor: number | undefined;
  private readonly query: (sql: string) => Promise<TextRow[]>;

  constructor(query: (sql: string) => Promise<TextRow[]>) {
    this.query = query;
  }

  get known(): boolean {
    return this.version !== undefined;
  }

  announce(change: CatalogChange): void {
    this.generation++;
    this.version = undefined;
    this.announced.push(change);
  }

  /** Resolves once the version has been read, which a later change may already have undone. */
  learn(): Promise<void> {
    this.reading ??= this.read().finally(() => {
      this.reading = undefined;
    });
    return this.reading;
  }

  isStale({ version }: Run): boolean {
    return version !== 0 && version < (this.version ?? 0);
  }

  /** Whether a run's tables have moved since its transaction's snapshot. */
  hasMoved({ since, footprint }: Run): boolean {
    if (since === 0 || since >= (this.version ?? 0)) return false;
    if (since < (this.floor ?? 0)) return true;
    return this.moves.some(({ version, change }) => version > since && isMovedBy(change, footprint));
  }

  private async read(): Promise<void> {
    const { generation } = this;
    const [row] = await this.query('SELECT format::text, version FROM tranche.settled_catalog()').catch(rethrow);
    const { format, version } = row ?? {};
    if (format !== String(CATALOG_FORMAT)) {
      throw new SqlError('55000', `the catalog has format ${format}, and this Tranche reads only ${CATALOG_FORMAT}`);
    }
    if (generation !== this.generation) return;
    this.version = Number(version);
    this.floor ??= this.version;
    for (const change of this.announced.splice(0)) {
      if (change.moved.length > 0) this.moves.push({ version: this.version, change });
    }
    while (this.moves.length > MAX_MOVES) this.floor = this.moves.shift()?.version;
  }
}

function rethrow(error: SqlError): never {
  throw error.code === '55P03' ? new SqlError('55P03', 'a schema change is taking too long to commit') : error;
}
