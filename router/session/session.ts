import type { Logger } from 'pino';
import { NO_TYPES } from '../../common/link/steps.ts';
import { arrayText } from '../../common/sql-text.ts';
import { Backend, TransactionStatus, writeError } from '../../common/wire/backend-messages.ts';
import { Frontend } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import { cancelledByUser, protocolViolation, SqlError, toSqlError, unsupported } from '../../common/wire/sql-error.ts';
import type { PlanCache } from '../catalog/scopes.ts';
import { Executor } from '../executor/executor.ts';
import { bind, type Statement } from '../executor/statement.ts';
import { checkSetting } from '../planner/session.ts';
import { Channels } from '../shards/channels.ts';
import type { Shards } from '../shards/shards.ts';
import { Connection } from '../transaction/connection.ts';
import type { Client } from './client.ts';
import { ClientAnswer } from './client-answer.ts';
import { copySourceOf } from './copy-source.ts';
import { ExtendedProtocol } from './extended.ts';
import { Portals } from './portals.ts';
import { PreparedStatements } from './prepared-statements.ts';
import { inQueryString, statementsOf } from './query-string.ts';
import { Settings, WATCHED_SETTINGS } from './settings.ts';
import type { Login } from './startup.ts';

/** A statement may finish after its client has gone, as in PostgreSQL, but not at any length. */
const ABANDONED_AFTER_MS = 2000;
const INVALID_AUTHORIZATION = '28000';
const MAX_HELD_NOTIFICATIONS = 64 * 2 ** 20;

const SESSION_MESSAGES: ReadonlySet<number> = new Set(
  Object.values(Frontend).filter((type) => type !== Frontend.password),
);

const READ_SETTINGS = `SELECT name, pg_catalog.current_setting(name, true) FROM pg_catalog.unnest($1::pg_catalog.text[]) name`;

/** One client, from its login to its last message. */
export class Session {
  private readonly client: Client;
  private readonly log: Logger;
  private readonly connection: Connection;
  private readonly executor: Executor;
  private readonly statements = new PreparedStatements();
  private readonly portals: Portals;
  private readonly extended: ExtendedProtocol;
  private readonly cancelKey: Buffer;
  /** After an error in the extended protocol, until Sync. */
  private skipping = false;
  /** It has sent ReadyForQuery outside a transaction, and has had no message since. */
  private idle = false;
  /** Whether a statement has started since the session last waited, and whether a CancelRequest came after that. */
  private progress: 'none' | 'started' | 'cancelled' = 'none';
  private notifications: Buffer[] = [];
  private notificationBytes = 0;
  private terminal: SqlError | undefined;
  private draining = false;

  constructor(client: Client, login: Login, shards: Shards, cache: PlanCache, log: Logger) {
    const { database, user, cancelKey } = login;
    const settings = new Settings({ database, user, cancelKey: cancelKey.toString('hex') }, login.settings);
    const channels = new Channels(shards, {
      identity: () => settings.identity,
      isBackedUp: () => client.isBackedUp,
      notified: (message) => this.notify(message),
      cancelled: () => this.noteCancel(),
      lost: (cause) => this.terminate(cause.code === INVALID_AUTHORIZATION ? cause : sessionStateLost(cause)),
    });
    this.client = client;
    this.log = log;
    this.cancelKey = cancelKey;
    this.connection = new Connection(channels, settings, { output: (notices) => client.out.bytes(notices) });
    this.executor = new Executor(this.connection, cache, {
      copySource: copySourceOf(client, () => this.proceed()),
      deallocate: (name) => this.statements.deallocate(name),
    });
    this.portals = new Portals(client, this.executor);
    this.extended = new ExtendedProtocol(client, this.executor, this.statements, this.portals);
    client.onDrain = channels.resume;
  }

  async run(): Promise<void> {
    const { client, connection } = this;
    let abandonment: NodeJS.Timeout | undefined;
    client.onGone = (): void => {
      abandonment ??= setInterval(() => this.terminate(clientGone()), ABANDONED_AFTER_MS);
    };
    try {
      await this.greet();
      await this.serve();
    } catch (error) {
      this.report(error, 'FATAL');
    } finally {
      client.onGone = (): void => {};
      clearInterval(abandonment);
      client.close();
      connection.transaction?.releaseSnapshots();
      connection.channels.close();
    }
  }

  /** Ends the session as soon as it is outside a transaction. */
  drain(): void {
    this.draining = true;
    if (this.idle) this.terminate(shuttingDown());
  }

  terminate(cause: SqlError): void {
    this.terminal ??= cause;
    this.connection.channels.cancel();
    this.client.wake();
  }

  /** The first backend is also where PostgreSQL checks the database, the role and the settings. */
  private async greet(): Promise<void> {
    const { connection, client } = this;
    const { rows } = await connection.ask(undefined, READ_SETTINGS, [arrayText(WATCHED_SETTINGS)]);
    const initial = new Map(
      rows.flatMap(([name, value]) => (name && typeof value === 'string' ? [[name, value] as const] : [])),
    );
    for (const [name, value] of initial) checkSetting(name, value);
    connection.settings.start(initial);
    this.reportSettings();
    client.out.begin(Backend.backendKeyData).bytes(this.cancelKey).end();
    this.ready();
  }

  private async serve(): Promise<void> {
    const { client } = this;
    for (;;) {
      if (client.isBackedUp) await this.catchUp();
      if (this.terminal) throw this.terminal;
      const message = client.take();
      if (!message) {
        if (client.failure) throw client.failure;
        if (client.ended) return;
        this.progress = 'none';
        await client.wait();
        continue;
      }
      const type = message[0] as number;
      if (type === Frontend.terminate) return;
      if (!SESSION_MESSAGES.has(type)) throw protocolViolation(`invalid frontend message type ${type}`);
      if (this.skipping && type !== Frontend.sync) continue;
      this.idle = false;
      try {
        const handling = this.handle(type, Reader.body(message));
        if (handling) await handling;
        client.flushIfLarge();
      } catch (error) {
        await this.recover(error, type);
      }
    }
  }

