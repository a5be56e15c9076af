import { Action, type Step } from '../../common/link/frames.ts';
import { portalStep } from '../../common/link/steps.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import type { Prepared } from '../catalog/scopes.ts';
import { Effect } from '../planner/effects.ts';
import { eachMessage, Relay } from '../shards/receivers.ts';
import type { Connection } from '../transaction/connection.ts';
import { throwIfFailed } from '../transaction/work.ts';
import { type Answer, type Cursor, OPEN_ONLY, type Outcome } from './attempt.ts';
import { Budget } from './budget.ts';

let portalCount = 0;

export function newPortalName(): string {
  return `tranche portal ${++portalCount}`;
}

/** Makes a step bind a named portal without running it. */
export function opening(step: Step, portal: string): Step {
  return { ...step, actions: Action.parse | Action.bind, portal };
}

/** A portal of one name on some shards, read from one shard after another. */
export class ShardPortals implements Cursor {
  private readonly connection: Connection;
  private readonly prepared: Prepared;
  private readonly portal: string;
  private shards: readonly number[];

  constructor(connection: Connection, prepared: Prepared, portal: string, shards: readonly number[]) {
    this.connection = connection;
    this.prepared = prepared;
    this.portal = portal;
    this.shards = shards;
  }

  async fetch(limit: number, answer: Answer): Promise<Outcome> {
    if (limit === OPEN_ONLY) return { cursor: this };
    const { plan } = this.prepared;
    answer.expect(this.prepared, plan.kind === 'combine');
    const actions = Action.execute | (answer.wantsColumns ? Action.describe : 0);
    const effects = 'reach' in plan ? plan.reach.effects & (Effect.writes | Effect.locksRows) : 0;
    const isOnly = this.shards.length === 1;
    let count = 0;
    for (const shard of this.shards) {
      const relay = new Relay(answer);
      const steps = [portalStep(actions, this.portal, limit === 0 ? 0 : limit - count)];
      throwIfFailed(await this.connection.run(shard, { steps, effects }, relay));
      if (relay.suspended) return { cursor: this };
      this.closeOn(shard);
      if (isOnly) return { tag: relay.tag };
      count += relay.count;
    }
    return { tag: `SELECT ${count}` };
  }

  close(): void {
    for (const shard of this.shards) this.closeOn(shard);
  }

  private closeOn(shard: number): void {
    this.connection.transaction?.members.get(shard)?.deferred.push(portalStep(Action.close, this.portal));
    this.shards = this.shards.filter((other) => other !== shard);
  }
}

/** Keeps the rows past the client's limit, for a statement that has to run to its end at once. */
export class Spool implements Answer, Cursor {
  private readonly answer: Answer;
  private readonly kept: Buffer[] = [];
  private readonly budget = new Budget('the rows that this statement returns');
  private next = 0;
  private tag = '';

  constructor(answer: Answer) {
    this.answer = answer;
  }

  get wantsColumns(): boolean {
    return this.answer.wantsColumns;
  }

  get hasRows(): boolean {
    return this.kept.length > 0;
  }

  expect(prepared: Prepared | undefined, rewritten: boolean): void {
    this.answer.expect(prepared, rewritten);
  }

  columns(message: Buffer): void {
    this.answer.columns(message);
  }

  other(message: Buffer): void {
    this.answer.other(message);
  }

  rows(buffer: Buffer, from: number, to: number): void {
    eachMessage(buffer, from, to, (start, end) => {
      this.budget.spendOnRow(end - start);
      this.kept.push(buffer.subarray(start, end));
    });
  }

  finish(outcome: Outcome, limit: number): Promise<Outcome> {
    if (outcome.cursor) throw new SqlError('XX000', 'a spooled statement was left unfinished');
    this.tag = outcome.tag;
    return this.fetch(limit, this.answer);
  }

  async fetch(limit: number, answer: Answer): Promise<Outcome> {
    if (limit === OPEN_ONLY) return { cursor: this };
    const rows = this.kept.slice(this.next, limit === 0 ? undefined : this.next + limit);
    this.next += rows.length;
    for (const row of rows) answer.rows(row, 0, row.length);
    if (rows.length === limit && limit > 0) return { cursor: this };
    return { tag: this.kept.length > 0 ? this.tag.replace(/\d+$/, String(rows.length)) : this.tag };
  }

  close(): void {
    this.kept.length = 0;
  }
}
