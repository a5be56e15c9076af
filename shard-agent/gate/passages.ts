import { type Access, isWrite } from '../../common/transactions/footprint.ts';
import { FootprintIndex } from './footprint-index.ts';
import type { Passage } from './parties.ts';

/**
 * A shard's unanswered statements and unfinished local commits. They are indexed only when cross-shard work asks
 * about them, so otherwise each costs one push and one pop.
 */
export class Passages {
  readonly #unindexed: Passage[] = [];
  readonly #statements = new FootprintIndex<Passage>();
  readonly #commits = new FootprintIndex<Passage>();

  add(passage: Passage): void {
    if (passage.unanswered || passage.committing) passage.slot = this.#unindexed.push(passage) - 1;
  }

  answered(passage: Passage): void {
    if (passage.unanswered && passage.slot < 0) this.#statements.remove(passage, passage.footprint.accesses);
    passage.unanswered = false;
  }

  /** Follows `answered`. */
  remove(passage: Passage): void {
    if (passage.slot >= 0) {
      const last = this.#unindexed.pop() as Passage;
      if (last !== passage) this.#unindexed[passage.slot] = last;
      last.slot = passage.slot;
      passage.slot = -1;
    } else if (passage.committing) {
      this.#commits.remove(passage, passage.footprint.accesses);
    }
    passage.committing = false;
  }

  unansweredOver(writes: readonly Access[]): Set<Passage> {
    this.#index();
    return this.#statements.overlapping(writes);
  }

  earlierCommitUnder({ footprint, arrival }: Passage): Passage | undefined {
    this.#index();
    return this.#commits.find(footprint.accesses, (commit) => commit.arrival < arrival);
  }

  #index(): void {
    for (const passage of this.#unindexed) {
      const { accesses } = passage.footprint;
      if (passage.unanswered) this.#statements.add(passage, accesses);
      if (passage.committing) this.#commits.add(passage, accesses.filter(isWrite));
      passage.slot = -1;
    }
    this.#unindexed.length = 0;
  }
}
