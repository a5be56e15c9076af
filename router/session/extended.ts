import { Backend, writeColumns } from '../../common/wire/backend-messages.ts';
import { Frontend, formatAt, readBinding, Target } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import { protocolViolation, SqlError } from '../../common/wire/sql-error.ts';
import type { Description } from '../catalog/scopes.ts';
import { OPEN_ONLY, type Outcome } from '../executor/attempt.ts';
import { type Executor, transactionAborted } from '../executor/executor.ts';
import type { Bound, Statement } from '../executor/statement.ts';
import { scanStatements } from '../scanner/scanner.ts';
import type { Transaction } from '../transaction/transaction.ts';
import type { Client } from './client.ts';
import { ClientAnswer, signatureOf } from './client-answer.ts';
import { inQueryString } from './positions.ts';

const MAX_STATEMENTS = 100_000;
const MAX_PORTALS = 10_000;

interface Parsed {
  readonly sql: string;
  /** Unset for an empty query. */
  readonly statement: Statement | undefined;
  readonly parameterCount: number;
  /** Of the rows that the client was last told of. */
  signature?: string;
}

interface Portal {
  readonly parsed: Parsed;
  readonly bound: Bound | undefined;
  /** The transaction that it ends with, once there is one. */
  transaction: Transaction | undefined;
  /** Its description goes out with its first Execute. */
  owesColumns: boolean;
  outcome?: Outcome;
}

function violation(message: string): SqlError {
  return new SqlError('08P01', message);
}

/** The extended query protocol. The router keeps statements and portals itself, since backends are shared. */
export class ExtendedProtocol {
  private readonly client: Client;
  private readonly executor: Executor;
  private readonly statements = new Map<string, Parsed>();
  private readonly portals = new Map<string, Portal>();

  constructor(client: Client, executor: Executor) {
    this.client = client;
    this.executor = executor;
  }

  deallocate(name: string | undefined): void {
    if (name === undefined) {
      for (const known of this.statements.keys()) if (known !== '') this.statements.delete(known);
    } else if (!this.statements.delete(name)) throw noStatement(name);
  }

  /** A simple query replaces the unnamed statement and portal. */
  dropUnnamed(): void {
    this.statements.delete('');
    this.closePortal('');
  }

  /** Follows a Sync or a simple query. */
  dropEndedPortals(): void {
    const { transaction } = this.executor.connection;
    for (const [name, portal] of this.portals) {
      portal.transaction ??= transaction;
      if (!transaction || portal.transaction !== transaction) this.portals.delete(name);
    }
  }

  /** PostgreSQL fixes a SELECT's snapshot at Bind. Here that can wait until the session is about to do anything else. */
  async openPortals(except?: Portal): Promise<void> {
    for (const portal of this.portals.values()) {
      const plan = portal.bound?.statement.prepared?.plan;
      const isSelect = plan?.kind === 'scan' || plan?.kind === 'combine' || (plan?.kind === 'route' && plan.isSelect);
      if (
        portal === except ||
        portal.outcome ||
        !portal.bound ||
        !isSelect ||
        this.executor.connection.transaction?.failed
      )
        continue;
      portal.outcome = await this.executor.execute(
        portal.bound,
        new ClientAnswer(this.client, false),
        OPEN_ONLY,
        'pipeline',
      );
    }
  }

  get hasPortals(): boolean {
    return this.portals.size > 0;
  }

  async parse(body: Reader): Promise<void> {
    const name = body.cstring();
    const sql = body.cstring();
    const types = body.list((field) => field.uint32());
    if (name === '') this.statements.delete(name);
    else if (this.statements.has(name)) throw new SqlError('42P05', `prepared statement "${name}" already exists`);
    if (this.statements.size >= MAX_STATEMENTS) {
      throw new SqlError('54000', `a session can have at most ${MAX_STATEMENTS} prepared statements`);
    }
    const [scanned, another] = scanStatements(sql);
    if (another) throw new SqlError('42601', 'cannot insert multiple commands into a prepared statement');
    const statement = scanned && { scanned, types, named: name !== '' };
    const description = statement && (this.known(statement) ?? (await this.described({ sql, statement }, false)));
    this.statements.set(name, { sql, statement, parameterCount: description?.types.length ?? types.length });
    this.client.out.begin(Backend.parseComplete).end();
  }

  bind(body: Reader): void {
    const name = body.cstring();
    const statementName = body.cstring();
    const parsed = this.statement(statementName);
    const encoded = body.rest();
    const binding = readBinding(new Reader(encoded));
    const { formats, values, resultFormats } = binding;
    if (formats.length > 1 && formats.length !== values.length) {
      throw violation(`bind message has ${formats.length} parameter formats but ${values.length} parameters`);
    }
    if (values.length !== parsed.parameterCount) {
      throw violation(
        `bind message supplies ${values.length} parameters, but prepared statement "${statementName}" requires ${parsed.parameterCount}`,
      );
    }
    const unknown = formats.find(isUnknownFormat) ?? resultFormats.find(isUnknownFormat);
    if (unknown !== undefined) throw new SqlError('22023', `unsupported format code: ${unknown}`);
    const { transaction } = this.executor.connection;
    const { statement } = parsed;
    if (transaction?.failed && statement) this.executor.sessionPlan(statement);
    if (name !== '' && this.find(name)) throw new SqlError('42P03', `cursor "${name}" already exists`);
    if (this.portals.size >= MAX_PORTALS)
      throw new SqlError('54000', `a session can have at most ${MAX_PORTALS} portals`);
    this.closePortal(name);
    this.portals.set(name, {
      parsed,
      bound: statement && { statement, binding, encoded },
      transaction,
      owesColumns: false,
    });
    this.client.out.begin(Backend.bindComplete).end();
  }

