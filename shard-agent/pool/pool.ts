import { SqlError } from '../../common/wire/sql-error.ts';
import { Backend } from './backend.ts';
import type { Profile } from './profile.ts';

const WAIT_LIMIT_MS = 30_000;
const MAX_WAITERS = 20_000;
const IDLE_LIMIT_MS = 60_000;
const SWEEP_MS = 1000;
/** In a larger group, a share that rules every deadlock out would leave too few backends for new work. */
const MAX_SHARES = 4;
/** For this many sweeps after a transaction has come from another shard, more are expected. */
const CROSSING_SWEEPS = 10;

/** A backend, and what the pool knows of the state that clients left on it. */
export interface Pooled {
  readonly backend: Backend;
  readonly generation: number;
  /** The `Profile.settings` that it has, or undefined if its state is unknown. */
  settings: string | undefined;
  /** The catalog generation in which its statements were prepared. */
  preparedIn: number;
  /** Whose `nextval` calls its `currval` answers from. */
  sequenceOwner: object | undefined;
  pinned: boolean;
  /** It counts against the share of new work. */
  isNew: boolean;
  idleSince: number;
}

export interface Claim {
  readonly profile: Profile;
  readonly urgent: boolean;
  granted(pooled: Pooled): void;
  refused(error: SqlError): void;
}

/**
 * The shard's client backends. New work may fill only a share of it: the rest is for transactions that already hold a
 * backend on another shard, which would otherwise deadlock on each other's pools and row locks. With one share for
 * each shard, every transaction in the group fits here at once.
 */
