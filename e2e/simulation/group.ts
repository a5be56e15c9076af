import { MILLISECOND, sleep } from '../../common/clock/time.ts';
import type { AgentRequest, Reply, SessionRequest } from '../../common/transactions/messages.ts';
import { Coordinator } from '../../router/coordinator/coordinator.ts';
import type { RouterPorts, ShardChannel } from '../../router/coordinator/ports.ts';
import type { ShardPorts } from '../../shard-agent/commit/term.ts';
import { type LinkHandler, ShardTransactions } from '../../shard-agent/commit/transactions.ts';
import { Channel } from './channel.ts';
import { Database, type Snapshot } from './database.ts';
import { Link, LinkLost } from './link.ts';
import { modelStore } from './model-store.ts';
import { type Environment, Process } from './process.ts';

/** The code under test. */
export interface Build {
  agent(ports: ShardPorts): ShardTransactions;
  router(ports: RouterPorts): Coordinator;
}

export const PRODUCTION: Build = {
  agent: (ports) => new ShardTransactions(ports),
  router: (ports) => new Coordinator(ports),
};

interface Connection {
  readonly link: Link;
  readonly agent: Agent;
  readonly handler: LinkHandler;
  readonly channels: Set<Channel>;
}

export interface RemoteChannel extends ShardChannel {
  call<T>(work: (channel: Channel) => T | Promise<T>): Promise<T>;
  close(): void;
}

function overTheWire<T>(message: T): T {
  return JSON.parse(JSON.stringify(message));
}

/** A process with links to agents. */
abstract class Member {
  readonly process: Process;
  /** Those that it made and those that it accepted. */
  readonly connections = new Set<Connection>();
  protected readonly group: Group;
  readonly #outgoing = new Map<number, Connection>();

  constructor(group: Group) {
    this.group = group;
    this.process = new Process(group.environment);
  }

  abstract reading(): number;
  abstract heard(shard: number, reading: number): void;

  readonly ask = async (shard: number, request: AgentRequest): Promise<Reply> => {
    const { link, handler } = this.connect(shard);
    return link.call(() => handler.handle(overTheWire(request)).then(overTheWire));
  };

  cutLinks(): void {
    for (const { link } of this.connections) link.cut();
    this.connections.clear();
  }

  kill(): void {
    this.cutLinks();
    this.process.alive = false;
  }

  protected connect(shard: number): Connection {
    const known = this.#outgoing.get(shard);
    if (known) return known;
    const agent = this.group.agents[shard];
    if (!agent?.process.alive || !agent.serving) throw new LinkLost();
    const handler = agent.transactions.openLink();
    const channels = new Set<Channel>();
    const link = new Link(
      this.group.environment,
      {
        process: this.process,
        reading: () => this.reading(),
        heard: (reading) => this.heard(shard, reading),
        closed: () => this.#outgoing.delete(shard),
      },
      {
        process: agent.process,
        reading: () => agent.reading(),
        heard: (reading) => agent.heard(shard, reading),
        closed: () => {
          handler.close();
          for (const channel of channels) void channel.close();
        },
      },
    );
    const connection = { link, agent, handler, channels };
    this.#outgoing.set(shard, connection);
    this.connections.add(connection);
    agent.connections.add(connection);
    return connection;
  }
}

export class Agent extends Member {
  readonly transactions: ShardTransactions;
  readonly database: Database;
  readonly exported = new Map<string, Snapshot>();
  serving = false;
  #serves = 0;

  constructor(group: Group, shard: number) {
    super(group);
    const database = group.databases[shard] as Database;
    this.database = database;
    this.transactions = group.build.agent({
      shard,
      time: this.process,
      store: modelStore(database, this.process),
      shards: () => group.shards,
      ask: this.ask,
      exportSnapshot: async () => {
        const snapshot = await this.process.receive(database.query(() => database.snapshot()));
        const name = String(++database.serial);
        this.exported.set(name, snapshot);
        return name;
      },
      releaseSnapshot: (_, name) => this.exported.delete(name),
      warn: () => {},
    });
    void this.serve();
  }

