import { APPLICATION_DATABASE, APPLICATION_ROLE } from '../../common/agent-api.ts';
import type { MemberStatus, ShardGroupStatus } from '../../crds/shard-group.ts';
import { fetchReport, fetchUsage } from '../agent-client.ts';
import type { PemIdentity } from '../credentials/certificates.ts';
import { isReady } from '../reconcile.ts';
import type { LocalRuntime } from './local-runtime.ts';
import type { LocalMemberStatus, LocalStatus, ShardStatus } from './local-status.ts';
import { LOOPBACK } from './ports.ts';

export function routerUrl(port: number, password: string): string {
  return `postgres://${APPLICATION_ROLE}:${encodeURIComponent(password)}@${LOOPBACK}:${port}/${APPLICATION_DATABASE}`;
}

/** Process ids and row counts are asked for now, since people act on them; the rest is from the last pass. */
export async function describeLocalGroup(
  name: string,
  port: number,
  status: ShardGroupStatus,
  runtime: LocalRuntime,
): Promise<LocalStatus> {
  const { operator, password } = await runtime.loadCredentials();
  if (!operator || !password) throw new Error("the group's credentials are missing");
  const members = status.members ?? [];
  const shards = await Promise.all(
    [...new Set(members.map(({ shard }) => shard))].map((id) =>
      describeShard(
        id,
        members.filter(({ shard }) => shard === id),
        runtime,
        operator,
      ),
    ),
  );
  const routers = runtime.routers.map(({ config, process: { pid }, ready }, id) => ({
    id,
    url: routerUrl(config.port, password),
    pid,
    ready: ready && pid !== null,
  }));
  const ready =
    isReady(status) && [...routers, ...shards.flatMap((shard) => shard.members)].every((each) => each.ready);
  return {
    version: 1,
    name,
    ready,
    url: routerUrl(port, password),
    pid: process.pid,
    conditions: status.conditions,
    routers,
    shards,
  };
}

async function describeShard(
  id: number,
  members: readonly MemberStatus[],
  runtime: LocalRuntime,
  identity: PemIdentity,
): Promise<ShardStatus> {
  let rows: number | null = null;
  const described = await Promise.all(
    members.map(async ({ name, role, zone, ready }): Promise<LocalMemberStatus[]> => {
      const member = runtime.members.get(name);
      if (!member) return [];
      const api = { host: LOOPBACK, port: member.config.apiPort };
      const report = await fetchReport(api, identity).catch(() => undefined);
      const running = report?.phase === 'running';
      if (running && role === 'primary') rows = (await fetchUsage(api, identity).catch(() => undefined))?.rows ?? null;
      return [
        {
          name,
          role,
          zone: zone ?? null,
          ready: ready && running && (role === 'standby' || report.serving),
          pid: member.process?.pid ?? null,
          postgresPid: report?.postgresPid ?? null,
          socketDir: member.config.runDir,
          postgresPort: member.config.postgresPort,
        },
      ];
    }),
  );
  return { id, rows, members: described.flat() };
}
