import type { Answers, Questions, Relation, RelationName, Word } from './facts.ts';

const UNKNOWN_WORD: Word = { relations: [], routines: [], isSchema: false, typeDefaults: [], operatorFunctions: [] };

function keyOf({ schema, name }: RelationName): string {
  return `${schema ?? ''}\0${name}`;
}

/**
 * What is known of one version of a database's catalog, as seen with one search path. It fills as statements need
 * it: a name that it does not know yet becomes a question, and a plan made while questions were open is thrown away.
 */
export class CatalogView {
  readonly version: number;
  readonly shards: readonly number[];
  readonly distributed: boolean;
  readonly deferrable: boolean;
  readonly serverMajor: number;
  private readonly relations = new Map<string, Relation | null>();
  private readonly words = new Map<string, Word>();
  private readonly openRelations = new Map<string, RelationName>();
  private readonly openWords = new Set<string>();

  constructor({ version, shards, distributed, deferrable, serverMajor }: Answers) {
    this.version = version;
    this.shards = shards;
    this.distributed = distributed;
    this.deferrable = deferrable;
    this.serverMajor = serverMajor;
  }

  get size(): number {
    return this.relations.size + this.words.size;
  }

  relation(name: RelationName): Relation | undefined {
    const key = keyOf(name);
    const known = this.relations.get(key);
    if (known === undefined) this.openRelations.set(key, name);
    return known ?? undefined;
  }

  word(word: string): Word {
    const known = this.words.get(word);
    if (known === undefined) this.openWords.add(word);
    return known ?? UNKNOWN_WORD;
  }

  takeQuestions(): Questions | undefined {
    if (this.openRelations.size + this.openWords.size === 0) return undefined;
    const questions = { relations: [...this.openRelations.values()], words: [...this.openWords] };
    this.openRelations.clear();
    this.openWords.clear();
    return questions;
  }

  learn(questions: Questions, answers: Answers): void {
    for (const [index, name] of questions.relations.entries()) {
      this.relations.set(keyOf(name), answers.relations[index] ?? null);
    }
    for (const [index, word] of questions.words.entries()) this.words.set(word, answers.words[index] ?? UNKNOWN_WORD);
  }
}
