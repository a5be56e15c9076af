import type { CopyStmt, Node, SelectStmt } from '@pgsql/types';
import { quoteName } from '../../common/sql-text.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import type { ColumnFacts, Relation } from '../catalog/facts.ts';
import type { CopyFormat } from '../copy/splitter-types.ts';
import { analyze } from './analysis/queries.ts';
import { deparse } from './deparse.ts';
import { destinationOf } from './destination.ts';
import { Effect } from './effects.ts';
import { defaultsToFill } from './insert.ts';
import type { CopyInPlan, CopyOutPlan } from './plan.ts';
import { planRoute, planSpreadSelect, type Subject } from './query.ts';
import { reachOf } from './reach.ts';
import { itemsOf, optionsOf, parseSelect, relationName, rewrite, stringsOf, textOf } from './syntax.ts';

type Options = ReadonlyMap<string, Node | undefined>;

function isOn(options: Options, name: string): boolean {
  return options.has(name) && !/^(false|off|0)$/i.test(textOf(options.get(name)) ?? '');
}

/** PostgreSQL checks the options themselves, before any row is read. */
function formatOf(options: Options, columns: readonly ColumnFacts[], { serverMajor }: CatalogView): CopyFormat {
  const text = (name: string): string | undefined => textOf(options.get(name));
  const isUtf8 = /^(utf-?8|unicode)$/i.test(text('encoding') ?? 'utf8');
  if (options.has('default') || !isUtf8 || Number(text('header')) > 1) {
    throw unsupported(
      'COPY into this table does not support the DEFAULT option, or an ENCODING other than UTF8',
      'Convert the file to UTF-8, and leave defaulted columns out of the column list.',
    );
  }
  const positions = (name: string): number[] => {
    const option = options.get(name);
    const names = option && 'A_Star' in option ? columns.map((column) => column.name) : stringsOf(itemsOf(option));
    return columns.flatMap((column, index) => (names.includes(column.name) ? [index] : []));
  };
  const kind = text('format') ?? 'text';
  if (kind === 'binary') return { kind };
  const lines = { header: isOn(options, 'header'), serverMajor };
  if (kind !== 'csv')
    return { kind: 'text', ...lines, delimiter: text('delimiter') ?? '\t', null: text('null') ?? '\\N' };
  const quote = text('quote') ?? '"';
  return {
    kind,
    ...lines,
    delimiter: text('delimiter') ?? ',',
    null: text('null') ?? '',
    quote,
    escape: text('escape') ?? quote,
    forceNull: positions('force_null'),
    forceNotNull: positions('force_not_null'),
  };
}

function columnsOf(copy: CopyStmt, relation: Relation): ColumnFacts[] {
  if (!copy.attlist) return relation.columns.filter(({ generated }) => !generated);
  return stringsOf(copy.attlist).flatMap((name) => relation.columns.filter((column) => column.name === name));
}

function planCopyIn(copy: CopyStmt, { catalog, scanned, mode }: Subject): CopyInPlan {
  const relation = catalog.relation(relationName(copy.relation));
  const columns = relation ? columnsOf(copy, relation) : [];
  const isDistributed = relation?.kind === 'sharded' || relation?.kind === 'reference';
  const fills = relation && (isDistributed || (mode !== 'route' && relation.kind === 'standard'));
  const filled = fills ? defaultsToFill(relation, columns, catalog) : [];
  // COPY does to its table what this INSERT would do.
  const cols = [...filled, ...columns].map(({ name }) => ({ ResTarget: { name } }));
  const returningClause = copy.whereClause && { exprs: [{ ResTarget: { val: copy.whereClause } }] };
  const insert = { relation: copy.relation, cols, selectStmt: { SelectStmt: parseSelect('SELECT') }, returningClause };
  const findings = analyze({ InsertStmt: insert }, catalog);
  if (fills && findings.has(Effect.time)) throw unsupported("COPY's WHERE clause cannot use the current time here");
  const names = [
    ...filled.map(({ name }) => name),
    ...(copy.attlist ? stringsOf(copy.attlist) : columns.map(({ name }) => name)),
  ];
  const attlist = names.map((sval) => ({ String: { sval } }));
  const readsRows = relation?.kind === 'sharded' || filled.length > 0;
  return {
    kind: 'copy-in',
    sql: filled.length > 0 ? deparse({ CopyStmt: { ...copy, attlist } }) : scanned.text,
    format: readsRows ? formatOf(optionsOf(copy.options), columns, catalog) : undefined,
    columns,
    filled,
    destination: fills ? destinationOf(relation, findings, `COPY into ${quoteName(relation.name)}`) : undefined,
    reach: reachOf(findings),
  };
}

function planCopyOut(copy: CopyStmt, { catalog, slots, mode }: Subject): CopyOutPlan {
  const table: SelectStmt = { ...parseSelect('SELECT *'), fromClause: [{ RangeVar: copy.relation ?? {} }] };
  const source = copy.query ?? { SelectStmt: table };
  const findings = analyze(source, catalog, slots);
  const options = optionsOf(copy.options);
  const framing = textOf(options.get('format')) === 'binary' ? 'binary' : isOn(options, 'header') ? 'header' : 'rows';
  const route = mode === 'route' ? planRoute(source, findings) : undefined;
  if (route)
    return { kind: 'copy-out', query: { ...route, isSelect: false, isInsert: false }, framing, around: ['', ''] };
  if (!('SelectStmt' in source)) throw unsupported('COPY of a write on several shards is not supported');
  const query = planSpreadSelect(source.SelectStmt, findings, false);
  if (query.kind === 'scan') return { kind: 'copy-out', query, framing, around: ['', ''] };
  const placeholder = 'SELECT tranche_query';
  const shell = { ...copy, relation: undefined, attlist: undefined, query: { SelectStmt: parseSelect(placeholder) } };
  const sql = deparse({ CopyStmt: shell });
  const at = sql.indexOf(placeholder);
  if (!copy.query) throw unsupported('COPY of this table is not supported', 'Copy a SELECT from it.');
  return { kind: 'copy-out', query, framing, around: [sql.slice(0, at), sql.slice(at + placeholder.length)] };
}

export function planCopy(written: CopyStmt, subject: Subject): CopyInPlan | CopyOutPlan {
  // The older syntax, as in CSV HEADER, gives a switch a value that the newer one leaves out.
  const options = rewrite(written.options, (node) =>
    'DefElem' in node && node.DefElem.arg && 'Boolean' in node.DefElem.arg
      ? { DefElem: { ...node.DefElem, arg: undefined } }
      : undefined,
  );
  const copy = { ...written, options };
  if (copy.filename !== undefined) {
    throw unsupported(
      "COPY to or from a server's file or program is not supported",
      "Use STDIN, STDOUT or psql's \\copy.",
    );
  }
  return copy.is_from ? planCopyIn(copy, subject) : planCopyOut(copy, subject);
}
