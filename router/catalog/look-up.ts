import { parseSlices, type SliceJson } from '../../common/slices.ts';
import { arrayText, quoteName } from '../../common/sql-text.ts';
import type { Answers, Questions, Relation } from './facts.ts';

export const LOOK_UP_SQL = `SELECT tranche.look_up($1, $2,
  ARRAY(SELECT pg_catalog.to_regclass(name) FROM pg_catalog.unnest($3::pg_catalog.text[]) name), $4)`;

export function lookUpParameters({ relations, words }: Questions): string[] {
  return [
    arrayText(relations.map(({ schema }) => schema)),
    arrayText(relations.map(({ name }) => name)),
    arrayText(relations.map(({ schema, name }) => (schema === null ? quoteName(name) : null))),
    arrayText(words),
  ];
}

type RelationJson = Omit<Relation, 'slices'> & { readonly slices: readonly SliceJson[] };

export function parseAnswers(json: string): Answers {
  const answers = JSON.parse(json) as Omit<Answers, 'relations'> & { relations: (RelationJson | null)[] };
  return {
    ...answers,
    relations: answers.relations.map((relation) => relation && { ...relation, slices: parseSlices(relation.slices) }),
  };
}
