import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import type { Orders, Report } from '../common/agent-api.ts';
import type { ShardGroupStatus } from '../crds/shard-group.ts';
import { fetchReport, sendOrders } from './agent-client.ts';
import { decide } from './core/decide.ts';
import type { Observed, Reports } from './core/observed.ts';
import { describeGroup, type Group } from './core/status.ts';
import type { PemIdentity } from './credentials/certificates.ts';
import { type Credentials, renewCredentials } from './credentials/credentials.ts';
import { scramVerifier } from './credentials/verifier.ts';
import type { Runtime } from './runtime.ts';

export interface Pass {
  readonly status: ShardGroupStatus;
  readonly reports: Reports;
  /** When to run the next pass, even if nothing is seen to change: no watch tells of an agent's state. */
  readonly againInMs: number;
}

const UNSETTLED_INTERVAL_MS = 250;
const SETTLED_INTERVAL_MS = 1000;

/** One pass over one group. It keeps nothing between passes, and two passes over a group must not overlap. */
export async function reconcile(group: Group, runtime: Runtime, log: Logger): Promise<Pass> {
  const credentials = await ensureCredentials(runtime);
  const observed = await runtime.observe();
  const reports = await probe(observed, credentials.operator, log);
  const { steps, outcome } = decide({
    spec: group.spec,
    observed,
    reports,
    newGroupId: randomUUID(),
    verifierFor: (groupId) => scramVerifier(credentials.password, groupId),
  });

  const deliveries: Promise<void>[] = [];
  for (const step of steps) {
    switch (step.kind) {
      case 'record':
        await runtime.saveRecord(step.record);
        for (const event of step.events) runtime.announce(event);
        break;
      case 'deploy':
        await runtime.deploy(step.layout);
        break;
      case 'order':
        deliveries.push(deliver(step.orders, observed, credentials.operator, log));
        break;
    }
  }
  await Promise.all(deliveries);

  const status = describeGroup(group, outcome, observed, reports, new Date());
  const settled = deliveries.length === 0 && isReady(status);
  return { status, reports, againInMs: settled ? SETTLED_INTERVAL_MS : UNSETTLED_INTERVAL_MS };
}

export function isReady(status: ShardGroupStatus): boolean {
  return status.conditions.some((condition) => condition.type === 'Ready' && condition.status === 'True');
}

async function ensureCredentials(runtime: Runtime): Promise<Credentials> {
  const stored = await runtime.loadCredentials();
  const changed = await renewCredentials(stored, runtime.endpointNames, new Date());
  const parts = Object.keys(changed);
  if (parts.length > 0) {
    await runtime.saveCredentials(changed);
    runtime.announce({ type: 'Normal', reason: 'CredentialsIssued', message: `Issued: ${parts.join(', ')}` });
  }
  return { ...stored, ...changed } as Credentials;
}

async function probe(observed: Observed, identity: PemIdentity, log: Logger): Promise<Reports> {
  const answers = await Promise.all(
    observed.members.map(async ({ name, api }): Promise<[string, Report][]> => {
      if (!api) return [];
      try {
        const report = await fetchReport(api, identity);
        // An address may have passed to another member since it was observed.
        return report.member === name ? [[name, report]] : [];
      } catch (error) {
        log.debug({ member: name, err: error }, 'no report');
        return [];
      }
    }),
  );
  return new Map(answers.flat());
}

/** Orders that do not arrive are sent again by the next pass, so one member never holds up the rest. */
async function deliver(orders: Orders, observed: Observed, identity: PemIdentity, log: Logger): Promise<void> {
  const api = observed.members.find(({ name }) => name === orders.member)?.api;
  try {
    if (api) await sendOrders(api, identity, orders);
  } catch (error) {
    log.warn({ member: orders.member, err: error }, 'orders were not delivered');
  }
}
