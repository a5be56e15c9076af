import type { Node, TransactionStmt, VariableSetStmt } from '@pgsql/types';
import { SqlError, unsupported } from '../../common/wire/sql-error.ts';
import type { Characteristics, Isolation, SessionPlan } from './plan.ts';
import { optionsOf, textOf } from './syntax.ts';

const OWN_SETTINGS: Readonly<Record<string, { readonly valid: RegExp; readonly expected: string }>> = {
  'tranche.create_table_mode': {
    valid: /^(standard|sharded|reference|)$/i,
    expected: 'standard, sharded or reference',
  },
  'tranche.create_table_shard_key': {
    valid: /^(\s*\{.*\}\s*|[^{}]*)$/s,
    expected: "a list of columns, such as '{a,b}'",
  },
  'tranche.create_table_collocate_with': { valid: /^/, expected: "a table's name" },
  'tranche.shard': { valid: /^\d{0,6}$/, expected: "a shard's number" },
};

/** Refuses a setting under which the router would misread statements, and a mistyped one of Tranche's own. */
export function checkSetting(givenName: string, value: string | undefined): void {
  const name = givenName.toLowerCase();
  const own = OWN_SETTINGS[name];
  if (name.startsWith('tranche.') && !own) {
    throw new SqlError('42704', `unrecognized configuration parameter "${name}"`, {
      hint: `Tranche's settings are ${Object.keys(OWN_SETTINGS).join(', ')}.`,
    });
  }
  if (value === undefined) return;
  if (own && !own.valid.test(value)) {
    throw new SqlError('22023', `invalid value for parameter "${name}": "${value}"`, {
      hint: `It takes ${own.expected}.`,
    });
  }
  if (name === 'client_encoding' && !/^(utf8|unicode|sqlascii)$/.test(value.toLowerCase().replace(/\W|_/g, ''))) {
    throw unsupported(`client_encoding "${value}" is not supported`, 'Use UTF8.');
  }
  if (name === 'standard_conforming_strings' && !isTrue(value)) {
    throw unsupported('standard_conforming_strings cannot be turned off', "Write strings with escapes as E'…'.");
  }
  if (name === 'array_nulls' && !isTrue(value)) throw unsupported('array_nulls cannot be turned off');
  if (name === 'seed') throw unsupported('SET SEED is not supported', 'Call setseed().');
}

function isTrue(value: string | undefined): boolean {
  return /^(on|t|tr|tru|true|y|ye|yes|1)$/i.test(value ?? '');
}

export function isolationOf(value: string): Isolation {
  const level = value.toLowerCase();
  if (level === 'repeatable read' || level === 'serializable' || level === 'read committed') return level;
  if (level === 'read uncommitted') return 'read committed';
  throw new SqlError('22023', `invalid value for parameter "transaction_isolation": "${value}"`);
}

function characteristicsOf(options: ReadonlyMap<string, Node | undefined>): Characteristics {
  const [isolation, readOnly, deferrable] = ['isolation', 'read_only', 'deferrable'].map((name) =>
    textOf(options.get(`transaction_${name}`)),
  );
  return {
    ...(isolation !== undefined && { isolation: isolationOf(isolation) }),
    ...(readOnly !== undefined && { readOnly: isTrue(readOnly) }),
    ...(deferrable !== undefined && { deferrable: isTrue(deferrable) }),
  };
}

function planTransaction({ kind, options, savepoint_name: name = '', chain = false }: TransactionStmt): SessionPlan {
  switch (kind) {
    case 'TRANS_STMT_BEGIN':
    case 'TRANS_STMT_START': {
      const tag = kind === 'TRANS_STMT_BEGIN' ? 'BEGIN' : 'START TRANSACTION';
      return { kind: 'begin', tag, characteristics: characteristicsOf(optionsOf(options)) };
    }
    case 'TRANS_STMT_COMMIT':
    case 'TRANS_STMT_ROLLBACK':
      return { kind: 'end', commit: kind === 'TRANS_STMT_COMMIT', chain };
    case 'TRANS_STMT_SAVEPOINT':
      return { kind: 'savepoint', verb: 'SAVEPOINT', name };
    case 'TRANS_STMT_RELEASE':
      return { kind: 'savepoint', verb: 'RELEASE', name };
    case 'TRANS_STMT_ROLLBACK_TO':
      return { kind: 'savepoint', verb: 'ROLLBACK', name };
    default:
      throw unsupported(
        'prepared transactions are not supported',
        'Tranche uses them itself, to commit on several shards.',
      );
  }
}

function planSet({ kind, name: givenName = '', args, is_local: local = false }: VariableSetStmt): SessionPlan {
  const name = givenName.toLowerCase();
  if (kind === 'VAR_SET_MULTI') {
    if (name === 'transaction') return { kind: 'set-transaction', characteristics: characteristicsOf(optionsOf(args)) };
    if (name === 'transaction snapshot') throw unsupported('SET TRANSACTION SNAPSHOT is not supported');
    return { kind: 'set', names: [...optionsOf(args).keys()].map((option) => `default_${option}`), local };
  }
  if (/^transaction_(isolation|read_only|deferrable)$/.test(name)) {
    return { kind: 'set-transaction', characteristics: characteristicsOf(new Map([[name, args?.[0]]])) };
  }
  if (kind === 'VAR_RESET_ALL') return { kind: 'reset', name: undefined, local, tag: 'RESET' };
  checkSetting(name, textOf(args?.[0]));
  if (kind === 'VAR_SET_VALUE' || kind === 'VAR_SET_CURRENT') return { kind: 'set', names: [name], local };
  return { kind: 'reset', name, local, tag: kind === 'VAR_RESET' ? 'RESET' : 'SET' };
}

/** Plans a statement that needs nothing from the catalog. */
export function planSession(node: Node): SessionPlan | undefined {
  if ('TransactionStmt' in node) return planTransaction(node.TransactionStmt);
  if ('VariableSetStmt' in node) return planSet(node.VariableSetStmt);
  if ('VariableShowStmt' in node) return { kind: 'show' };
  if ('ConstraintsSetStmt' in node) return { kind: 'set-constraints' };
  if ('DiscardStmt' in node) return { kind: 'discard', what: (node.DiscardStmt.target ?? '').replace('DISCARD_', '') };
  if ('DeallocateStmt' in node) return { kind: 'deallocate', name: node.DeallocateStmt.name };
  if ('FetchStmt' in node) return { kind: 'cursor', name: node.FetchStmt.portalname, closes: false };
  if ('ClosePortalStmt' in node) return { kind: 'cursor', name: node.ClosePortalStmt.portalname, closes: true };
  return undefined;
}
