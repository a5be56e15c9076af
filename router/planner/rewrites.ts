import type { Node } from '@pgsql/types';
import { SIZE_FUNCTIONS } from '../../common/stand-ins.ts';
import { deparse } from './deparse.ts';
import { builtinName, parseExpression, parseStatement, rewrite } from './syntax.ts';

const TIME_TYPES: Readonly<Record<string, string>> = {
  current_timestamp: 'timestamptz',
  current_date: 'date',
  current_time: 'timetz',
  localtime: 'time',
  localtimestamp: 'timestamp',
};

/** The statement with the timestamptz parameter `$number` wherever it reads the transaction's time. */
export function withTimeParameter(sql: string, number: number): string {
  const replace = (node: Node): Node | undefined => {
    if ('FuncCall' in node) {
      const name = builtinName(node.FuncCall);
      const isTime = (name === 'now' || name === 'transaction_timestamp') && !node.FuncCall.args;
      return isTime ? parseExpression(`tranche.${name}($${number})`) : undefined;
    }
    if (!('SQLValueFunction' in node)) return undefined;
    const { op = '', typmod = 0 } = node.SQLValueFunction;
    const name = op.replace(/^SVFOP_|_N$/g, '').toLowerCase();
    const precision = op.endsWith('_N') ? `(${typmod})` : '';
    const type = TIME_TYPES[name];
    return type ? parseExpression(`tranche."${name}"($${number}::pg_catalog."${type}"${precision})`) : undefined;
  };
  return deparse(rewrite(parseStatement(sql), replace));
}

function withStandIns(tree: Node, names: readonly string[], firstArguments: readonly Node[]): string {
  const replace = (node: Node): Node | undefined => {
    const name = 'FuncCall' in node ? builtinName(node.FuncCall) : undefined;
    if (!('FuncCall' in node) || name === undefined || !names.includes(name)) return undefined;
    const call = rewrite(node.FuncCall, replace);
    const funcname = ['tranche', name].map((sval) => ({ String: { sval } }));
    return { FuncCall: { ...call, funcname, args: [...firstArguments, ...(call.args ?? [])] } };
  };
  return deparse(rewrite(tree, replace));
}

/** The statement with the other shards' sizes, as the jsonb parameter `$number`, added to those that it asks for. */
export function withSizesParameter(sql: string, number: number): string {
  return withStandIns(parseStatement(sql), SIZE_FUNCTIONS, [{ ParamRef: { number } }]);
}

export function withStatementTimeParameter(sql: string, number: number): string {
  return withStandIns(parseStatement(sql), ['statement_timestamp'], [{ ParamRef: { number } }]);
}

export function withRecordedSetConfig(tree: Node): string {
  return withStandIns(tree, ['set_config'], []);
}

/** PostgreSQL tests a condition that names no column once, before it reads or waits for any row. */
export function withStartSignal(where: Node | undefined): Node {
  const signal = parseExpression('(SELECT tranche.started())');
  if (!where) return signal;
  const parts = 'BoolExpr' in where && where.BoolExpr.boolop === 'AND_EXPR' ? (where.BoolExpr.args ?? []) : [where];
  return { BoolExpr: { boolop: 'AND_EXPR', args: [signal, ...parts] } };
}