  private handle(type: number, body: Reader): Promise<void> | undefined {
    const { extended } = this;
    switch (type) {
      case Frontend.query:
        return this.query(body);
      case Frontend.parse:
        return extended.parse(body);
      case Frontend.bind:
        return void extended.bind(body);
      case Frontend.describe:
        return extended.describe(body);
      case Frontend.execute:
        this.proceed();
        return extended.execute(body);
      case Frontend.close:
        return void extended.close(body);
      case Frontend.flush:
        body.end();
        return void this.client.flush();
      case Frontend.sync:
        this.skipping = false;
        body.end();
        return this.connection.transaction?.implicit
          ? this.connection.commit().then(() => this.ready())
          : void this.ready();
      case Frontend.functionCall:
        throw unsupported('the fast-path function call is not supported', 'Call the function in a SELECT.');
      // What is left of a COPY that has failed.
      default:
        return undefined;
    }
  }

  private async query(body: Reader): Promise<void> {
    const { client, connection, executor, portals } = this;
    const sql = body.cstring();
    body.end();
    this.statements.close('');
    const statements = statementsOf(sql).map((scanned): Statement => ({ scanned, types: NO_TYPES, named: false }));
    const company = statements.length > 1 ? 'string' : 'alone';
    let current: Statement | undefined;
    try {
      // A syntax error anywhere in the string stops all of it.
      if (statements.length > 1) for (current of statements) executor.preparer.checkSyntax(current);
      for (current of statements) {
        if (client.isBackedUp) await this.catchUp();
        this.proceed();
        const before = connection.transaction;
        if (portals.size > 0) await portals.precedeQuery(current);
        const outcome = await executor.execute(bind(current), new ClientAnswer(client, true), 0, company);
        if (outcome.cursor) throw new Error('a simple query was left unfinished');
        if (portals.size > 0) portals.follow(outcome.tag, before);
        if (current === statements.at(-1) && connection.transaction?.implicit) await connection.commit();
        client.out.begin(Backend.commandComplete).cstring(outcome.tag).end();
        client.flushIfLarge();
      }
    } catch (error) {
      throw current ? inQueryString(error, sql, current.scanned) : error;
    }
    if (statements.length === 0) {
      if (connection.transaction?.implicit) await connection.commit();
      client.out.begin(Backend.emptyQuery).end();
    }
    this.ready();
  }

  private async catchUp(): Promise<void> {
    while (this.client.isBackedUp && !this.terminal) await this.client.drained();
  }

  /** The agents stop what is running. A string, a pipeline or a COPY may be between two runs just then. */
  private noteCancel(): void {
    if (this.progress === 'started') this.progress = 'cancelled';
  }

  /** Throws if the session's work must stop. */
  private proceed(): void {
    if (this.terminal) throw this.terminal;
    if (this.progress === 'cancelled') throw cancelledByUser();
    this.progress = 'started';
  }

  private async recover(error: unknown, type: number): Promise<void> {
    if (this.terminal) throw this.terminal;
    // A shard's FATAL ends only its own backend.
    if (error instanceof SqlError && error.fields.severity === 'FATAL' && !error.fields.others) throw error;
    await this.connection.fail();
    this.report(error, 'ERROR');
    if (type === Frontend.query || type === Frontend.sync || type === Frontend.functionCall) this.ready();
    else {
      this.skipping = true;
      this.client.flush();
    }
  }

  private report(error: unknown, severity: string): void {
    if (!(error instanceof SqlError)) this.log.error({ err: error }, 'a session failed unexpectedly');
    writeError(this.client.out, toSqlError(error).with({ severity }));
  }

  private reportSettings(): void {
    for (const [name, value] of this.connection.settings.takeReports()) {
      this.client.out.begin(Backend.parameterStatus).cstring(name).cstring(value).end();
    }
  }

  private ready(): void {
    const { transaction } = this.connection;
    const { out } = this.client;
    this.progress = 'none';
    if (!transaction) this.portals.forget();
    this.reportSettings();
    this.idle = !transaction;
    if (this.idle && this.notifications.length > 0) this.sendNotifications();
    const status = transaction ? (transaction.failed ? 'failed' : 'open') : 'idle';
    out.begin(Backend.readyForQuery).byte(TransactionStatus[status]).end();
    this.client.flush();
    if (this.idle && this.draining) this.terminate(shuttingDown());
  }

  /** As in PostgreSQL, notifications are delivered only between transactions. */
  private notify(message: Buffer): void {
    this.notifications.push(Buffer.from(message));
    this.notificationBytes += message.length;
    if (this.notificationBytes > MAX_HELD_NOTIFICATIONS) {
      this.terminate(new SqlError('54000', 'too many notifications arrived during one transaction'));
    }
    if (!this.idle) return;
    this.sendNotifications();
    this.client.flush();
  }

  private sendNotifications(): void {
    for (const message of this.notifications) this.client.out.bytes(message);
    this.notifications = [];
    this.notificationBytes = 0;
  }
}

export function shuttingDown(): SqlError {
  return new SqlError('57P01', 'terminating connection because the router is shutting down');
}

function clientGone(): SqlError {
  return new SqlError('08006', 'connection to client lost');
}

function sessionStateLost(cause: SqlError): SqlError {
  return new SqlError(
    '57P01',
    'terminating connection because its temporary tables, advisory locks or LISTEN were lost',
    {
      detail: cause.message,
    },
  );
}
