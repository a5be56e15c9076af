import { CatalogView } from '../../catalog/catalog-view.ts';
import type { Relation, Routine, Word } from '../../catalog/facts.ts';
import { scanStatements } from '../../scanner/scanner.ts';
import type { CatalogPlan, Mode } from '../plan.ts';
import { plan } from '../planner.ts';
import { parseStatement } from '../syntax.ts';

const SLICES = [
  { low: -(2n ** 63n), high: -1n, shard: 0 },
  { low: 0n, high: 2n ** 63n - 1n, shard: 1 },
];

/** Every table has the integer columns k, a and b. A sharded one is sharded by k. */
function table(name: string, kind: Relation['kind'], more: Partial<Relation> = {}): Relation {
  const integer = { typeName: 'int4', typmod: -1, baseType: 'integer', declaredType: 'integer', family: 'integer' };
  const plain = { generated: false, castTruncates: false, identity: false, identityAlways: false, default: null };
  return {
    ...{
      schema: 'public',
      name,
      kind,
      definition: null,
      collocation: null,
      firesTriggers: false,
      readsAsCaller: kind === 'view',
    },
    ...{ uniqueKeys: [], policies: [], usedByWrites: [], cascades: [], checks: [] },
    columns: ['k', 'a', 'b'].map((column) => ({ name: column, ...integer, ...plain })),
    shardKey: kind === 'sharded' ? ['k'] : [],
    slices: kind === 'sharded' ? SLICES : [],
    ...more,
  };
}

const RELATIONS = [
  table('parent', 'sharded', { collocation: 1, uniqueKeys: [['k']] }),
  table('child', 'sharded', { collocation: 1 }),
  table('stranger', 'sharded', { collocation: 2 }),
  table('lookup', 'reference'),
  table('plain', 'standard'),
  table('totals', 'view', { definition: 'SELECT k, count(*) AS a, max(b) AS b FROM child GROUP BY k' }),
];

const BUILTIN: Routine = {
  origin: 'builtin',
  kind: 'f',
  volatility: 'i',
  returnsSet: false,
  takesDomain: false,
  language: 'internal',
  source: null,
  uses: [],
};
const inSql = (source: string): Routine => ({ ...BUILTIN, origin: 'user', language: 'sql', source });
const ROUTINES: Record<string, Routine> = {
  ...Object.fromEntries(['count', 'sum', 'avg', 'max', 'array_agg'].map((name) => [name, { ...BUILTIN, kind: 'a' }])),
  random: { ...BUILTIN, volatility: 'v' },
  nextval: { ...BUILTIN, volatility: 'v' },
  from_lookup: inSql('SELECT a FROM lookup -- not parent'),
  from_plain: inSql('SELECT a FROM "plain"'),
  from_parent: inSql('SELECT a FROM PARENT'),
};

function wordOf(word: string): Word {
  const relations = RELATIONS.filter(({ name }) => name === word).map(({ kind }) => ({
    kind,
    uses: [],
    usedByWrites: [],
  }));
  return {
    relations,
    routines: Object.hasOwn(ROUTINES, word) ? [ROUTINES[word]] : [],
    isSchema: false,
    typeDefaults: [],
    operatorFunctions: [],
  };
}

export function planOf(sql: string, mode: Mode = 'route'): CatalogPlan {
  const group = {
    version: 1,
    shards: [0, 1],
    distributed: true,
    deferrable: false,
    serverMajor: 15,
    relations: [],
    words: [],
  };
  const catalog = new CatalogView(group);
  for (;;) {
    let outcome: () => CatalogPlan;
    try {
      const made = plan(parseStatement(sql), scanStatements(sql)[0], catalog, mode, 0);
      outcome = () => made;
    } catch (error) {
      outcome = () => {
        throw error;
      };
    }
    const questions = catalog.takeQuestions();
    if (!questions) return outcome();
    const relations = questions.relations.map(({ name }) => RELATIONS.find((known) => known.name === name) ?? null);
    catalog.learn(questions, { ...group, relations, words: questions.words.map(wordOf) });
  }
}
