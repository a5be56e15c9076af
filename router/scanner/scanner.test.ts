import fc from 'fast-check';
import { loadModule, parseSync, scanSync } from 'libpg-query';
import { beforeAll, expect, test } from 'vitest';
import { MARKERS, scanStatements } from './scanner.ts';

beforeAll(() => loadModule());

const texts = (sql) => scanStatements(sql).map((statement) => statement.text);
const joined = (parts, maxLength) => fc.array(parts, { maxLength }).map((list) => list.join(''));

/** The parse trees without positions and, if asked, with each constant reduced to its kind. */
function trees(sql, blankConstants = false) {
  const json = JSON.stringify(parseSync(sql).stmts ?? [], (key, value) => {
    if (/location$|^stmt_len$|list_(start|end)$/.test(key)) return undefined;
    return blankConstants && key === 'A_Const' ? Object.keys(value) : value;
  });
  return JSON.parse(json);
}

function unlessRefused(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const gap = fc.constantFrom(' ', '\n', '\t\r', " -- ;'\n", '/* ; /* " */ $$ */', '/*/;**/');
const value = fc.constantFrom(
  ...['0', '007', '2147483647', '2147483648', '9223372036854775808', '1.5', '.5', '1.', '1e5', '1.e-5', '1_0.5'],
  ...['0x1e+5', '$1', "'a;''b'", "'\\'", "''", "'é😀'", "E'\\';'", "e'a'\n'\\';'", "'a' -- ;\n ';'", "B'01'"],
  ...["x'ff'", "N';'", "U&'!0061;' UESCAPE '!'", 'U&"a;"', '"a"";"', '$$;$$', '$a$ $$;$b$a$', 'a$b$', "date'1'"],
  ...['case when a then 1 end', '1 end', 't.end', 'begin atomic', '(array[1, 2])[1]', '1::float(24)', '2*/*;*/3'],
);
const select = fc.tuple(gap, fc.array(value, { minLength: 1, maxLength: 4 })).map(([g, list]) => `select${g}${list}`);
const { statement } = fc.letrec((tie) => ({
  statement: fc.oneof(
    { maxDepth: 2 },
    select,
    fc.constant(''),
    fc.tuple(select, select).map(([a, b]) => `create rule r as on insert to t do (${a}; ${b})`),
    fc
      .tuple(
        fc.constantFrom('CREATE FUNCTION begin(begin atomic) returns begin', 'create or replace procedure p()'),
        gap,
        fc.array(tie('statement'), { maxLength: 3 }),
      )
      .map(([head, g, body]) => `${head} Begin${g}ATOMIC ${body.map((inner) => `${inner};`).join('')}${g}end`),
  ),
}));
const script = joined(
  fc.tuple(gap, fc.oneof(statement, fc.constantFrom('begin', 'end')), gap).map((parts) => `${parts.join('')};`),
  4,
);
const noise = joined(fc.constantFrom(...`''"$$;;--/*\\\n  eEUxNa&_019..+()[]é`, '/*', '*/', '$a$', 'select '), 14);

test('statements are those that the grammar finds', () => {
  const property = fc.property(script, (sql) => {
    const statements = scanStatements(sql);
    expect(statements.map(({ text }) => trees(text))).toEqual(trees(`${sql} ;`).map((tree) => [tree]));
    for (const { text, start } of statements) expect(sql.startsWith(text, start)).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('in noise, splitting neither hides nor causes a syntax error', () => {
  const property = fc.property(noise, (tail) => {
    const sql = `select ${tail}`;
    expect(unlessRefused(() => texts(sql).flatMap((text) => trees(text)))).toEqual(unlessRefused(() => trees(sql)));
  });
  fc.assert(property, { seed: 2, numRuns: 5000 });
});

test("literals are the lexer's plain constants", () => {
  const plain = /^((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|'([^']|'')*')$/i;
  const property = fc.property(fc.oneof(noise, script), (sql) => {
    const tokens = unlessRefused(() => scanSync(sql).tokens);
    fc.pre(tokens !== undefined && !/[bx]'/i.test(sql.replaceAll(/B'01'|x'ff'|''b'/g, '')));
    const expected = tokens.filter(({ text, start }, i) => {
      const before = tokens[i - 1];
      if (before?.text === 'UESCAPE' || (before?.text === '(' && tokens[i - 2]?.text === 'float')) return false;
      return plain.test(text) && !(before?.text === 'N' && before.end === start && text[0] === "'");
    });
    const found = scanStatements(sql).flatMap(({ text, literals }) => literals.map((l) => text.slice(l.start, l.end)));
    expect(found).toEqual(expected.map(({ text }) => text));
  });
  fc.assert(property, { seed: 3, numRuns: 3000 });
});

test('other literals in the same shape give the same tree', () => {
  const samples = { '\0i': '53', '\0l': '3000000000', '\0n': '2.5', '\0s': "'?'" };
  const property = fc.property(script, (sql) => {
    for (const { text, shape } of scanStatements(sql)) {
      const other = shape.replaceAll(/\0./g, (marker) => samples[marker]);
      expect(scanStatements(other)[0].shape).toBe(shape);
      expect(trees(other, true)).toEqual(trees(text, true));
    }
  });
  fc.assert(property, { seed: 4, numRuns: 300 });
});

test('a statement reports its offsets, values and depth', () => {
  expect(scanStatements("; /* a */ f((a[-1]), 'it''s') -- b")).toEqual([
    {
      text: "f((a[-1]), 'it''s')",
      start: 10,
      shape: `f((a[-${MARKERS.int4}]), ${MARKERS.string})`,
      literals: [
        { kind: 'integer', start: 6, end: 7, value: '1' },
        { kind: 'string', start: 11, end: 18, value: "it's" },
      ],
      depth: 3,
    },
  ]);
});

test.each([
  ['0002147483647', MARKERS.int4],
  ['2147483648', MARKERS.int8],
  ['9223372036854775807', MARKERS.int8],
  ['9223372036854775808', MARKERS.numeric],
  ['1e0', MARKERS.numeric],
])('%s is marked with its type', (number, marker) => {
  expect(scanStatements(number)[0].shape).toBe(marker);
});

test.each(["'a; b", '"a; b', '/* a; b', '$x$ a; b', "E'a\\'; b", '(a; b'])('unterminated %s is kept', (tail) => {
  expect(texts(`select; ${tail}`)).toEqual(['select', tail]);
});

test('deep nesting needs no stack', () => {
  expect(scanStatements('('.repeat(1e6) + '/*'.repeat(1e6))[0].depth).toBe(1e6);
});
