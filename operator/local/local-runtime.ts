import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import type { AgentConfig, SystemUser } from '../../common/agent-config.ts';
import { readIfPresent, writeDurably } from '../../common/durable-file.ts';
import type { RouterConfig } from '../../common/router-config.ts';
import type { MemberAddress, Topology } from '../../common/topology.ts';
import type { Layout } from '../core/layout.ts';
import type { Observed } from '../core/observed.ts';
import type { GroupRecord } from '../core/record.ts';
import type { GroupEvent } from '../core/steps.ts';
import type { Credentials } from '../credentials/credentials.ts';
import type { Runtime } from '../runtime.ts';
import type { GroupDirectory } from './directory.ts';
import { KeptProcess } from './kept-process.ts';
import { LOOPBACK, type Ports } from './ports.ts';

const ZONES = ['zone-a', 'zone-b', 'zone-c'];
const PROBE_TIMEOUT_MS = 2000;
const ROUTER_GRACE_MS = 2000;
const AGENT_GRACE_MS = 30_000;

export interface LocalOptions {
  readonly directory: GroupDirectory;
  /** The script of the `tranche` command. */
  readonly program: string;
  readonly ports: Ports;
  /** The first router's. It and those after it have been claimed. */
  readonly port: number;
  readonly memberCount: number;
  readonly postgresMajor: number;
  readonly runAs: SystemUser | undefined;
  readonly announce: (event: GroupEvent) => void;
}

export interface LocalMember {
  readonly config: AgentConfig;
  process?: KeptProcess;
}

export interface LocalRouter {
  readonly config: RouterConfig;
  readonly process: KeptProcess;
  ready: boolean;
}

/** Runs a group as processes on loopback. The caller holds the directory's lock, so nothing else writes the record. */
export class LocalRuntime implements Runtime {
  readonly endpointNames = ['localhost', LOOPBACK];
  readonly members = new Map<string, LocalMember>();
  readonly routers: LocalRouter[] = [];
  readonly #options: LocalOptions;
  readonly #directory: GroupDirectory;

  constructor(options: LocalOptions) {
    this.#options = options;
    this.#directory = options.directory;
  }

  async loadCredentials(): Promise<Partial<Credentials>> {
    return this.#directory.loadCredentials();
  }

  async saveCredentials(changed: Partial<Credentials>): Promise<void> {
    this.#directory.saveCredentials(changed);
    // Agents notice a new authority by themselves.
    if (changed.authority)
      await Promise.all(this.routers.splice(0).map((router) => router.process.stop(ROUTER_GRACE_MS)));
  }

  async observe(): Promise<Observed> {
    await Promise.all(this.routers.map(probeRouter));
    const members = this.#directory.volumes().map((name) => {
      const member = this.members.get(name);
      const trouble = member?.process?.trouble;
      return {
        name,
        zone: null,
        api: member ? { host: LOOPBACK, port: member.config.apiPort } : null,
        ...(trouble && { trouble }),
      };
    });
    return {
      record: this.#directory.loadRecord(),
      members,
      readyRouters: this.routers.filter(({ ready }) => ready).length,
      zones: ZONES,
      endpoint: `${LOOPBACK}:${this.#options.port}`,
      memoryCapMiB: Math.floor(totalmem() / 2 ** 20 / 2 / this.#options.memberCount),
    };
  }

  async saveRecord(record: GroupRecord): Promise<void> {
    this.#directory.saveRecord(record);
  }

  async deploy(layout: Layout): Promise<void> {
    const shards: Topology['shards'][number][] = [];
    for (const { id, members } of layout.shards) {
      const addresses: MemberAddress[] = [];
      for (const { name } of members) {
        this.#directory.folder('members', name);
        const { host, linkPort, apiPort, postgresPort } = (this.members.get(name) ?? (await this.#addMember(id, name)))
          .config;
        addresses.push({ name, host, linkPort, apiPort, postgresPort });
      }
      shards.push({ id, members: addresses });
    }
    this.#publish('topology', { version: 1, shards } satisfies Topology);
    for (const [name, member] of this.members) member.process ??= this.#keep('agent', name, member.config);
    while (this.routers.length < layout.routers.count) await this.#addRouter(this.routers.length);
  }

  announce(event: GroupEvent): void {
    this.#options.announce(event);
  }

  /** Routers go first, so that no client sees the shards go. */
  async stop(): Promise<void> {
    await Promise.all(this.routers.map((router) => router.process.stop(ROUTER_GRACE_MS)));
    await this.stopMembers();
    for (const { config } of this.members.values()) rmSync(config.runDir, { recursive: true, force: true });
  }

  /** The next `deploy` starts them again. */
  async stopMembers(): Promise<void> {
    await Promise.all([...this.members.values()].map((member) => member.process?.stop(AGENT_GRACE_MS)));
    for (const member of this.members.values()) delete member.process;
  }

  async #addMember(shardId: number, name: string): Promise<LocalMember> {
    const { ports, postgresMajor, runAs } = this.#options;
    const port = await ports.claimFree(4);
    const config: AgentConfig = {
      version: 1,
      shardId,
      member: name,
      host: LOOPBACK,
      linkPort: port,
      apiPort: port + 1,
      postgresPort: port + 2,
      healthPort: port + 3,
      volumeDir: this.#directory.folder('members', name),
      // Not TMPDIR, which may be too long for a socket's path, or closed to PostgreSQL's user.
      runDir: `/tmp/tranche-${randomBytes(8).toString('hex')}`,
      topologyFile: this.#runFile('topology'),
      identityDir: this.#directory.folder('credentials', 'agent'),
      postgresMajor,
      ...(runAs && { runAs }),
    };
    const member = { config };
    this.members.set(name, member);
    return member;
  }

  async #addRouter(id: number): Promise<void> {
    const config: RouterConfig = {
      version: 1,
      host: LOOPBACK,
      port: this.#options.port + id,
      healthPort: await this.#options.ports.claimFree(1),
      topologyFile: this.#runFile('topology'),
      linkIdentityDir: this.#directory.folder('credentials', 'router'),
      endpointIdentityDir: this.#directory.folder('credentials', 'endpoint'),
      requireTls: false,
    };
    this.routers.push({ config, process: this.#keep('router', `router-${id}`, config), ready: false });
  }

  #keep(command: 'agent' | 'router', name: string, config: object): KeptProcess {
    return new KeptProcess({
      name,
      args: [this.#options.program, command, '--config', this.#publish(name, config)],
      logFile: join(this.#directory.folder('logs'), `${name}.log`),
      onExit: (message) => this.announce({ type: 'Warning', reason: 'Restarted', message }),
    });
  }

  #publish(name: string, content: object): string {
    const file = this.#runFile(name);
    const text = JSON.stringify(content, null, 2);
    if (readIfPresent(file) !== text) writeDurably(file, text);
    return file;
  }

  #runFile(name: string): string {
    return join(this.#directory.folder('run'), `${name}.json`);
  }
}

async function probeRouter(router: LocalRouter): Promise<void> {
  try {
    const url = `http://${LOOPBACK}:${router.config.healthPort}/readyz`;
    const response = await fetch(url, { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    await response.arrayBuffer();
    router.ready = response.ok;
  } catch {
    router.ready = false;
  }
}
