import type pg from 'pg';
import { throwForClient } from './superuser.ts';

/** An open transaction holds back vacuum, so it takes new exports only for this long. */
const ROTATION_MS = 1000;
const MAX_CONNECTIONS = 4;

interface Exporter {
  readonly client: Promise<pg.Client>;
  /** The last query sent, since a client takes one at a time. */
  queue: Promise<unknown>;
  /** When its transaction began, if it has one. */
  since: number | undefined;
  users: number;
}

/** Exports one database's snapshots. Each can be imported until the transaction that exported it ends. */
export class SnapshotExporter {
  private readonly connect: () => Promise<pg.Client>;
  private exporters: Exporter[] = [];
  private readonly exported = new Map<string, Exporter>();
  private readonly sweeper = setInterval(() => this.endUnused(), ROTATION_MS);

  constructor(connect: () => Promise<pg.Client>) {
    this.connect = connect;
  }

  async export(): Promise<string> {
    this.endUnused();
    const exporter = this.choose();
    exporter.users++;
    if (exporter.since === undefined) {
      exporter.since = performance.now();
      this.send(exporter, { text: 'BEGIN' }).catch(() => {});
    }
    const { rows } = await this.send(exporter, { name: 'export', text: 'SELECT pg_export_snapshot() AS name' });
    const name = String(rows[0]?.name);
    this.exported.set(name, exporter);
    return name;
  }

  release(name: string): void {
    const exporter = this.exported.get(name);
    if (exporter) exporter.users--;
    this.exported.delete(name);
  }

  close(): void {
    clearInterval(this.sweeper);
    for (const exporter of this.exporters) this.drop(exporter);
  }

  private isFresh({ since }: Exporter): boolean {
    return since !== undefined && performance.now() - since < ROTATION_MS;
  }

  private choose(): Exporter {
    const usable =
      this.exporters.find((exporter) => this.isFresh(exporter)) ??
      this.exporters.find(({ since }) => since === undefined);
    if (usable) return usable;
    if (this.exporters.length >= MAX_CONNECTIONS) {
      return this.exporters.reduce((a, b) => ((a.since ?? 0) > (b.since ?? 0) ? a : b));
    }
    const exporter = { client: this.connect(), queue: Promise.resolve(), since: undefined, users: 0 };
    this.exporters.push(exporter);
    return exporter;
  }

  private endUnused(): void {
    for (const exporter of this.exporters) {
      if (exporter.since === undefined || exporter.users > 0 || this.isFresh(exporter)) continue;
      exporter.since = undefined;
      this.send(exporter, { text: 'COMMIT' }).catch(() => {});
    }
  }

  private send(exporter: Exporter, query: pg.QueryConfig): Promise<pg.QueryResult> {
    const result = exporter.queue.then(async () => (await exporter.client).query(query));
    exporter.queue = result;
    result.catch(() => this.drop(exporter));
    return result.catch(throwForClient);
  }

  private drop(exporter: Exporter): void {
    this.exporters = this.exporters.filter((other) => other !== exporter);
    exporter.client.then((client) => client.end()).catch(() => {});
  }
}
