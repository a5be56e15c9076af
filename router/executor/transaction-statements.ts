import { silentStep } from '../../common/link/steps.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Characteristics } from '../planner/plan.ts';
import { IGNORE } from '../shards/shard-channel.ts';
import { TRIAL } from '../transaction/connection.ts';
import { characteristicsSql } from '../transaction/history.ts';
import type { Of, SessionStatement } from './session-statements.ts';

export function outsideBlock(what: string): SqlError {
  return new SqlError('25P01', `${what} can only be used in transaction blocks`);
}

export async function begin(statement: SessionStatement, { tag, characteristics }: Of<'begin'>): Promise<string> {
  const { connection } = statement.executor;
  const { transaction } = connection;
  if (!transaction) connection.begin(false, characteristics);
  else {
    if (!transaction.implicit) statement.warn(new SqlError('25001', 'there is already a transaction in progress'));
    transaction.implicit = false;
    await setTransaction(statement, characteristics);
  }
  return tag;
}

export async function end(statement: SessionStatement, { commit, chain }: Of<'end'>): Promise<string> {
  const { connection } = statement.executor;
  const { transaction } = connection;
  const verb = commit ? 'COMMIT' : 'ROLLBACK';
  if (!transaction || transaction.implicit) {
    if (chain) throw outsideBlock(`${verb} AND CHAIN`);
    statement.warn(new SqlError('25P01', 'there is no transaction in progress'));
  }
  const commits = commit && !transaction?.failed;
  await (commits ? connection.commit() : connection.rollBack());
  if (chain) connection.begin(false, transaction?.characteristics);
  return commits ? 'COMMIT' : 'ROLLBACK';
}

export async function savepoint(statement: SessionStatement, { verb, name }: Of<'savepoint'>): Promise<string> {
  const { connection, preparer } = statement.executor;
  const { transaction } = connection;
  if (!transaction || transaction.implicit) {
    throw outsideBlock(verb === 'SAVEPOINT' ? verb : `${verb}${verb === 'ROLLBACK' ? ' TO' : ''} SAVEPOINT`);
  }
  if (verb === 'RELEASE') await transaction.release(name);
  else if (verb === 'ROLLBACK') {
    await transaction.rollBackTo(name);
    transaction.failed = false;
    if (transaction.schemaChange || connection.channels.pinned) preparer.schemaChanged();
  } else {
    await transaction.importOnMembers();
    await transaction.record({ kind: 'savepoint', name });
  }
  return verb;
}

export async function setTransaction(statement: SessionStatement, characteristics: Characteristics): Promise<void> {
  const { transaction } = statement.executor.connection;
  if (!transaction) return statement.warn(outsideBlock('SET TRANSACTION'));
  const sql = characteristicsSql(characteristics);
  if (sql === '') return;
  const inSavepoint = transaction.history.lastSavepoint !== undefined;
  if (
    (characteristics.isolation ?? transaction.isolation) !== transaction.isolation &&
    (transaction.hasQueried || inSavepoint)
  ) {
    const when = transaction.hasQueried ? 'must be called before any query' : 'must not be called in a subtransaction';
    throw new SqlError('25001', `SET TRANSACTION ISOLATION LEVEL ${when}`);
  }
  if (inSavepoint) return transaction.record({ kind: 'characteristics', sql: `SET TRANSACTION ${sql}` });
  await transaction.everywhere(`SET TRANSACTION ${sql}`);
  transaction.characteristics = { ...transaction.characteristics, ...characteristics };
}

export async function setConstraints(statement: SessionStatement): Promise<string> {
  const { connection } = statement.executor;
  const shard = connection.catalogShard;
  if (!connection.transaction) statement.warn(outsideBlock('SET CONSTRAINTS'));
  await connection.insist(undefined, [silentStep(statement.text)], IGNORE, TRIAL);
  await connection.transaction?.record({ kind: 'statement', sql: statement.text }, shard);
  return 'SET CONSTRAINTS';
}
