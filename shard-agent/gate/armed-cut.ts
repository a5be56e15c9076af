import type { Access } from '../../common/transactions/footprint.ts';
import type { Reply } from '../../common/transactions/messages.ts';
import type { CutId } from '../../common/transactions/names.ts';
import type { Gate } from './gate.ts';
import type { Cut } from './parties.ts';

export const VOID: Reply = { kind: 'void' };

/** One shard's side of a cut, as a router's requests drive it. */
export class ArmedCut {
  readonly id: CutId;
  /** The answer to the request to arm. */
  readonly reply: Reply;
  readonly #gate: Gate;
  readonly #cut: Cut | undefined;

  constructor(gate: Gate, id: CutId, accesses: readonly Access[]) {
    this.id = id;
    this.#gate = gate;
    this.#cut = gate.arm(id, accesses);
    this.reply = this.#cut ? { kind: 'time', time: this.#cut.timestamp.time } : VOID;
  }

  async snap(time: number, take: () => Promise<string | undefined>): Promise<Reply> {
    const cut = this.#cut;
    if (!cut || (await new Promise<unknown>((release) => this.#gate.snap(cut, time, release)))) return VOID;
    try {
      const snapshot = await take();
      return this.#gate.disarm(cut) ? { kind: 'taken', snapshot } : VOID;
    } catch (error) {
      // A void snapshot may have caused the error.
      if (this.#gate.disarm(cut)) throw error;
      return VOID;
    }
  }

  disarm(): void {
    if (this.#cut) this.#gate.disarm(this.#cut);
  }
}
