import { VirtualTime } from '../../common/clock/testing/virtual-time.ts';
import { SECOND } from '../../common/clock/time.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Client } from './client.ts';
import { type Build, Group, type GroupSize, type Router } from './group.ts';
import { History } from './history.ts';
import { LinkLost } from './link.ts';
import { Random } from './random.ts';

/** A group, its clients' history, and the checks on both. Everything in it follows from the seed. */
export class World {
  readonly time = new VirtualTime();
  readonly history = new History();
  readonly random: Random;
  readonly group: Group;
  /** How each request ended: `ok`, a SQLSTATE, or `lost` with its link. */
  readonly endings: string[] = [];
  delay: () => number = () => 100;
  readonly #running = new Set<{ readonly router: Router }>();

  constructor(seed: number, build: Build, size: GroupSize) {
    this.random = new Random(seed);
    this.group = new Group({ time: this.time, random: this.random, delay: () => this.delay() }, build, size);
  }

  async start(): Promise<this> {
    await this.time.run(SECOND, () => this.group.agents.every((agent) => agent.serving));
    return this;
  }

  /** Never settles if the router is killed. */
  async request(router: Router, work: (client: Client) => Promise<void>): Promise<string> {
    const client = new Client(router, this.history);
    const running = { router };
    this.#running.add(running);
    const ending = await work(client).then(
      () => 'ok',
      (error) => (error instanceof SqlError ? error.code : error instanceof LinkLost ? 'lost' : String(error)),
    );
    client.close();
    this.#running.delete(running);
    this.endings.push(ending);
    return ending;
  }

  /** What is still waiting, locked or held. */
  unfinished(): string | undefined {
    const { databases, agents } = this.group;
    if ([...this.#running].some(({ router }) => router.process.alive)) return 'a client is still waiting';
    if (databases.some((database) => database.prepared.size > 0)) return 'a transaction is still prepared';
    if (databases.some((database) => database.locks.size > 0)) return 'a row is still locked';
    if (agents.some((agent) => agent.exported.size > 0)) return 'a snapshot is still exported';
    return undefined;
  }

  /** Lets all work end, and gives the first broken promise, if any. */
  async verdict(limit: number): Promise<string | undefined> {
    if (!(await this.time.run(limit, () => !this.unfinished()))) return `progress: ${this.unfinished()}`;
    const state = this.group.databases.map((database) => database.rows);
    return this.history.checkAtomicity(state) ?? this.history.checkOrder(state);
  }
}