  async describe(body: Reader): Promise<void> {
    const target = body.byte();
    const name = body.cstring();
    const { out } = this.client;
    if (target !== Target.statement && target !== Target.portal)
      throw protocolViolation(`invalid DESCRIBE message subtype ${target}`);
    const portal = target === Target.portal ? this.portal(name) : undefined;
    const parsed = portal?.parsed ?? this.statement(name);
    if (portal && this.client.nextType === undefined) await this.client.wait();
    const runsNext = portal !== undefined && !portal.outcome && this.isExecuteOf(name);
    const { statement } = parsed;
    const description = statement && ((runsNext && this.known(statement)) || (await this.described(parsed, !runsNext)));
    if (!portal) {
      out.begin(Backend.parameterDescription).int16(description?.types.length ?? 0);
      for (const type of description?.types ?? []) out.int32(type);
      out.end();
    }
    if (!description?.columns) out.begin(Backend.noData).end();
    else if (runsNext) portal.owesColumns = true;
    else {
      const formats = portal?.bound?.binding.resultFormats ?? [];
      writeColumns(
        out,
        description.columns.map((column, index) => ({ ...column, format: formatAt(formats, index) })),
      );
      parsed.signature = signatureOf(description.columns);
    }
  }

  async execute(body: Reader): Promise<void> {
    const { client, executor } = this;
    const portal = this.portal(body.cstring());
    const limit = Math.max(body.int32(), 0);
    const { bound, parsed } = portal;
    if (!bound) return void client.out.begin(Backend.emptyQuery).end();
    if (this.portals.size > 1) await this.openPortals(portal);
    // A client gets no answer without sending more, so waiting to see whether Sync follows delays nothing.
    if (client.nextType === undefined) await client.wait();
    const isLast = client.nextType === Frontend.sync;
    const answer = new ClientAnswer(client, portal.owesColumns, parsed.signature);
    portal.owesColumns = false;
    let outcome: Outcome;
    try {
      if (portal.outcome) outcome = await this.resume(portal.outcome, limit, answer);
      else outcome = await executor.execute(bound, answer, limit, isLast ? 'alone' : 'pipeline');
    } catch (error) {
      throw inQueryString(error, parsed.sql, bound.statement.scanned);
    }
    portal.outcome = outcome;
    parsed.signature = answer.signature;
    if (outcome.cursor) return void client.out.begin(Backend.portalSuspended).end();
    if (isLast && executor.connection.transaction?.implicit) await executor.connection.commit();
    client.out.begin(Backend.commandComplete).cstring(outcome.tag).end();
  }

  close(body: Reader): void {
    const target = body.byte();
    const name = body.cstring();
    if (target === Target.statement) this.statements.delete(name);
    else if (target === Target.portal) this.closePortal(name);
    else throw protocolViolation(`invalid CLOSE message subtype ${target}`);
    this.client.out.begin(Backend.closeComplete).end();
  }

  private resume(outcome: Outcome, limit: number, answer: ClientAnswer): Promise<Outcome> | Outcome {
    if (this.executor.connection.transaction?.failed) throw transactionAborted();
    if (outcome.cursor) return outcome.cursor.fetch(limit, answer);
    if (answer.signature === undefined && !outcome.tag.startsWith('SELECT'))
      throw new SqlError('55000', 'portal cannot be run');
    return { tag: outcome.tag.replace(/\d+$/, '0') };
  }

  private known(statement: Statement): Description | undefined {
    return this.executor.sessionPlan(statement) ? undefined : statement.prepared?.description;
  }

  private described({ sql, statement }: Pick<Parsed, 'sql' | 'statement'>, fresh: boolean): Promise<Description> {
    const { scanned } = statement as Statement;
    return this.executor.describe(statement as Statement, fresh).catch((error) => {
      throw inQueryString(error, sql, scanned);
    });
  }

  private isExecuteOf(name: string): boolean {
    const next = this.client.peek();
    return next?.[0] === Frontend.execute && Reader.body(next).cstring() === name;
  }

  private statement(name: string): Parsed {
    const parsed = this.statements.get(name);
    if (!parsed) throw noStatement(name);
    return parsed;
  }

  private find(name: string): Portal | undefined {
    const portal = this.portals.get(name);
    return portal?.transaction && portal.transaction !== this.executor.connection.transaction ? undefined : portal;
  }

  private portal(name: string): Portal {
    const portal = this.find(name);
    if (!portal) throw new SqlError('34000', `portal "${name}" does not exist`);
    return portal;
  }

  private closePortal(name: string): void {
    this.find(name)?.outcome?.cursor?.close();
    this.portals.delete(name);
  }
}

function isUnknownFormat(format: number): boolean {
  return format > 1;
}

function noStatement(name: string): SqlError {
  return new SqlError(
    '26000',
    name === '' ? 'unnamed prepared statement does not exist' : `prepared statement "${name}" does not exist`,
  );
}
