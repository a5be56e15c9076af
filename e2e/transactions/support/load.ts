import type pg from 'pg';
import { Random } from '../../simulation/random.ts';
import { ACCOUNTS, codeOf, type Rig, value } from './rig.ts';

export type Action = (client: pg.Client, random: Random, number: number) => Promise<unknown>;

export const SUM = 'SELECT sum(balance)::int FROM accounts';

export function move(id: number, amount: number): string {
  return `UPDATE accounts SET balance = balance + ${amount} WHERE id = ${id}`;
}

/** Transfers lock their rows in ascending order, so on one server they could not deadlock. */
export function transferSteps(random: Random, size = 2): string[] {
  const ids = new Set<number>();
  while (ids.size < size) ids.add(1 + random.below(ACCOUNTS));
  const amount = 1 + random.below(9);
  return [...ids].sort((a, b) => a - b).map((id, index) => move(id, index === 0 ? amount * (size - 1) : -amount));
}

export async function inTransaction(client: pg.Client, statements: readonly string[], begin = 'BEGIN'): Promise<void> {
  for (const sql of [begin, ...statements, 'COMMIT']) await client.query(sql);
}

export const transfer: Action = (client, random) => inTransaction(client, transferSteps(random, 2 + random.below(2)));

export function summing(sums: unknown[], sql = SUM): Action {
  return async (client) => sums.push(await value(client, sql));
}

export function summingInBlock(sums: unknown[], sql = SUM): Action {
  return async (client) => {
    await client.query('BEGIN');
    sums.push(await value(client, sql));
    await client.query('COMMIT');
  };
}

/** Clients that each repeat an action, on the routers in turn, and keep their errors. */
export class Load {
  readonly errors: { readonly code: string; readonly message: string }[] = [];
  /** How often each client has succeeded. */
  readonly counts: number[];
  private readonly loops: Promise<void>[];
  private running = true;

  constructor(rig: Rig, actions: readonly Action[], seed = 1) {
    this.counts = actions.map(() => 0);
    this.loops = actions.map((action, number) => this.repeat(rig, action, number, new Random(seed * 1000 + number)));
  }

  /** Waits until every client has succeeded so many more times. With `patient`, it waits through errors too. */
  async advance(times: number, patient = false): Promise<void> {
    const goals = this.counts.map((count) => count + times);
    while (this.running && goals.some((goal, number) => (this.counts[number] as number) < goal)) {
      if (!patient && this.errors.length > 0) return;
      await pause();
    }
  }

  async stop(): Promise<Load['errors']> {
    this.running = false;
    await Promise.all(this.loops);
    return this.errors;
  }

  /** Returns the errors. */
  async finish(times: number): Promise<Load['errors']> {
    await this.advance(times);
    return this.stop();
  }

  private async repeat(rig: Rig, action: Action, number: number, random: Random): Promise<void> {
    let client: pg.Client | undefined;
    for (const { round } = rig; this.running && rig.round === round; ) {
      try {
        client ??= await rig.client(number);
        await action(client, random, number);
        this.counts[number] = (this.counts[number] as number) + 1;
      } catch (error) {
        this.errors.push({ code: codeOf(error), message: (error as Error).message });
        await client?.query('ROLLBACK').catch(() => {
          client = undefined;
        });
        await pause();
      }
    }
  }
}

export function times(count: number, action: Action): Action[] {
  return Array.from({ length: count }, () => action);
}

function pause(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, 20));
}
