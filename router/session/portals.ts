import { SqlError, unsupported } from '../../common/wire/sql-error.ts';
import { OPEN_ONLY, type Outcome } from '../executor/attempt.ts';
import type { Executor } from '../executor/executor.ts';
import type { Bound, Statement } from '../executor/statement.ts';
import type { Transaction } from '../transaction/transaction.ts';
import type { Client } from './client.ts';
import { ClientAnswer } from './client-answer.ts';
import type { Parsed } from './prepared-statements.ts';

const MAX_PORTALS = 10_000;
const MAX_PARAMETER_MIB = 512;

export interface Portal {
  readonly parsed: Parsed;
  /** Unset for an empty query. */
  readonly bound: Bound | undefined;
  /** Its description goes out with its first Execute. */
  owesColumns: boolean;
  /** It has started and not succeeded, and so must never run again. */
  failed: boolean;
  outcome: Outcome | undefined;
  /** Where the first savepoint that is younger than it stands in the transaction's history. */
  savepoint: number | undefined;
}

export function noPortal(name: string): SqlError {
  return new SqlError('34000', `portal "${name}" does not exist`);
}

function isSelect({ statement }: Bound): boolean {
  const plan = statement.prepared?.plan;
  return plan?.kind === 'scan' || plan?.kind === 'combine' || (plan?.kind === 'route' && plan.isSelect);
}

function lastSavepoint({ history }: Transaction): number {
  const name = history.lastSavepoint;
  return name === undefined ? -1 : history.find(name);
}

/** A session's portals, each of which lasts as long as the transaction or savepoint that it was bound in. */
export class Portals {
  private readonly client: Client;
  private readonly executor: Executor;
  private readonly portals = new Map<string, Portal>();
  private bytes = 0;

  constructor(client: Client, executor: Executor) {
    this.client = client;
    this.executor = executor;
  }

  get size(): number {
    return this.portals.size;
  }

  find(name: string): Portal | undefined {
    return this.portals.get(name);
  }

  add(name: string, parsed: Parsed, bound: Bound | undefined): void {
    if (name === '') this.close(name);
    else if (this.portals.has(name) || this.executor.connection.transaction?.cursors.has(name)) {
      throw new SqlError('42P03', `cursor "${name}" already exists`);
    }
    const bytes = this.bytes + name.length + (bound?.encoded.length ?? 0);
    if (this.portals.size >= MAX_PORTALS || bytes > MAX_PARAMETER_MIB * 2 ** 20) {
      const limit = `${MAX_PORTALS} portals, with ${MAX_PARAMETER_MIB} MiB of parameters`;
      throw new SqlError('54000', `a session can have at most ${limit}`);
    }
    this.bytes = bytes;
    this.portals.set(name, {
      parsed,
      bound,
      owesColumns: false,
      failed: false,
      outcome: undefined,
      savepoint: undefined,
    });
  }

  close(name: string): void {
    const portal = this.portals.get(name);
    if (!portal) return;
    portal.outcome?.cursor?.close();
    this.bytes -= name.length + (portal.bound?.encoded.length ?? 0);
    this.portals.delete(name);
  }

  /** Their transaction has ended, and the shards have dropped their parts. */
  forget(): void {
    if (this.portals.size > 0) this.portals.clear();
    this.bytes = 0;
  }

  /** PostgreSQL fixes a SELECT's snapshot at Bind. Here that can wait until another statement is about to run. */
  async precede(statement: Statement, running?: Portal): Promise<void> {
    const { executor } = this;
    const plan = executor.sessionPlan(statement);
    if (plan?.kind === 'cursor' && plan.name !== undefined && this.portals.has(plan.name)) {
      throw unsupported(
        `portal "${plan.name}" was made by a Bind message, so FETCH, MOVE and CLOSE cannot use it`,
        'Fetch from it with Execute, or make it with DECLARE.',
      );
    }
    if (plan?.kind === 'end' || (plan?.kind === 'savepoint' && plan.verb === 'ROLLBACK')) return;
    for (const portal of this.portals.values()) {
      if (portal === running || portal.outcome || portal.failed || !portal.bound || !isSelect(portal.bound)) continue;
      portal.failed = true;
      portal.outcome = await executor.execute(
        portal.bound,
        new ClientAnswer(this.client, false),
        OPEN_ONLY,
        'pipeline',
      );
      portal.failed = false;
    }
  }

  /** A simple query takes the unnamed portal's place, unless its transaction has failed. */
  precedeQuery(statement: Statement): Promise<void> {
    this.executor.sessionPlan(statement);
    this.close('');
    return this.precede(statement);
  }

  /** Follows a statement that started in transaction `before`, and ended with this tag. */
  follow(tag: string, before: Transaction | undefined): void {
    const { transaction } = this.executor.connection;
    if (tag === 'CLOSE CURSOR ALL') for (const name of this.portals.keys()) this.close(name);
    else if (tag === 'COMMIT' || tag === 'ROLLBACK' || tag === 'DISCARD ALL') {
      if (transaction && transaction === before) this.rolledBackTo(lastSavepoint(transaction));
      else this.forget();
    } else if (transaction && (tag === 'SAVEPOINT' || tag === 'RELEASE')) {
      const last = lastSavepoint(transaction);
      for (const portal of this.portals.values()) {
        if (tag === 'SAVEPOINT') portal.savepoint ??= last;
        else if ((portal.savepoint ?? last) > last) portal.savepoint = undefined;
      }
    }
  }

  private rolledBackTo(target: number): void {
    for (const [name, { savepoint }] of this.portals)
      if (savepoint === undefined || savepoint > target) this.close(name);
  }
}
