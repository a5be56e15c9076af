import { quoteName } from '../../common/sql-text.ts';
import { Backend, type Column, writeColumns } from '../../common/wire/backend-messages.ts';
import { Format, Frontend, formatAt, readBinding, Target } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import { badMessage, SqlError, unsupported } from '../../common/wire/sql-error.ts';
import type { Description } from '../catalog/scopes.ts';
import type { Outcome } from '../executor/attempt.ts';
import { type Executor, transactionAborted } from '../executor/executor.ts';
import { ownStatement, type Statement } from '../executor/statement.ts';
import type { Client } from './client.ts';
import { ClientAnswer, signatureOf } from './client-answer.ts';
import { noPortal, type Portal, type Portals } from './portals.ts';
import type { Parsed, PreparedStatements } from './prepared-statements.ts';
import { inQueryString, statementsOf } from './query-string.ts';

/** The messages of the extended query protocol, apart from Sync and Flush. */
export class ExtendedProtocol {
  constructor(
    private readonly client: Client,
    private readonly executor: Executor,
    private readonly statements: PreparedStatements,
    private readonly portals: Portals,
  ) {}

  async parse(body: Reader): Promise<void> {
    const name = body.cstring();
    const sql = body.cstring();
    const types = body.list((field) => field.uint32());
    body.end();
    if (name === '') this.statements.close(name);
    const [scanned, another] = statementsOf(sql);
    if (another) throw new SqlError('42601', 'cannot insert multiple commands into a prepared statement');
    const statement = scanned && { scanned, types, named: name !== '' };
    const description = statement
      ? (this.known(sql, statement) ?? (await this.described(sql, statement, false)))
      : { types, columns: undefined };
    this.statements.add(name, { sql, statement, description, signature: undefined });
    this.client.out.begin(Backend.parseComplete).end();
  }

  bind(body: Reader): void {
    const name = body.cstring();
    const statementName = body.cstring();
    const parsed = this.statements.get(statementName);
    const { statement, description } = parsed;
    const encoded = body.rest();
    const binding = readBinding(new Reader(encoded));
    const { formats, values, resultFormats } = binding;
    if (formats.length > 1 && formats.length !== values.length) {
      throw badMessage(`bind message has ${formats.length} parameter formats but ${values.length} parameters`);
    }
    if (values.length !== description.types.length) {
      const needs = `prepared statement "${statementName}" requires ${description.types.length}`;
      throw badMessage(`bind message supplies ${values.length} parameters, but ${needs}`);
    }
    const unknown = formats.find(isUnknownFormat) ?? resultFormats.find(isUnknownFormat);
    if (unknown !== undefined) throw new SqlError('22023', `unsupported format code: ${unknown}`);
    if (this.hasFailed && !(statement && this.executor.sessionPlan(statement))) throw transactionAborted();
    this.portals.add(name, parsed, statement && { statement, binding, encoded });
    this.client.out.begin(Backend.bindComplete).end();
  }

  describe(body: Reader): Promise<void> {
    const target = body.byte();
    const name = body.cstring();
    body.end();
    if (target === Target.statement) return this.describeStatement(this.statements.get(name));
    if (target === Target.portal) return this.describePortal(name);
    throw badMessage(`invalid DESCRIBE message subtype ${target}`);
  }

  async execute(body: Reader): Promise<void> {
    const { client, executor, portals } = this;
    const name = body.cstring();
    const limit = Math.max(body.int32(), 0);
    body.end();
    const portal = portals.find(name);
    if (!portal) {
      await this.cursorColumns(name);
      throw unsupported(`cursor "${name}" was not made by a Bind message, so Execute cannot use it`, 'Use FETCH.');
    }
    const { bound, parsed } = portal;
    if (!bound) return void client.out.begin(Backend.emptyQuery).end();
    if (portals.size > 1 && !portal.outcome) await portals.precede(bound.statement, portal);
    // A client gets no answer without sending more, so waiting to see whether Sync follows delays nothing.
    if (client.nextType === undefined) await client.wait();
    const { connection } = executor;
    const before = connection.transaction;
    const answer = new ClientAnswer(client, portal.owesColumns, parsed.signature);
    portal.owesColumns = false;
    let outcome: Outcome;
    try {
      if (portal.outcome || portal.failed) outcome = await this.resume(name, portal, limit, answer);
      else {
        portal.failed = !this.hasFailed;
        outcome = await executor.execute(bound, answer, limit, this.syncIsNext ? 'alone' : 'pipeline');
      }
    } catch (error) {
      throw inQueryString(error, parsed.sql, bound.statement.scanned);
    }
    portal.failed = false;
    portal.outcome = outcome;
    parsed.signature = answer.signature;
    if (outcome.cursor) return void client.out.begin(Backend.portalSuspended).end();
    portals.follow(outcome.tag, before);
    // Asked again, since a COPY swallows the Sync that follows its Execute.
    if (connection.transaction?.implicit && this.syncIsNext) await connection.commit();
    client.out.begin(Backend.commandComplete).cstring(outcome.tag).end();
  }

