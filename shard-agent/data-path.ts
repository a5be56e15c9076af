import { once } from 'node:events';
import { createServer } from 'node:tls';
import type { Logger } from 'pino';
import { PEER_NAMES } from '../common/agent-api.ts';
import type { Identity } from '../common/identity.ts';
import type { Topology } from '../common/topology.ts';
import { AcceptedLink } from './channel/accepted-link.ts';
import { ServingShard } from './channel/serving-shard.ts';

export interface DataPathOptions {
  readonly shardId: number;
  readonly socketDir: string;
  readonly postgresPort: number;
  readonly maxConnections: number;
  readonly host: string;
  readonly linkPort: number;
  readonly identity: Identity;
  readonly topology: () => Topology;
  readonly log: Logger;
}

export interface DataPath {
  /** Recovers unfinished commits, then tells every link that this member is the primary. */
  serve(epoch: number): Promise<void>;
  /** Ends every transaction and closes every link. */
  suspend(): void;
  close(): Promise<void>;
}

const LINK_PEERS: readonly unknown[] = [PEER_NAMES.router, PEER_NAMES.agent];

/** Listens for links on every member, so that routers hear of a new primary without asking. */
export async function startDataPath(options: DataPathOptions): Promise<DataPath> {
  const links = new Set<AcceptedLink>();
  let shard: ServingShard | undefined;
  let servingEpoch: number | undefined;

  const tls = { ...options.identity, requestCert: true, minVersion: 'TLSv1.3', handshakeTimeout: 10_000 } as const;
  const server = createServer(tls, (socket) => {
    // A handshake may outlast the server. Its link would stay alive, and keep the router from dialling the next one.
    if (!server.listening || !LINK_PEERS.includes(socket.getPeerCertificate().subject?.CN))
      return void socket.destroy();
    const link: AcceptedLink = new AcceptedLink(socket, () => links.delete(link));
    links.add(link);
    if (shard && servingEpoch !== undefined) link.serve(shard, servingEpoch);
  });
  server.on('tlsClientError', (_error, socket) => socket.destroy());
  await once(server.listen(options.linkPort, options.host), 'listening');

  const suspend = (): void => {
    shard?.close();
    shard = servingEpoch = undefined;
    for (const { link } of links) link.close(new Error('the member stopped serving'));
  };
  return {
    async serve(epoch) {
      if (shard) suspend();
      const starting = new ServingShard(options);
      shard = starting;
      await starting.transactions.serve();
      servingEpoch = epoch;
      for (const link of links) link.serve(starting, epoch);
    },
    suspend,
    async close() {
      suspend();
      server.close();
    },
  };
}
