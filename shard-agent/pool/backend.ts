import { connect, type Socket } from 'node:net';
import { Action, type Step } from '../../common/link/frames.ts';
import { STARTED_SIGNAL } from '../../common/link/steps.ts';
import { retryable } from '../../common/transactions/errors.ts';
import { Backend as Message, readError, TransactionStatus } from '../../common/wire/backend-messages.ts';
import { Framer, LARGEST_MESSAGE } from '../../common/wire/framer.ts';
import { Frontend, Opening, Target } from '../../common/wire/frontend-messages.ts';
import { HEADER_SIZE, messageEnd, Reader } from '../../common/wire/reader.ts';
import type { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { PreparedStatements } from './prepared-statements.ts';

export interface Login {
  readonly socketPath: string;
  readonly database: string;
  readonly user: string;
}

/** Follows one request. */
export interface Listener {
  /** Whole messages that the router should see. */
  output(buffer: Buffer, from: number, to: number): void;
  /** A step that is not silent was bound. */
  bound?(): void;
  /** A step that is not silent has begun to answer, or says that it has started. Comes before that output. */
  answering?(): void;
  /** PostgreSQL owes nothing more, or the backend is gone. */
  finished(error: SqlError | undefined): void;
}

export interface RequestOptions {
  /** Whether steps may use prepared statements. */
  readonly keep?: boolean;
  /** Makes PostgreSQL report the last Bind before it executes. */
  readonly reportBind?: boolean;
  /** The last step is a COPY FROM STDIN, which `endCopy` finishes. */
  readonly copyIn?: boolean;
}

/** A client would take these SQLSTATEs for the end of its own connection. */
const SERVER_GONE = /^57P0[12]$/;

/** Shared by all backends, since each request is written and taken in one go. */
const out = new Writer(64 * 1024);

/** One connection to PostgreSQL. It tracks every reply that it is owed, and passes rows on without decoding them. */
export class Backend {
  readonly statements = new PreparedStatements();
  pid = 0;
  status: number = TransactionStatus.idle;
  alive = true;
  /** PostgreSQL reported a changed setting during the last request. */
  settingsChanged = false;
  /** A cancel cut the last request's wait for the standby short, so its commit may be on this server alone. */
  skippedStandby = false;
  /** Hears notifications and the loss of the connection between requests. */
  idleListener: Listener | undefined;
  private readonly socket: Socket;
  private readonly socketPath: string;
  private readonly framer = new Framer(LARGEST_MESSAGE);
  private cancelSecret: Buffer = Buffer.alloc(0);
  private listener: Listener | undefined;
  private error: SqlError | undefined;
  private steps: readonly Step[] = [];
  /** The steps that the next BindComplete, and the next row or command tag, belong to. */
  private binding = 0;
  private executing = 0;
  private copying = false;

  static open(login: Login): Promise<Backend> {
    return new Promise((resolve, reject) => {
      const backend: Backend = new Backend(login, {
        output: () => {},
        finished: (error) => (error ? reject(error) : resolve(backend)),
      });
    });
  }

  private constructor({ socketPath, database, user }: Login, listener: Listener) {
    this.socketPath = socketPath;
    this.listener = listener;
    this.socket = connect(socketPath);
    this.socket.on('data', (chunk: Buffer) => this.receive(chunk));
    this.socket.on('error', () => this.destroy());
    this.socket.on('close', () => this.destroy());
    out.beginUntyped().int32(Opening.version3).cstring('user').cstring(user).cstring('database').cstring(database);
    this.socket.write(out.byte(0).end().take());
  }

  request(steps: readonly Step[], listener: Listener, options: RequestOptions = {}): void {
    this.listener = listener;
    if (!this.alive) {
      this.finish(backendLost());
      return;
    }
    this.steps = steps;
    this.binding = this.next(-1, Action.bind);
    this.executing = this.next(-1, Action.execute);
    this.copying = options.copyIn === true;
    this.settingsChanged = this.skippedStandby = false;
    for (const name of this.statements.evicted.splice(0)) {
      out.begin(Frontend.close).byte(Target.statement).cstring(name).end();
    }
    for (const step of steps) this.encode(step, options);
    // PostgreSQL ignores a Sync during COPY but not after an early error, so none is sent until the COPY is over.
    out.begin(this.copying ? Frontend.flush : Frontend.sync).end();
    this.socket.write(out.take());
  }

  /** Runs steps whose output nobody needs. */
  run(steps: readonly Step[]): Promise<void> {
    return new Promise((resolve, reject) =>
      this.request(steps, { output: () => {}, finished: (error) => (error ? reject(error) : resolve()) }),
    );
  }

  copyData(data: Buffer, written: () => void): void {
    if (this.copying) this.socket.write(out.begin(Frontend.copyData).bytes(data).end().take(), written);
    else written();
  }

  endCopy(failure?: string): void {
    if (!this.copying) return;
    this.copying = false;
    if (failure === undefined) out.begin(Frontend.copyDone).end();
    else out.begin(Frontend.copyFail).cstring(failure).end();
    this.socket.write(out.begin(Frontend.sync).end().take());
  }

  setPaused(paused: boolean): void {
    if (paused) this.socket.pause();
    else this.socket.resume();
  }

  /** Resolves once the backend has been signalled, after which the cancel can hit no later statement. */
  cancel(): Promise<void> {
    const packet = out.beginUntyped().int32(Opening.cancel).int32(this.pid).bytes(this.cancelSecret).end().take();
    return new Promise((resolve) => {
      const socket = connect(this.socketPath).setTimeout(5000, () => {
        this.destroy();
        socket.destroy();
      });
      socket.on('error', () => {}).on('close', resolve);
      socket.resume().write(packet);
    });
  }

  destroy(): void {
    if (!this.alive) return;
    this.alive = false;
    if (!this.listener) this.socket.write(out.begin(Frontend.terminate).end().take());
    this.socket.destroy();
    this.status = TransactionStatus.idle;
    const isOwnFault = this.error && !SERVER_GONE.test(this.error.code);
    const error = isOwnFault ? this.error?.with({ severity: 'ERROR' }) : backendLost(this.error);
    if (this.listener) this.finish(error);
    else this.idleListener?.finished(error);
  }

  private encode(step: Step, { keep = false, reportBind = false }: RequestOptions): void {
    const { actions, portal } = step;
    const kept = keep && (actions & Action.keep) !== 0;
    let name = kept ? this.statements.find(step) : undefined;
    if (actions & Action.parse && name === undefined) {
      name = this.statements.add(step, kept);
      out.begin(Frontend.parse).cstring(name).cstring(step.sql).int16(step.types.length);
      for (const type of step.types) out.int32(type);
      out.end();
    }
    if (actions & Action.bind) {
      out
        .begin(Frontend.bind)
        .cstring(portal)
        .cstring(name ?? '')
        .bytes(step.binding)
        .end();
      if (reportBind && !(actions & Action.silent)) out.begin(Frontend.flush).end();
    }
    if (actions & Action.describe) {
      const ofStatement = (actions & (Action.parse | Action.bind)) === Action.parse;
      out.begin(Frontend.describe).byte(ofStatement ? Target.statement : Target.portal);
      out.cstring(ofStatement ? (name ?? '') : portal).end();
    }
    if (actions & Action.execute) out.begin(Frontend.execute).cstring(portal).int32(step.maxRows).end();
    if (actions & Action.close) out.begin(Frontend.close).byte(Target.portal).cstring(portal).end();
  }

  private next(after: number, action: number): number {
    let index = after + 1;
    while (index < this.steps.length && !((this.steps[index] as Step).actions & action)) index++;
    return index;
  }

  private isSilent(index: number): boolean {
    return ((this.steps[index]?.actions ?? 0) & Action.silent) !== 0;
  }

  private receive(chunk: Buffer): void {
    const messages = this.framer.push(chunk);
    if (!messages) return;
    let from = 0;
    for (let at = 0; at < messages.length; ) {
      const end = messageEnd(messages, at);
      const isLast = messages[at] === Message.readyForQuery;
      if (isLast || !this.passesOn(messages, at)) {
        if (from < at) (this.listener ?? this.idleListener)?.output(messages, from, at);
        from = end;
      }
      if (isLast) {
        this.status = messages[at + HEADER_SIZE] as number;
        this.finish(this.error);
      }
      at = end;
    }
    if (from < messages.length) (this.listener ?? this.idleListener)?.output(messages, from, messages.length);
  }

  private passesOn(messages: Buffer, at: number): boolean {
    const type = messages[at];
    switch (type) {
      case Message.commandComplete:
      case Message.emptyQuery:
      case Message.portalSuspended:
      case Message.dataRow:
      case Message.copyInResponse:
      case Message.copyOutResponse: {
        const silent = this.isSilent(this.executing);
        if (type === Message.commandComplete || type === Message.emptyQuery || type === Message.portalSuspended) {
          this.executing = this.next(this.executing, Action.execute);
        }
        if (!silent) this.listener?.answering?.();
        return !silent;
      }
      case Message.parseComplete:
        this.statements.confirm();
        return false;
      case Message.bindComplete:
        if (!this.isSilent(this.binding)) this.listener?.bound?.();
        this.binding = this.next(this.binding, Action.bind);
        return false;
      case Message.error:
        this.error ??= readError(Reader.body(messages, at));
        this.endCopy('the statement failed');
        return false;
      case Message.notice:
        return this.passesOnNotice(readError(Reader.body(messages, at)));
      case Message.notification:
        this.idleListener?.output(messages, at, messageEnd(messages, at));
        return false;
      case Message.parameterStatus:
        this.settingsChanged = true;
        return false;
      case Message.backendKeyData: {
        const body = Reader.body(messages, at);
        this.pid = body.int32();
        this.cancelSecret = Buffer.from(body.rest());
        return false;
      }
      default:
        return type !== Message.closeComplete && type !== Message.authentication;
    }
  }

  private passesOnNotice({ code, fields }: SqlError): boolean {
    if (code === STARTED_SIGNAL) this.listener?.answering?.();
    else if (fields.others?.R === 'SyncRepWaitForLSN') this.skippedStandby = true;
    // PostgreSQL warns its backends' clients when it is about to go down.
    else return !SERVER_GONE.test(code);
    return false;
  }

  private finish(error: SqlError | undefined): void {
    const { listener } = this;
    this.listener = this.error = undefined;
    this.copying = false;
    this.statements.dropUnconfirmed();
    listener?.finished(error);
  }
}

function backendLost(cause?: SqlError): SqlError {
  return retryable("the connection to a shard's PostgreSQL was lost").with({ detail: cause?.message });
}
