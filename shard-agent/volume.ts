import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Orders } from '../common/agent-api.ts';
import { readIfPresent, readVersioned, writeDurably } from '../common/durable-file.ts';

/** PostgreSQL's data directory, within the volume. It appears by a rename, whole or not at all. */
export const DATA = 'pgdata';

/** What an agent must still know after a restart, with no operator to ask. */
export interface Memory {
  readonly version: 1;
  readonly orders: Orders | null;
  /** The last parameters that PostgreSQL is known to run with. */
  readonly provenParameters: Orders['parameters'];
  readonly appliedVerifier: string | null;
}

export class Volume {
  readonly directory: string;
  readonly dataDir: string;
  /** Empty. Before any orders are stored, its loss is what shows that the volume was emptied. */
  readonly stateDir: string;
  readonly #memoryFile: string;
  #memory: Memory = { version: 1, orders: null, provenParameters: {}, appliedVerifier: null };

  constructor(directory: string) {
    this.directory = directory;
    this.dataDir = join(directory, DATA);
    this.stateDir = join(directory, 'state');
    this.#memoryFile = join(directory, 'member.json');
    if (existsSync(this.#memoryFile)) this.#memory = readVersioned<Memory>(this.#memoryFile);
    mkdirSync(this.stateDir, { recursive: true, mode: 0o700 });
  }

  get memory(): Memory {
    return this.#memory;
  }

  remember(change: Partial<Memory>): void {
    const memory = { ...this.#memory, ...change };
    writeDurably(this.#memoryFile, JSON.stringify(memory));
    this.#memory = memory;
  }

  /** Its files were removed under the running agent. */
  get vanished(): boolean {
    return !existsSync(this.#memory.orders ? this.#memoryFile : this.stateDir);
  }

  /** Any file at all counts: what cannot be understood is still never overwritten. */
  get hasData(): boolean {
    return existsSync(this.dataDir) && readdirSync(this.dataDir).length > 0;
  }

  get holdsStandby(): boolean {
    return existsSync(join(this.dataDir, 'standby.signal'));
  }

  get postgresMajor(): number | undefined {
    const text = readIfPresent(join(this.dataDir, 'PG_VERSION'));
    return text === undefined ? undefined : Number(text);
  }
}
