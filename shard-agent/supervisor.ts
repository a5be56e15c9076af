import { statfsSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import type { Logger } from 'pino';
import {
  APPLICATION_ROLE,
  digestOrders,
  type Orders,
  type Phase,
  type Problem,
  type Replication,
  type Report,
} from '../common/agent-api.ts';
import type { MemberAddress, Topology } from '../common/topology.ts';
import { chooseDuty, objectToOrders } from './duty.ts';
import { clone, initialise } from './postgres/bootstrap.ts';
import { composeParameters, markConfiguration, maxConnections, type Setting } from './postgres/configuration.ts';
import { type ControlData, readControlData } from './postgres/control-data.ts';
import type { Installation } from './postgres/installation.ts';
import { Server } from './postgres/server.ts';
import { openSession, readPendingRestart } from './postgres/session.ts';
import { keepSlots, StandbyWatch, sampleReplication } from './postgres/standbys.ts';
import { Tuning } from './postgres/tuning.ts';
import type { Service } from './service.ts';
import { DATA, type Volume } from './volume.ts';

const CONFIG_FILE = 'postgresql.conf';
const BUSY_PAUSE_MS = 25;
const STEADY_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 3000;
const UNDER_WAY_MS = 10_000;

const FAILURE_REASONS: Partial<Record<Phase, string>> = {
  initialising: 'InitialisationFailed',
  cloning: 'CloneFailed',
};

export interface SupervisorParts {
  readonly installation: Installation;
  readonly volume: Volume;
  readonly service: Service;
  readonly topology: () => Topology;
  readonly log: Logger;
}

/** All that lasts only as long as one postmaster. */
interface Run {
  readonly server: Server;
  readonly standbys: StandbyWatch;
  /** Of the configuration that it has been given. */
  mark: string;
  applied?: Orders;
  session?: pg.Client | undefined;
  replication: Replication | null;
  pendingRestart: readonly string[];
}

/** Brings PostgreSQL into line with the orders on the volume, a step at a time, and keeps it there. */
export class Supervisor {
  readonly #parts: SupervisorParts;
  readonly #tuning: Tuning;
  readonly #signal: AbortSignal;
  #control: ControlData | null = null;
  #run: Run | undefined;
  #phase: Phase = 'waiting';
  #problem: Problem | null = null;
  #wake: () => void = () => {};

  constructor(parts: SupervisorParts, signal: AbortSignal) {
    this.#parts = parts;
    this.#tuning = new Tuning(parts.installation, parts.volume);
    this.#signal = signal;
    signal.addEventListener('abort', () => this.#wake());
  }

  /** Call it before the first report, which must not show data as an empty volume. */
  async inspectVolume(): Promise<void> {
    const { installation, volume } = this.#parts;
    if (volume.hasData) installation.reclaim(volume.dataDir);
    this.#control = volume.hasData ? await readControlData(installation, DATA, this.#signal) : null;
  }

  report(): Report {
    const { installation, volume, service } = this.#parts;
    const { orders } = volume.memory;
    const run = this.#run?.server.alive ? this.#run : undefined;
    return {
      version: 1,
      member: installation.config.member,
      phase: this.#phase,
      assignment: orders?.assignment ?? null,
      ordersDigest: orders && digestOrders(orders),
      ordersApplied: run?.applied === orders,
      systemId: this.#control?.systemId ?? null,
      serving: service.serving,
      postgresPid: run?.server.pid ?? null,
      replication: run?.replication ?? null,
      problem: this.#problem ?? (service.error ? { reason: 'NotServing', message: service.error } : null),
      parameterError: this.#tuning.error,
      pendingRestart: run?.pendingRestart ?? [],
    };
  }

  /** Stores the orders and starts on them, or says why not. */
  accept(orders: Orders): string | undefined {
    const { installation, volume, log } = this.#parts;
    const objection = objectToOrders(orders, installation.config, volume.memory.orders, volume.hasData);
    if (objection) return objection;
    volume.remember({ orders });
    log.info({ assignment: orders.assignment }, 'took new orders');
    this.#wake();
    return undefined;
  }

  /** Returns once the signal has been given and PostgreSQL has stopped. */
  async supervise(): Promise<void> {
    let failures = 0;
    while (!this.#signal.aborted) {
      const woken = new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      let pauseMs: number;
      try {
        const { orders } = this.#parts.volume.memory;
        pauseMs = orders ? await this.#step(orders) : STEADY_PAUSE_MS;
        if (this.#phase === 'running') failures = 0;
      } catch (error) {
        if (this.#signal.aborted) break;
        this.#complain({
          reason: FAILURE_REASONS[this.#phase] ?? 'PostgresFailing',
          message: (error as Error).message,
        });
        pauseMs = Math.min(100 * 2 ** failures++, LONGEST_PAUSE_MS);
      }
      const timer = setTimeout(this.#wake, pauseMs);
      await woken;
      clearTimeout(timer);
    }
    this.#phase = 'stopping';
    await this.#stopPostgres();
  }

  /** Gives the time to wait before the next step. */
  async #step(orders: Orders): Promise<number> {
    const { installation, volume } = this.#parts;
    if (this.#run && !this.#run.server.alive) this.#bury(this.#run);
    if (!this.#run) await this.inspectVolume();
    const duty = chooseDuty(
      orders,
      this.#control && { systemId: this.#control.systemId, standby: volume.holdsStandby },
    );
    switch (duty.kind) {
      case 'wait':
        this.#phase = 'waiting';
        return STEADY_PAUSE_MS;
      case 'refuse':
        await this.#stopPostgres();
        this.#phase = 'waiting';
        this.#complain(duty.problem);
        return STEADY_PAUSE_MS;
      case 'initialise':
        this.#phase = 'initialising';
        volume.remember({ appliedVerifier: null });
        await initialise(installation, orders.assignment, this.#signal);
        this.#clearProblem();
        return 0;
      case 'clone': {
        this.#phase = 'cloning';
        const primary = this.#primaryAddress(orders);
        if (!primary) throw new Error(`the topology does not list ${orders.assignment.primary} yet`);
        // The last attempt's failure stands until this one is well under way, so that a lasting one does not flicker.
        const underWay = setTimeout(() => this.#clearProblem(), UNDER_WAY_MS);
        await clone(installation, primary, orders.assignment.systemId, this.#signal).finally(() =>
          clearTimeout(underWay),
        );
        this.#clearProblem();
        return 0;
      }
      case 'lead':
      case 'follow':
        return this.#keepRunning(orders, duty.kind === 'lead');
    }
  }

  async #keepRunning(orders: Orders, leading: boolean): Promise<number> {
    const { installation } = this.#parts;
    const setting = this.#setting(orders, leading);
    const chosen = await this.#tuning.choose(orders.parameters, setting, this.#signal);
    const parameters = composeParameters(chosen, setting);
    const { text, mark } = markConfiguration(parameters);
    const run = this.#run;
    if (run?.mark !== mark) {
      installation.writeRunFile(CONFIG_FILE, text);
      if (!run) await this.#startPostgres(mark, maxConnections(parameters));
      else if (run.server.reload()) run.mark = mark;
      return BUSY_PAUSE_MS;
    }
    if (!run.server.hasStarted()) return BUSY_PAUSE_MS;

    try {
      run.session ??= await openSession(installation.config, 'postgres');
      const pending = await readPendingRestart(run.session, mark);
      if (!pending) return BUSY_PAUSE_MS;
      run.pendingRestart = pending;
      if (pending.length === 0) this.#tuning.noteInEffect(chosen);
      if (leading) await this.#lead(orders, run, run.session);
      run.applied = orders;
    } catch (error) {
      void run.session?.end();
      run.session = undefined;
      run.replication = null;
      throw error;
    }
    if (run.server.alive) this.#phase = 'running';
    this.#clearProblem();
    return leading && !run.replication ? 4 * BUSY_PAUSE_MS : STEADY_PAUSE_MS;
  }

  async #lead({ assignment, applicationVerifier }: Orders, run: Run, session: pg.Client): Promise<void> {
    const { volume, service, log } = this.#parts;
    await keepSlots(session, assignment);
    run.replication = run.standbys.observe(await sampleReplication(session), assignment, performance.now());
    if (applicationVerifier !== volume.memory.appliedVerifier) {
      try {
        await session.query(`ALTER ROLE ${APPLICATION_ROLE} PASSWORD ${pg.escapeLiteral(applicationVerifier)}`);
        volume.remember({ appliedVerifier: applicationVerifier });
      } catch (error) {
        // The role may have been dropped or locked by its users, which is no reason to stop serving them.
        log.warn({ reason: (error as Error).message }, "could not set the application role's password");
      }
    }
    if (assignment.systemId && run.server.alive) service.serve(assignment.epoch);
  }

  #setting(orders: Orders, leading: boolean): Setting {
    const { config } = this.#parts.installation;
    const { blocks, bsize } = statfsSync(config.volumeDir);
    return {
      ...config,
      port: config.postgresPort,
      volumeMiB: (blocks * bsize) / 2 ** 20,
      syncSet: leading ? orders.assignment.syncSet : [],
      ...(!leading && { upstream: { address: this.#primaryAddress(orders), limits: this.#control?.limits ?? {} } }),
    };
  }

  #primaryAddress({ assignment }: Orders): MemberAddress | undefined {
    const shard = this.#parts.topology().shards.find(({ id }) => id === assignment.shardId);
    return shard?.members.find(({ name }) => name === assignment.primary);
  }

  async #startPostgres(mark: string, connections: number): Promise<void> {
    const { installation, service } = this.#parts;
    this.#phase = 'starting';
    await service.resize(connections);
    const server = new Server(installation, DATA, join(installation.config.runDir, CONFIG_FILE));
    this.#run = { server, standbys: new StandbyWatch(), mark, replication: null, pendingRestart: [] };
    void server.exited.then(() => {
      service.suspend();
      if (this.#phase === 'running') this.#phase = 'starting';
      this.#wake();
    });
  }

  /** Throws, so that the next start waits longer the more often it has failed. */
  #bury({ server, session }: Run): never {
    this.#run = undefined;
    void session?.end();
    if (!server.hasStarted()) this.#tuning.noteFailedStart(server.failure);
    throw new Error(server.failure);
  }

  async #stopPostgres(): Promise<void> {
    const run = this.#run;
    this.#parts.service.suspend();
    void run?.session?.end();
    await run?.server.stop();
    this.#run = undefined;
  }

  #clearProblem(): void {
    this.#problem = null;
  }

  #complain(problem: Problem): void {
    if (problem.message !== this.#problem?.message) this.#parts.log.warn({ reason: problem.reason }, problem.message);
    this.#problem = problem;
  }
}
