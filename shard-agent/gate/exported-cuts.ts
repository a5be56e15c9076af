import { type CutRequest, DONE, type Reply } from '../../common/transactions/messages.ts';
import type { CutId } from '../../common/transactions/names.ts';
import { ArmedCut, VOID } from './armed-cut.ts';
import type { Gate } from './gate.ts';

export interface Exporter {
  /** Exports a snapshot from one of the agent's own connections, and keeps it importable until it is released. */
  exportSnapshot(database: string): Promise<string>;
  releaseSnapshot(database: string, snapshot: string): void;
}

interface Export {
  readonly cut: ArmedCut;
  readonly database: string;
  snapshot?: string;
}

/** The cuts of one router's link whose snapshots are exported, each until that router disarms it. */
export class ExportedCuts {
  readonly #exporter: Exporter;
  readonly #exports = new Map<CutId, Export>();

  constructor(exporter: Exporter) {
    this.#exporter = exporter;
  }

  handle(gate: Gate, database: string, request: CutRequest): Reply | Promise<Reply> {
    switch (request.kind) {
      case 'arm': {
        const cut = new ArmedCut(gate, request.cut, request.accesses);
        this.#exports.set(cut.id, { cut, database });
        return cut.reply;
      }
      case 'snap': {
        const entry = this.#exports.get(request.cut);
        return entry ? entry.cut.snap(request.time, () => this.#export(entry)) : VOID;
      }
      case 'disarm':
        this.#release(request.cut);
        return DONE;
    }
  }

  close(): void {
    for (const id of this.#exports.keys()) this.#release(id);
  }

  async #export(entry: Export): Promise<string> {
    const snapshot = await this.#exporter.exportSnapshot(entry.database);
    if (this.#exports.has(entry.cut.id)) entry.snapshot = snapshot;
    else this.#exporter.releaseSnapshot(entry.database, snapshot);
    return snapshot;
  }

  #release(id: CutId): void {
    const entry = this.#exports.get(id);
    this.#exports.delete(id);
    entry?.cut.disarm();
    if (entry?.snapshot) this.#exporter.releaseSnapshot(entry.database, entry.snapshot);
  }
}