  close(body: Reader): void {
    const target = body.byte();
    const name = body.cstring();
    body.end();
    if (target === Target.statement) this.statements.close(name);
    else if (target === Target.portal) this.portals.close(name);
    else throw badMessage(`invalid CLOSE message subtype ${target}`);
    this.client.out.begin(Backend.closeComplete).end();
  }

  private get hasFailed(): boolean {
    return this.executor.connection.transaction?.failed === true;
  }

  private get syncIsNext(): boolean {
    return this.client.nextType === Frontend.sync;
  }

  private async describeStatement(parsed: Parsed): Promise<void> {
    const { types, columns } = await this.describedAfresh(parsed);
    const { out } = this.client;
    out.begin(Backend.parameterDescription).int16(types.length);
    for (const type of types) out.int32(type);
    out.end();
    this.sendColumns(columns, []);
    parsed.signature = columns && signatureOf(columns);
  }

  private async describePortal(name: string): Promise<void> {
    const portal = this.portals.find(name);
    if (!portal) return this.sendColumns(await this.cursorColumns(name), []);
    const { parsed } = portal;
    if (this.client.nextType === undefined) await this.client.wait();
    const { sql, statement } = parsed;
    if (statement && !portal.outcome && !this.hasFailed && this.isExecuteOf(name)) {
      const { columns } = this.known(sql, statement) ?? (await this.described(sql, statement, false));
      if (columns) portal.owesColumns = true;
      else this.sendColumns(columns, []);
      return;
    }
    const { columns } = await this.describedAfresh(parsed);
    this.sendColumns(columns, portal.bound?.binding.resultFormats ?? []);
    parsed.signature = columns && signatureOf(columns);
  }

  /** To PostgreSQL a cursor is a portal, and drivers describe one that they have declared. */
  private async cursorColumns(name: string): Promise<readonly Column[]> {
    const mayExist = name !== '' && (!this.hasFailed || this.executor.connection.transaction?.cursors.has(name));
    const fetch = mayExist ? await this.executor.describe(ownStatement(`FETCH ${quoteName(name)}`), true) : undefined;
    if (!fetch?.columns) throw noPortal(name);
    return fetch.columns;
  }

  private sendColumns(columns: readonly Column[] | undefined, formats: readonly number[]): void {
    const { out } = this.client;
    const formatted = columns?.map((column, index) => ({ ...column, format: formatAt(formats, index) }));
    if (formatted) writeColumns(out, formatted);
    else out.begin(Backend.noData).end();
  }

  private resume(name: string, portal: Portal, limit: number, answer: ClientAnswer): Promise<Outcome> | Outcome {
    const { outcome, failed, parsed } = portal;
    if (this.hasFailed) throw transactionAborted();
    if (failed || !outcome || !(outcome.cursor || parsed.description.columns)) {
      throw new SqlError('55000', `portal "${name}" cannot be run`);
    }
    if (!outcome.cursor) return { tag: outcome.tag.replace(/\d+$/, '0') };
    portal.failed = true;
    return outcome.cursor.fetch(limit, answer);
  }

  private known(sql: string, statement: Statement): Description | undefined {
    try {
      return this.executor.sessionPlan(statement) ? undefined : statement.prepared?.description;
    } catch (error) {
      throw inQueryString(error, sql, statement.scanned);
    }
  }

  private described(sql: string, statement: Statement, fresh: boolean): Promise<Description> {
    return this.executor.describe(statement, fresh).catch((error) => {
      throw inQueryString(error, sql, statement.scanned);
    });
  }

  /** A failed transaction can still describe what returns no rows. */
  private describedAfresh({ sql, statement, description }: Parsed): Promise<Description> | Description {
    return !statement || (this.hasFailed && !description.columns) ? description : this.described(sql, statement, true);
  }

  private isExecuteOf(name: string): boolean {
    const next = this.client.peek();
    return next?.[0] === Frontend.execute && Reader.body(next).cstring() === name;
  }
}

function isUnknownFormat(format: number): boolean {
  return format > Format.binary;
}
