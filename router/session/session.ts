import type { Logger } from 'pino';
import { NO_TYPES } from '../../common/link/steps.ts';
import { arrayText } from '../../common/sql-text.ts';
import { Backend, TransactionStatus, writeError } from '../../common/wire/backend-messages.ts';
import { Frontend } from '../../common/wire/frontend-messages.ts';
import { HEADER_SIZE, Reader } from '../../common/wire/reader.ts';
import { protocolViolation, SqlError, toSqlError, unsupported } from '../../common/wire/sql-error.ts';
import type { PlanCache } from '../catalog/scopes.ts';
import type { CopySource } from '../executor/copy-in.ts';
import { Executor } from '../executor/executor.ts';
import { bind, type Statement } from '../executor/statement.ts';
import { checkSetting } from '../planner/session.ts';
import { scanStatements } from '../scanner/scanner.ts';
import { Channels } from '../shards/channels.ts';
import type { Shards } from '../shards/shards.ts';
import { Connection } from '../transaction/connection.ts';
import type { Client } from './client.ts';
import { ClientAnswer } from './client-answer.ts';
import { ExtendedProtocol } from './extended.ts';
import { inQueryString } from './positions.ts';
import { Settings, WATCHED_SETTINGS } from './settings.ts';
import type { Login } from './startup.ts';

/** A statement may finish after its client has gone, as in PostgreSQL, but not at any length. */
const ABANDONED_AFTER_MS = 2000;
const MAX_HELD_NOTIFICATIONS = 64 * 2 ** 20;

const READ_SETTINGS = `SELECT name, pg_catalog.current_setting(name, true) FROM pg_catalog.unnest($1::pg_catalog.text[]) name`;

/** One client, from its login to its last message. */
export class Session {
  private readonly client: Client;
  private readonly log: Logger;
  private readonly connection: Connection;
  private readonly executor: Executor;
  private readonly extended: ExtendedProtocol;
  private readonly cancelKey: Buffer;
  /** After an error in the extended protocol, until Sync. */
  private skipping = false;
  /** It has sent ReadyForQuery outside a transaction, and has had no message since. */
  private idle = false;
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
      lost: (cause) => this.terminate(sessionStateLost(cause)),
    });
    this.client = client;
    this.log = log;
    this.cancelKey = cancelKey;
    this.connection = new Connection(channels, settings, { output: (notices) => client.out.bytes(notices) });
    this.executor = new Executor(this.connection, cache, {
      copySource: this.copySource(),
      deallocate: (name) => this.extended.deallocate(name),
    });
    this.extended = new ExtendedProtocol(client, this.executor);
    client.onDrain = channels.resume;
  }

  async run(): Promise<void> {
    const { client, connection } = this;
    let abandonment: NodeJS.Timeout | undefined;
    client.onClose = (): void => {
      abandonment = setInterval(() => connection.channels.cancel(), ABANDONED_AFTER_MS);
    };
    try {
      await this.greet();
      await this.serve();
    } catch (error) {
      this.report(error, 'FATAL');
    } finally {
      client.onClose = (): void => {};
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
    const { rows } = await connection.ask(connection.catalogShard, READ_SETTINGS, [arrayText(WATCHED_SETTINGS)]);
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
      if (this.terminal) throw this.terminal;
      if (client.isBackedUp) await client.drained();
      const message = client.take();
      if (!message) {
        if (client.failure) throw client.failure;
        if (client.ended) return;
        await client.wait();
        continue;
      }
      const type = message[0] as number;
      if (type === Frontend.terminate) return;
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
        return this.query(body.cstring());
      case Frontend.parse:
        return extended.parse(body);
      case Frontend.bind:
        return void extended.bind(body);
      case Frontend.describe:
        return extended.describe(body);
      case Frontend.execute:
        return extended.execute(body);
      case Frontend.close:
        return void extended.close(body);
      case Frontend.flush:
        return void this.client.flush();
      case Frontend.sync:
        this.skipping = false;
        return this.connection.transaction?.implicit
          ? this.connection.commit().then(() => this.ready())
          : void this.ready();
      // What is left of a COPY that has failed.
      case Frontend.copyData:
      case Frontend.copyDone:
      case Frontend.copyFail:
        return undefined;
      case Frontend.functionCall:
        throw unsupported('the fast-path function call is not supported', 'Call the function in a SELECT.');
      default:
        throw protocolViolation(`invalid frontend message type ${type}`);
    }
  }

  private async query(sql: string): Promise<void> {
    const { client, connection, executor, extended } = this;
    extended.dropUnnamed();
    const statements = scanStatements(sql).map((scanned): Statement => ({ scanned, types: NO_TYPES, named: false }));
    if (statements.length === 0) client.out.begin(Backend.emptyQuery).end();
    let current: Statement | undefined;
    try {
      // A syntax error anywhere in the string stops all of it.
      if (statements.length > 1) for (current of statements) executor.preparer.checkSyntax(current);
      if (extended.hasPortals) await extended.openPortals();
      for (current of statements) {
        const outcome = await executor.execute(
          bind(current),
          new ClientAnswer(client, true),
          0,
          statements.length > 1 ? 'string' : 'alone',
        );
        if (current === statements.at(-1) && connection.transaction?.implicit) await connection.commit();
        if (!outcome.cursor) client.out.begin(Backend.commandComplete).cstring(outcome.tag).end();
        client.flushIfLarge();
      }
    } catch (error) {
      throw current ? inQueryString(error, sql, current.scanned) : error;
    }
    this.ready();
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
    this.extended.dropEndedPortals();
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

  private copySource(): CopySource {
    const { client } = this;
    const take = (): Buffer | null | undefined => {
      let message = client.take();
      while (message?.[0] === Frontend.flush || message?.[0] === Frontend.sync) message = client.take();
      if (this.terminal) throw this.terminal;
      if (!message && client.ended)
        throw client.failure ?? protocolViolation('unexpected EOF on client connection during COPY');
      if (!message || message[0] === Frontend.copyData) return message?.subarray(HEADER_SIZE);
      if (message[0] === Frontend.copyDone) return null;
      if (message[0] === Frontend.copyFail)
        throw new SqlError('57014', `COPY from stdin failed: ${Reader.body(message).cstring()}`);
      throw protocolViolation(`unexpected message type 0x${message.toString('hex', 0, 1)} during COPY from stdin`);
    };
    return { take, wait: () => client.wait(), wake: () => client.wake() };
  }
}

export function shuttingDown(): SqlError {
  return new SqlError('57P01', 'terminating connection because the router is shutting down');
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
