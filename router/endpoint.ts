import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import type { Logger } from 'pino';
import type { Identity } from '../common/identity.ts';
import { SqlError } from '../common/wire/sql-error.ts';
import { endPointHash } from './auth/scram.ts';
import { PlanCache } from './catalog/scopes.ts';
import { Client } from './session/client.ts';
import { Session, shuttingDown } from './session/session.ts';
import { type Door, logIn } from './session/startup.ts';
import type { Shards } from './shards/shards.ts';

const MAX_SESSIONS = 20_000;
const DRAIN_LIMIT_MS = 5000;
const KEEP_ALIVE_MS = 60_000;

/** The port that PostgreSQL clients connect to. */
export class Endpoint {
  private readonly shards: Shards;
  private readonly requireTls: boolean;
  private readonly log: Logger;
  private readonly server: Server;
  private readonly cache = new PlanCache();
  private readonly sessions = new Set<Session>();
  private door: Door;

  constructor(shards: Shards, identity: Identity, requireTls: boolean, log: Logger) {
    this.shards = shards;
    this.requireTls = requireTls;
    this.log = log;
    this.door = this.doorFor(identity);
    const options = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS, allowHalfOpen: true };
    this.server = createServer(options, (socket) => void this.accept(socket));
    // The margin is for connections that are told that there is no room, and for cancel requests.
    this.server.maxConnections = MAX_SESSIONS + 1000;
  }

  async listen(host: string, port: number): Promise<void> {
    await once(this.server.listen({ host, port, backlog: 4096 }), 'listening');
    this.server.on('error', (error) => this.log.error({ err: error }, 'could not accept a connection'));
  }

  useIdentity(identity: Identity): void {
    this.door = this.doorFor(identity);
  }

  /** Lets open transactions end, for a short while. */
  async close(): Promise<void> {
    this.server.close();
    for (const session of this.sessions) session.drain();
    await this.emptied(DRAIN_LIMIT_MS);
    for (const session of this.sessions) session.terminate(shuttingDown());
    await this.emptied(1000);
  }

  private async emptied(limitMs: number): Promise<void> {
    for (const deadline = performance.now() + limitMs; this.sessions.size > 0 && performance.now() < deadline; )
      await sleep(10);
  }

  private doorFor({ cert, key }: Identity): Door {
    return {
      secureContext: createSecureContext({ cert, key }),
      certificateHash: endPointHash(cert),
      requireTls: this.requireTls,
      credentials: (user) => {
        if (this.sessions.size >= MAX_SESSIONS) throw new SqlError('53300', 'sorry, too many clients already');
        return this.shards.credentials(user);
      },
      cancel: (cancelKey) => this.shards.cancel(cancelKey),
    };
  }

  private async accept(socket: Socket): Promise<void> {
    socket.on('error', () => socket.destroy());
    const login = await logIn(socket, this.door);
    if (!login) return;
    const session = new Session(new Client(login.socket), login, this.shards, this.cache, this.log);
    this.sessions.add(session);
    await session.run();
    this.sessions.delete(session);
  }
}
