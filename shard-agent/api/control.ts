import type { TLSSocket } from 'node:tls';
import { type FastifyInstance, fastify } from 'fastify';
import {
  ORDERS_PATH,
  type Orders,
  PEER_NAMES,
  REPORT_PATH,
  type Report,
  USAGE_PATH,
  type Usage,
} from '../../common/agent-api.ts';
import type { Identity } from '../../common/identity.ts';

export interface Member {
  report(): Report;
  /** Gives the reason when it refuses them. */
  accept(orders: Orders): string | undefined;
  usage(): Promise<Usage>;
}

const NAME = { type: 'string', pattern: '^[a-z0-9-]{1,50}$' };
const COUNT = { type: 'integer', minimum: 0 };

function object(properties: Record<string, object>): object {
  return { type: 'object', properties, required: Object.keys(properties) };
}

const ORDERS_SCHEMA = object({
  version: { const: 1 },
  member: NAME,
  assignment: object({
    groupId: { type: 'string' },
    shardId: COUNT,
    shardCount: COUNT,
    revision: COUNT,
    epoch: COUNT,
    systemId: { type: 'string', nullable: true, minLength: 1 },
    primary: NAME,
    members: { type: 'array', items: object({ name: NAME, zone: { type: 'string', nullable: true } }) },
    syncSet: { type: 'array', items: NAME },
  }),
  parameters: { type: 'object', additionalProperties: { type: 'string' } },
  applicationVerifier: { type: 'string', pattern: '^SCRAM-SHA-256[$][0-9A-Za-z+/=:$]+$' },
});

/** The API that the operator drives. Only holders of the group's certificates can connect to it. */
export function controlApi(member: Member, identity: Identity): FastifyInstance {
  const api = fastify({
    https: {
      ...identity,
      requestCert: true,
      rejectUnauthorized: true,
      minVersion: 'TLSv1.3',
      handshakeTimeout: 10_000,
    },
    ajv: { customOptions: { coerceTypes: false } },
    requestTimeout: 10_000,
    forceCloseConnections: true,
  });
  api.get(REPORT_PATH, () => member.report());
  api.get(USAGE_PATH, () => member.usage());
  api.put<{ Body: Orders }>(ORDERS_PATH, { schema: { body: ORDERS_SCHEMA } }, (request, reply) => {
    if ((request.socket as TLSSocket).getPeerCertificate().subject.CN !== PEER_NAMES.operator) {
      return reply.code(403).send({ message: 'only the operator gives orders' });
    }
    const objection = member.accept(request.body);
    return objection ? reply.code(409).send({ message: objection }) : reply.code(204).send();
  });
  return api as unknown as FastifyInstance;
}
