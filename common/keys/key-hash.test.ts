import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startPostgres, type TestPostgres } from '../testing/postgres.ts';
import { keyHashSql } from './hash-sql.ts';
import { hashKey } from './key-hash.ts';
import { KEY_TYPE_NAMES, KEY_TYPE_OIDS } from './key-type.ts';
import { oddSpellings, usualSpellings } from './testing/spellings.ts';

const FAMILIES = [
  ['int2', 'int4', 'int8', 'numeric'],
  ['text', 'varchar', 'bpchar'],
  ['date', 'timestamp', 'timestamptz'],
];
const DECLARATIONS = [
  ...KEY_TYPE_NAMES,
  ...['numeric(7,2)', 'numeric(30,0)', 'numeric(5,-2)', 'numeric(3,5)', 'varchar(4)', 'bpchar(4)'],
  ...['timestamp(0)', 'timestamp(6)', 'timestamptz(3)'],
];

let postgres: TestPostgres;
let client: pg.Client;

beforeAll(async () => {
  postgres = await startPostgres({ datestyle: 'SQL, DMY', timezone: 'Asia/Kathmandu' });
  client = new pg.Client(postgres.url);
  await client.connect();
});

afterAll(async () => {
  await client?.end();
  await postgres?.stop();
});

async function createTable(declarations) {
  const columns = declarations.map((declaration, i) => `k${i} ${declaration}`);
  await client.query(`drop table if exists t; create table t (${columns})`);
  const { rows } = await client.query(`
    select typname as name, atttypmod as typmod from pg_attribute join pg_type on pg_type.oid = atttypid
    where attrelid = 't'::regclass and attnum > 0 order by attnum`);
  return rows;
}

const parameter = ({ typeOid }, i = 0) => {
  const name = KEY_TYPE_NAMES.find((candidate) => KEY_TYPE_OIDS[candidate] === typeOid);
  return name ? `$${i + 1}::${name}` : `$${i + 1}`;
};

/** The distinct hashes that a statement returns, or undefined if PostgreSQL refuses its input. */
async function hashesFrom(sql, inputs) {
  try {
    const values = inputs.map(({ value }) => value);
    return [...new Set((await client.query(sql, values)).rows.map((row) => BigInt(row.hash)))];
  } catch (error) {
    if (!/^(22|0A000|08P01|42883|42804)/.test(error.code)) throw error;
    return undefined;
  }
}

async function store(inputs) {
  const hash = keyHashSql(inputs.map((_, i) => `k${i}`));
  return (await hashesFrom(`insert into t values (${inputs.map(parameter)}) returning ${hash} as hash`, inputs))?.[0];
}

const matches = (input) =>
  hashesFrom(`select ${keyHashSql(['k0'])} as hash from t where k0 = ${parameter(input)}`, [input]);

/** Usual text, and PostgreSQL's binary form of it. */
async function usualValues(name, numRuns) {
  const texts = fc.sample(usualSpellings[name], { seed: 1, numRuns });
  const send = /^(date|time|uuid|numeric)/.test(name) ? `${name}_send` : `${name}send`;
  const { rows } = await client.query(`select ${send}(v::${name}) as bytes from unnest($1::text[]) v`, [texts]);
  return [...texts, ...rows.map((row) => row.bytes)];
}

const typed = (name, values) => values.map((value) => ({ typeOid: KEY_TYPE_OIDS[name], value }));
const untyped = (values) => values.map((value) => ({ typeOid: 0, value }));

describe.each(DECLARATIONS)('a %s column', (declaration) => {
  test('usual forms have the hash of what is stored, and of what they match', async () => {
    const [type] = await createTable([declaration]);
    const relatives = FAMILIES.find((family) => family.includes(type.name)) ?? [type.name];
    const inputs = untyped(await usualValues(type.name, 60));
    for (const name of relatives) {
      const dependsOnTimeZone = (name === 'timestamptz') !== (type.name === 'timestamptz');
      if (!dependsOnTimeZone) inputs.push(...typed(name, await usualValues(name, 30)));
    }
    for (const input of inputs) expect(hashKey([type], [input], 'store'), input.value).toBe(await store([input]));
    let matched = 0;
    for (const input of inputs) {
      const hashes = await matches(input);
      if (hashes.length === 0 || (type.name === 'varchar' && input.typeOid === KEY_TYPE_OIDS.bpchar)) continue;
      expect([hashKey([type], [input], 'compare')], input.value).toEqual(hashes);
      matched++;
    }
    expect(matched).toBeGreaterThan(0);
  });

  test('odd forms and other types are never given a wrong hash', async () => {
    const [type] = await createTable([declaration]);
    const inputs = untyped([
      ...fc.sample(oddSpellings(type.name), { seed: 2, numRuns: 400 }),
      ...(await usualValues(type.name, 60)).slice(60).map((bytes, i) => {
        bytes[(i * 7) % bytes.length] ^= 1 << (i % 8);
        return i % 10 === 0 ? bytes.subarray(1) : bytes;
      }),
    ]);
    for (const name of KEY_TYPE_NAMES) inputs.push(...typed(name, await usualValues(name, 6)));
    for (const input of inputs) {
      const hash = hashKey([type], [input], 'store');
      if (hash !== undefined) expect(hash, input.value).toBe(await store([input]));
    }
    for (const input of inputs) {
      const hash = hashKey([type], [input], 'compare');
      if (hash !== undefined) expect([[], [hash]], input.value).toContainEqual(await matches(input));
    }
  });
});

test('each column of a composite key seeds the next', async () => {
  const keys = fc.array(fc.constantFrom(...KEY_TYPE_NAMES), { minLength: 2, maxLength: 4 });
  for (const [seed, names] of fc.sample(keys, { seed: 3, numRuns: 40 }).entries()) {
    const types = await createTable(names);
    for (const values of fc.sample(fc.tuple(...names.map((name) => usualSpellings[name])), { seed, numRuns: 10 })) {
      const stored = await store(untyped(values));
      expect(hashKey(types, untyped(values), 'store'), String(values)).toBe(stored);
    }
  }
});

test('varchar compared with bpchar matches rows of several hashes, so it has none', async () => {
  const types = await createTable(['varchar']);
  await client.query("insert into t values ('a'), ('a ')");
  const [input] = typed('bpchar', ['a']);
  expect(await matches(input)).toHaveLength(2);
  expect(hashKey(types, [input], 'compare')).toBeUndefined();
});

test.each([
  ['timestamptz', '2024-01-02 03:04:05'],
  ['timestamptz', '2024-01-02 03:04:05 EST'],
  ['date', '01-02-03'],
  ['date', 'today'],
])('%s %s depends on the session, so it has no hash', (name, value) => {
  expect(hashKey([{ name, typmod: -1 }], untyped([value]), 'store')).toBeUndefined();
});
