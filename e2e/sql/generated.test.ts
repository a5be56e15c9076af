import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Generator, SCHEMA, TABLES } from './support/generator.ts';
import { comparable, useTwins } from './support/twins.ts';

const twins = useTwins(SCHEMA);
const numRuns = Number(process.env.SQL_RUNS ?? 300);
const seed = Number(process.env.SQL_SEED ?? 1);

/** Returns false if the group refused, which is its only alternative to PostgreSQL's answer. */
async function agrees(sql: string): Promise<boolean> {
  const [expected, actual] = await Promise.all([twins.oracle.run(sql), twins.subject.run(sql)]);
  if (actual.error === '0A000' && expected.error !== '0A000') return false;
  expect(comparable(sql, actual), `${sql}\n${actual.error ? actual.message : ''}`).toEqual(comparable(sql, expected));
  return true;
}

test('generated queries give the answer of one PostgreSQL', { timeout: 3_600_000 }, async () => {
  const refused: string[] = [];
  const property = fc.asyncProperty(fc.gen(), fc.boolean(), async (draw, inTransaction) => {
    const sql = new Generator(draw).query();
    const compare = async () => (await agrees(sql)) || refused.push(sql);
    await (inTransaction ? twins.rolledBack(compare) : compare());
  });
  await fc.assert(property, { seed, numRuns, unbiased: true, endOnFailure: true });
  expect(refused).toEqual([]);
});

test('generated writes leave the rows of one PostgreSQL, or are refused', { timeout: 3_600_000 }, async () => {
  let answered = 0;
  const everything = TABLES.map((table) => `SELECT '${table}', * FROM ${table}`).join(' UNION ALL ');
  const property = fc.asyncProperty(fc.gen(), (draw) =>
    twins.rolledBack(async () => {
      if (!(await agrees(new Generator(draw).write()))) return;
      answered++;
      await twins.same(everything);
    }),
  );
  await fc.assert(property, { seed, numRuns: numRuns / 2, unbiased: true, endOnFailure: true });
  expect(answered).toBeGreaterThan(numRuns / 4);
});
