import { Ceiling } from '../../common/clock/ceiling.ts';
import { HybridClock } from '../../common/clock/hybrid-clock.ts';
import { MILLISECOND } from '../../common/clock/time.ts';
import { notServing } from '../../common/transactions/errors.ts';
import { type AgentRequest, DONE, failed, type Reply } from '../../common/transactions/messages.ts';
import { DeadlockDetector } from '../deadlock/detector.ts';
import { ExportedCuts } from '../gate/exported-cuts.ts';
import { Gate } from '../gate/gate.ts';
import { Lead } from './lead.ts';
import { Participant } from './participant.ts';
import { type Serving, Session, type SessionPorts } from './session.ts';
import { Sweeper } from './sweeper.ts';
import { type ShardPorts, Term } from './term.ts';

const POLL = 50 * MILLISECOND;

/** Serves the requests of one link, from a router or from another agent. */
export interface LinkHandler {
  /** Never rejects. */
  handle(request: AgentRequest): Promise<Reply>;
  close(): void;
}

interface Parts extends Serving {
  readonly sweeper: Sweeper;
  readonly detector: DeadlockDetector;
}

/** An agent's whole part in transactions: its clock, gate, commits, recovery and deadlock detection. */
export class ShardTransactions {
  readonly #ports: ShardPorts;
  readonly #clock: HybridClock;
  #parts: Parts | undefined;
  #suspensions = 0;
  #cancelPoll: (() => void) | undefined;

  constructor(ports: ShardPorts) {
    this.#ports = ports;
    this.#clock = new HybridClock(ports.time);
  }

  /** Recovers from the store. No statement may run until it resolves. */
  async serve(): Promise<void> {
    this.suspend();
    const suspensions = this.#suspensions;
    const { store } = this.#ports;
    const stored = await store.takeOver();
    const ceiling = new Ceiling(this.#clock, stored.ceiling, (value) => store.raiseCeiling(value));
    const term = new Term(this.#ports, this.#clock, ceiling, this.newGate(this.#clock));
    const sweeper = new Sweeper(term);
    const lead = new Lead(term, sweeper);
    const participant = new Participant(term);
    for (const { database, gid } of stored.prepared) participant.recover(database, gid);
    await ceiling.reach(this.#clock.tick());
    if (suspensions !== this.#suspensions) throw notServing();
    this.#parts = { term, lead, participant, sweeper, detector: new DeadlockDetector(term) };
    this.#poll(this.#parts);
  }

  /** Fails every wait and every open transaction. */
  suspend(): void {
    const term = this.#parts?.term;
    this.#suspensions++;
    this.#parts = undefined;
    this.#cancelPoll?.();
    term?.end();
  }

  /** For each batch of frames that the agent sends. */
  reading(): number {
    return this.#parts?.term.ceiling.reading() ?? 0;
  }

  /** For each batch of frames that the agent receives. */
  heard(reading: number): void {
    this.#clock.observe(reading);
  }

  openSession(ports: SessionPorts): Session {
    return new Session(ports, this.#serving);
  }

  openLink(): LinkHandler {
    const cuts = new ExportedCuts(this.#ports);
    return { handle: (request) => this.#handle(request, cuts).catch(failed), close: () => cuts.close() };
  }

  protected newGate(clock: HybridClock): Gate {
    return new Gate(clock, this.#ports.time);
  }

  readonly #serving = (): Parts => {
    if (this.#parts) return this.#parts;
    throw notServing();
  };

  async #handle(request: AgentRequest, cuts: ExportedCuts): Promise<Reply> {
    const { term, lead, participant, detector } = this.#serving();
    switch (request.kind) {
      case 'advance':
        await term.ceiling.reach(request.time);
        return { kind: 'time', time: term.ceiling.reading() };
      case 'stamp':
        lead.stamp(request.gid, request.time);
        participant.stamp(request.gid, request.time);
        return DONE;
      case 'finish':
        await participant.commit(request.gid, request.time);
        return DONE;
      case 'outcome':
        return lead.outcome(request.gid, request.database, request.patient);
      case 'unfinished':
        return { kind: 'unfinished', gids: await participant.unfinished(request.lead) };
      case 'waits':
        return { kind: 'waits', edges: await detector.localEdges() };
      case 'export':
        term.ceiling.keepAhead();
        return cuts.handle(term.gate, request.database, request.step);
    }
  }

  #poll(parts: Parts): void {
    this.#cancelPoll = this.#ports.time.after(POLL, () => this.#poll(parts));
    parts.term.gate.expire();
    parts.lead.expire();
    parts.participant.recoverOverdue();
    parts.sweeper.sweepIfDue();
    parts.detector.lookIfDue();
  }
}
