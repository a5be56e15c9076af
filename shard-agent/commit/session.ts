import { outcomeUnknown, retryable } from '../../common/transactions/errors.ts';
import { type Access, accumulate, type Footprint } from '../../common/transactions/footprint.ts';
import { DONE, failed, type Reply, type SessionRequest } from '../../common/transactions/messages.ts';
import { type Gid, parseGid, type TransactionId } from '../../common/transactions/names.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { ArmedCut, VOID } from '../gate/armed-cut.ts';
import type { Owner, Pass } from '../gate/parties.ts';
import type { Lead } from './lead.ts';
import type { Participant } from './participant.ts';
import type { SqlStatement } from './store.ts';
import type { OpenTransaction, Term } from './term.ts';

/** What a client's channel does for its session. */
export interface SessionPorts {
  readonly database: string;
  /** The backend that the channel holds now. */
  pid(): number | undefined;
  /** Runs the statements on that backend in one round trip. Rejects with the first error, or if it has none. */
  run(statements: readonly SqlStatement[]): Promise<void>;
  /** Starts the statement that a cut is for, and resolves once its snapshot is fixed. */
  takeSnapshot(): Promise<void>;
  /** Makes the running statement fail with this error, unless it finishes first. */
  interrupt(error: SqlError): void;
  /** Whether the running statement should be a deadlock's victim before any other. */
  givesWay?(): boolean;
}

export interface Serving {
  readonly term: Term;
  readonly lead: Lead;
  readonly participant: Participant;
}

/** One client's statements and transactions on this shard. */
export class Session implements Owner {
  readonly #ports: SessionPorts;
  readonly #serving: () => Serving;
  #transaction: OpenTransaction | undefined;
  #leading: { readonly gid: Gid; readonly lead: Lead } | undefined;
  #cut: ArmedCut | undefined;
  #requests: Promise<unknown> = Promise.resolve();
  #closed = false;

  /** `serving` throws while the shard does not serve. */
  constructor(ports: SessionPorts, serving: () => Serving) {
    this.#ports = ports;
    this.#serving = serving;
  }

  get transactionId(): TransactionId | undefined {
    return this.#transaction?.id;
  }

  interrupt(error: SqlError): void {
    this.#ports.interrupt(error);
  }

  /** Precedes a transaction's first statement on this shard. */
  begin(id: TransactionId): void {
    this.end();
    const { term, lead } = this.#serving();
    const ports = this.#ports;
    const transaction: OpenTransaction = {
      id,
      database: ports.database,
      writes: [],
      term,
      refusedUpTo: lead.refusedUpTo,
      rounds: 0,
      givesWay: () => ports.givesWay?.() ?? false,
      backend: () => ({ pid: ports.pid(), run: (statements) => ports.run(statements) }),
      interrupt: (error) => ports.interrupt(error),
      rollBack: () => void this.#inTurn(() => (this.#transaction === transaction ? this.#abort() : DONE)),
    };
    this.#transaction = transaction;
    term.open.set(id, transaction);
  }

  /** A statement outside a cut: in the open transaction, or else in autocommit. */
  statement(footprint: Footprint): Pass {
    if (!this.#transaction) return this.#serving().term.gate.statement(this, footprint, true);
    this.#noteWrites(footprint.accesses);
    return this.#open().term.gate.statement(this, footprint, false);
  }

  /** The COMMIT of a transaction that wrote on no other shard. */
  localCommit(): Pass {
    const { term, writes } = this.#open();
    return term.gate.localCommit(this, writes);
  }

  /** The backend has left the transaction. */
  end(): void {
    const transaction = this.#transaction;
    this.#leading?.lead.withdraw(this.#leading.gid);
    this.#leading = undefined;
    this.#transaction = undefined;
    if (transaction?.term.open.get(transaction.id) === transaction) transaction?.term.open.delete(transaction.id);
  }

  /** Never rejects. */
  handle(request: SessionRequest): Promise<Reply> {
    return this.#inTurn(() => this.#step(request));
  }

  /** Resolves once the session has stopped using the backend, whose transaction the channel must then roll back. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#cut?.disarm();
    await this.#requests;
    this.end();
  }

  #inTurn(step: () => Reply | Promise<Reply>): Promise<Reply> {
    const reply = this.#requests.then(step).catch(failed);
    this.#requests = reply;
    return reply;
  }

  #step(request: SessionRequest): Reply | Promise<Reply> {
    if (this.#closed) throw new SqlError('08006', 'the session is closed');
    const { term, lead, participant } = this.#serving();
    switch (request.kind) {
      case 'check':
        return term.ports.store.check(this.#open().backend()).then(() => DONE);
      case 'commit':
        return this.#commitLocally();
      case 'abort':
        return Promise.all([this.#abort(), request.gid && participant.abort(request.gid)]).then(() => DONE);
      case 'prepare':
        term.ceiling.keepAhead();
        if (parseGid(request.gid).lead === term.ports.shard) return this.#register(lead, request.gid);
        return this.#prepare(participant, request.gid);
      case 'decide':
        return lead.decide(request).finally(() => this.end());
      case 'arm':
        term.ceiling.keepAhead();
        this.#noteWrites(request.accesses);
        this.#cut?.disarm();
        this.#cut = new ArmedCut(term.gate, request.cut, request.accesses);
        return this.#cut.reply;
      case 'snap':
        if (this.#cut?.id !== request.cut) return VOID;
        return this.#cut.snap(request.time, () => this.#ports.takeSnapshot().then(() => undefined));
      case 'disarm':
        this.#cut?.disarm();
        return DONE;
    }
  }

  #register(lead: Lead, gid: Gid): Reply {
    const time = lead.register(this.#open(), gid);
    this.#leading = { gid, lead };
    return { kind: 'time', time };
  }

  async #prepare(participant: Participant, gid: Gid): Promise<Reply> {
    try {
      return { kind: 'time', time: await participant.prepare(this.#open(), gid) };
    } finally {
      this.end();
    }
  }

  async #commitLocally(): Promise<Reply> {
    const transaction = this.#open();
    const { store, shard } = transaction.term.ports;
    const backend = transaction.backend();
    const pass = this.localCommit();
    try {
      const refusal = await new Promise((release) => pass.wait(release));
      if (refusal) throw refusal;
      await store.commit(backend);
      return DONE;
    } catch (error) {
      // Only a backend that outlived the error shows that the error was its own.
      throw await store.rollback(backend).then(
        () => error,
        () => outcomeUnknown(shard),
      );
    } finally {
      pass.end();
      this.end();
    }
  }

  async #abort(): Promise<Reply> {
    const transaction = this.#transaction;
    this.end();
    // A backend that cannot be told rolls back as it exits.
    await transaction?.term.ports.store.rollback(transaction.backend()).catch(() => {});
    return DONE;
  }

  #noteWrites(accesses: readonly Access[]): void {
    const writes = this.#transaction?.writes;
    if (writes) for (const access of accesses) if (access.write) accumulate(writes, access);
  }

  #open(): OpenTransaction {
    if (this.#transaction && !this.#transaction.term.ended) return this.#transaction;
    throw retryable('the transaction is no longer open on one of its shards');
  }
}