  async serve(): Promise<void> {
    const turn = ++this.#serves;
    while (turn === this.#serves && !this.serving) {
      try {
        await this.transactions.serve();
        this.serving = true;
      } catch {
        await sleep(this.process, 50 * MILLISECOND);
      }
    }
  }

  suspend(): void {
    this.#serves++;
    this.serving = false;
    this.transactions.suspend();
    this.cutLinks();
  }

  reading(): number {
    return this.transactions.reading();
  }

  heard(_shard: number, reading: number): void {
    this.transactions.heard(reading);
  }
}

export class Router extends Member {
  readonly coordinator: Coordinator;

  constructor(group: Group, name: string) {
    super(group);
    this.coordinator = group.build.router({ name, time: this.process, shards: () => group.shards, ask: this.ask });
  }

  reading(): number {
    return this.coordinator.reading();
  }

  heard(shard: number, reading: number): void {
    this.coordinator.heard(shard, reading);
  }

  openChannel(shard: number): RemoteChannel {
    const { link, agent, channels } = this.connect(shard);
    let channel: Channel | undefined;
    const call = <T>(work: (channel: Channel) => T | Promise<T>): Promise<T> =>
      link.call(() => {
        const opened = channel ?? new Channel(agent.transactions, agent.database, agent.process);
        channel = opened;
        channels.add(opened);
        return opened.inTurn(() => work(opened));
      });
    return {
      shard,
      call,
      send: (request: SessionRequest) => call(({ session }) => session.handle(overTheWire(request)).then(overTheWire)),
      close: () => void call((opened) => opened.close().then(() => channels.delete(opened))).catch(() => {}),
    };
  }

  importSnapshot(shard: number, name: string): Promise<Snapshot> {
    const { link, agent } = this.connect(shard);
    return link.call(async () => agent.exported.get(name) ?? Promise.reject(new LinkLost()));
  }
}

export interface GroupSize {
  readonly shards: number;
  readonly routers: number;
  readonly rows: number;
}

/** Routers, agents and databases, and what can go wrong with them. */
export class Group {
  readonly environment: Environment;
  readonly build: Build;
  readonly shards: number[];
  readonly databases: Database[];
  readonly agents: Agent[];
  readonly routers: Router[];
  #routerNames = 0;

  constructor(environment: Environment, build: Build, size: GroupSize) {
    this.environment = environment;
    this.build = build;
    this.shards = Array.from({ length: size.shards }, (_, shard) => shard);
    this.databases = this.shards.map(() => new Database(environment, size.rows));
    this.agents = this.shards.map((shard) => new Agent(this, shard));
    this.routers = Array.from({ length: size.routers }, () => this.#newRouter());
  }

  /** Returns the router that takes its place. */
  killRouter(index: number): Router {
    this.routers[index]?.kill();
    this.routers[index] = this.#newRouter();
    return this.routers[index];
  }

  /** Its backends live on, and finish what they were sent. */
  killAgent(shard: number, downFor: number): void {
    const agent = this.agents[shard] as Agent;
    if (!agent.process.alive) return;
    agent.kill();
    for (const backend of agent.database.backends.values()) agent.database.disconnect(backend);
    this.environment.time.after(downFor, () => {
      this.agents[shard] = new Agent(this, shard);
    });
  }

  killPostgres(shard: number, downFor: number): void {
    const agent = this.agents[shard] as Agent;
    if (agent.database.life === undefined) return;
    agent.database.crash();
    agent.process.after(this.environment.delay(), () => {
      agent.suspend();
      void agent.serve();
    });
    this.environment.time.after(downFor, () => agent.database.restart());
  }

  #newRouter(): Router {
    return new Router(this, `r${this.#routerNames++}`);
  }
}
