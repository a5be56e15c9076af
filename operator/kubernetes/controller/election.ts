import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeConfig } from '@kubernetes/client-node';
import type { Logger } from 'pino';
import { Api, type ApiObject, hasStatus, type Kind } from './api.ts';

const LEASE_SECONDS = 15;
/** A leader that has not renewed for this long stops, well before another may start. */
const TERM_MS = 10_000;
const RENEW_MS = 2000;
const POLL_MS = 1000;
/** Short enough that one lost request does not cost a term. */
const CALL_DEADLINE_MS = 5000;

interface Lease {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

const LEASES: Kind<Lease> = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };

export interface Candidate {
  readonly namespace: string;
  /** Of the Lease. */
  readonly name: string;
  /** No two running processes share one. */
  readonly identity: string;
}

/** Elects one leader through a Lease. Expiry is timed on each process's own monotonic clock. */
export class Election {
  readonly #api: Api;
  readonly #candidate: Candidate;
  readonly #log: Logger;
  #seen = { version: '', at: 0 };

  constructor(config: KubeConfig, candidate: Candidate, log: Logger) {
    // The Lease is released after the process is told to stop, so nothing aborts these calls.
    this.#api = new Api(config, new AbortController().signal, CALL_DEADLINE_MS);
    this.#candidate = candidate;
    this.#log = log;
  }

  /** Calls `lead` for each term that this process wins, until `stop` aborts. It must return when its term aborts. */
  async run(stop: AbortSignal, lead: (term: AbortSignal) => Promise<void>): Promise<void> {
    while (!stop.aborted) {
      const askedAt = performance.now();
      if (await this.#claim()) await this.#serve(askedAt, stop, lead);
      else await pause(POLL_MS, stop);
    }
    await this.#release().catch((error) => this.#log.warn(`could not release the Lease: ${error}`));
  }

  async #serve(wonAt: number, stop: AbortSignal, lead: (term: AbortSignal) => Promise<void>): Promise<void> {
    const expiry = new AbortController();
    const term = AbortSignal.any([stop, expiry.signal]);
    setMaxListeners(0, term);
    const expire = (from: number): NodeJS.Timeout =>
      setTimeout(() => expiry.abort(), from + TERM_MS - performance.now());
    let timer = expire(wonAt);
    this.#log.info('leading');
    const renew = async (): Promise<void> => {
      while (await pause(RENEW_MS, term)) {
        const askedAt = performance.now();
        if (!(await this.#claim())) continue;
        clearTimeout(timer);
        timer = expire(askedAt);
      }
    };
    await Promise.all([lead(term), renew()]);
    clearTimeout(timer);
    this.#log.info('no longer leading');
  }

  async #claim(): Promise<boolean> {
    const { namespace, name, identity } = this.#candidate;
    try {
      const lease = await this.#api.get(LEASES, this.#candidate);
      const isOurs = lease?.spec?.holderIdentity === identity;
      if (lease && !isOurs && this.#isHeld(lease)) return false;
      // The API server wants microseconds.
      const now = new Date().toISOString().replace('Z', '000Z');
      const taken = { acquireTime: now, leaseTransitions: (lease?.spec?.leaseTransitions ?? -1) + 1 };
      const spec = {
        ...(isOurs ? lease?.spec : taken),
        holderIdentity: identity,
        leaseDurationSeconds: LEASE_SECONDS,
        renewTime: now,
      };
      if (lease) await this.#api.replace(LEASES, { ...lease, spec });
      else await this.#api.create(LEASES, { metadata: { namespace, name }, spec });
      return true;
    } catch (error) {
      if (!hasStatus(error, 409)) this.#log.warn(`could not claim the Lease: ${error}`);
      return false;
    }
  }

  #isHeld({ metadata: { resourceVersion: version = '' }, spec }: Lease & ApiObject): boolean {
    if (version !== this.#seen.version) this.#seen = { version, at: performance.now() };
    const durationMs = (spec?.leaseDurationSeconds ?? LEASE_SECONDS) * 1000;
    return Boolean(spec?.holderIdentity) && performance.now() - this.#seen.at < durationMs;
  }

  async #release(): Promise<void> {
    const lease = await this.#api.get(LEASES, this.#candidate);
    if (lease?.spec?.holderIdentity !== this.#candidate.identity) return;
    await this.#api.replace(LEASES, { ...lease, spec: { ...lease.spec, holderIdentity: '' } });
  }
}

/** False if it was cut short. */
function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