export class Pool {
  private readonly socketPath: string;
  private readonly capacity: number;
  private readonly shardCount: () => number;
  private readonly idle = new Map<string, Pooled[]>();
  /** Each with its deadline, in order of arrival. */
  private readonly urgentClaims = new Map<Claim, number>();
  private readonly newClaims = new Map<Claim, number>();
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_MS);
  private idleCount = 0;
  private busyCount = 0;
  private newCount = 0;
  private pinnedCount = 0;
  private sweepsSinceCrossing = CROSSING_SWEEPS;
  private generation = 0;

  constructor(socketPath: string, capacity: number, shardCount: () => number) {
    this.shardCount = shardCount;
    this.socketPath = socketPath;
    this.capacity = capacity;
  }

  /** Takes a backend that is ready as it stands, if there is one and nobody is waiting. */
  takeReady(profile: Profile, urgent: boolean, preferred?: Pooled): Pooled | undefined {
    if (urgent) this.sweepsSinceCrossing = 0;
    if (this.urgentClaims.size > 0 || (!urgent && this.newClaims.size > 0) || !this.admits(urgent)) return undefined;
    const pooled = this.takeIdle(profile, true, preferred);
    if (!pooled) return undefined;
    pooled.isNew = !urgent;
    this.count(pooled.isNew, 1);
    return pooled;
  }

  claim(claim: Claim): void {
    if (this.urgentClaims.size + this.newClaims.size >= MAX_WAITERS) {
      claim.refused(exhausted());
      return;
    }
    (claim.urgent ? this.urgentClaims : this.newClaims).set(claim, performance.now() + WAIT_LIMIT_MS);
    this.serveClaims();
  }

  /** Returns false if a backend is already on its way to the claim. */
  withdraw(claim: Claim): boolean {
    return this.urgentClaims.delete(claim) || this.newClaims.delete(claim);
  }

  /** Lets a session keep its backend until it ends. */
  pin(pooled: Pooled): void {
    if (pooled.pinned) return;
    if (this.pinnedCount >= this.capacity / 2) {
      throw new SqlError('53300', 'too many sessions have temporary tables, advisory locks or LISTEN', {
        hint: 'Each of them needs a connection of its own to the home shard. Raise max_connections in the ShardGroup.',
      });
    }
    pooled.pinned = true;
    this.pinnedCount++;
    if (pooled.isNew) this.newCount--;
    pooled.isNew = false;
  }

  release(pooled: Pooled, profile: Profile): void {
    const { backend } = pooled;
    this.count(pooled.isNew, -1);
    backend.idleListener = undefined;
    if (pooled.pinned) this.pinnedCount--;
    if (pooled.pinned || !backend.alive || pooled.generation !== this.generation) backend.destroy();
    else {
      backend.setPaused(false);
      pooled.idleSince = performance.now();
      const idle = this.idle.get(profile.key);
      if (idle) idle.push(pooled);
      else this.idle.set(profile.key, [pooled]);
      this.idleCount++;
    }
    this.serveClaims();
  }

  /** Closes every backend once it is free, so that later work logs in again. */
  renew(): void {
    this.generation++;
    this.closeIdle(() => true);
  }

  close(): void {
    clearInterval(this.sweeper);
    this.renew();
  }

  private admits(urgent: boolean): boolean {
    if (this.busyCount >= this.capacity) return false;
    if (urgent) return true;
    const shares = this.sweepsSinceCrossing < CROSSING_SWEEPS ? Math.min(this.shardCount(), MAX_SHARES) : 0;
    return Math.max(shares, 2) * (this.newCount + 1) <= this.capacity - this.pinnedCount;
  }

  private count(isNew: boolean, change: number): void {
    this.busyCount += change;
    if (isNew) this.newCount += change;
  }

  private takeIdle(profile: Profile, mustMatch: boolean, preferred?: Pooled): Pooled | undefined {
    const idle = this.idle.get(profile.key);
    if (!idle) return undefined;
    // The backend used last is the likeliest to have warm caches.
    let index = preferred?.settings === profile.settings ? idle.lastIndexOf(preferred) : -1;
    for (let at = idle.length - 1; at >= 0 && index < 0; at--) if (idle[at]?.settings === profile.settings) index = at;
    if (index < 0 && !mustMatch) {
      // While there is room, clients with different settings get different backends, and do not keep resetting one.
      index = idle.findIndex(({ settings }) => settings === undefined);
      if (index < 0 && idle.length > 0 && 2 * (this.busyCount + this.idleCount) > this.capacity) index = 0;
    }
    if (index < 0) return undefined;
    const pooled = index === idle.length - 1 ? idle.pop() : idle.splice(index, 1)[0];
    this.idleCount--;
    return pooled?.backend.alive ? pooled : this.takeIdle(profile, mustMatch);
  }

  private serveClaims(): void {
    while (this.urgentClaims.size + this.newClaims.size > 0) {
      const claims = this.urgentClaims.size > 0 ? this.urgentClaims : this.newClaims;
      const claim = claims.keys().next().value as Claim;
      if (!this.admits(claim.urgent)) return;
      claims.delete(claim);
      this.grant(claim);
    }
  }

  private grant({ profile, urgent, granted, refused }: Claim): void {
    this.count(!urgent, 1);
    this.obtain(profile).then(
      (pooled) => {
        pooled.isNew = !urgent;
        granted(pooled);
      },
      (error: SqlError) => {
        this.count(!urgent, -1);
        refused(error);
        this.serveClaims();
      },
    );
  }

  private async obtain(profile: Profile): Promise<Pooled> {
    const pooled = this.takeIdle(profile, false) ?? (await this.open(profile));
    if (pooled.settings === profile.settings) return pooled;
    try {
      await pooled.backend.run(profile.steps());
    } catch (error) {
      pooled.backend.destroy();
      throw error;
    }
    // Names and constants in them were read with other settings.
    pooled.backend.statements.clear();
    pooled.settings = profile.settings;
    return pooled;
  }

  private async open({ identity: { database, user } }: Profile): Promise<Pooled> {
    this.closeIdle(() => this.busyCount + this.idleCount > this.capacity);
    const { generation } = this;
    const backend = await Backend.open({ socketPath: this.socketPath, database, user });
    return {
      backend,
      generation,
      settings: '[]',
      preparedIn: 0,
      sequenceOwner: undefined,
      pinned: false,
      isNew: false,
      idleSince: 0,
    };
  }

  private closeIdle(shouldClose: (pooled: Pooled) => boolean): void {
    for (const [key, idle] of this.idle) {
      while (idle[0] && shouldClose(idle[0])) {
        idle.shift()?.backend.destroy();
        this.idleCount--;
      }
      if (idle.length === 0) this.idle.delete(key);
    }
  }

  private sweep(): void {
    if (++this.sweepsSinceCrossing === CROSSING_SWEEPS) this.serveClaims();
    const now = performance.now();
    this.closeIdle(({ idleSince }) => now - idleSince > IDLE_LIMIT_MS);
    for (const claims of [this.urgentClaims, this.newClaims]) {
      for (const [claim, deadline] of claims) {
        if (deadline > now) break;
        claims.delete(claim);
        claim.refused(exhausted());
      }
    }
  }
}

function exhausted(): SqlError {
  return new SqlError('53300', `no connection to a shard became free in ${WAIT_LIMIT_MS / 1000} s`, {
    hint: 'End idle transactions, or raise max_connections in the ShardGroup.',
  });
}
