import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { ORDERS_PATH, type Orders, REPORT_PATH, type Report, USAGE_PATH, type Usage } from '../common/agent-api.ts';
import { AGENT_SERVER_NAME } from '../common/identity.ts';
import type { ApiAddress } from './core/observed.ts';
import type { PemIdentity } from './credentials/certificates.ts';

const PROBE_TIMEOUT_MS = 2000;
const WORK_TIMEOUT_MS = 10_000;

// Connections are pooled by address and identity, so groups never share one.
const connections = new Agent({ keepAlive: true, timeout: 30_000 });

export async function fetchReport(address: ApiAddress, identity: PemIdentity): Promise<Report> {
  const report = JSON.parse(await call(address, identity, REPORT_PATH, PROBE_TIMEOUT_MS)) as Report;
  if (report.version !== 1) throw new Error(`the agent's report has version ${report.version}, not 1`);
  return report;
}

export async function fetchUsage(address: ApiAddress, identity: PemIdentity): Promise<Usage> {
  return JSON.parse(await call(address, identity, USAGE_PATH, WORK_TIMEOUT_MS)) as Usage;
}

export async function sendOrders(address: ApiAddress, identity: PemIdentity, orders: Orders): Promise<void> {
  await call(address, identity, ORDERS_PATH, WORK_TIMEOUT_MS, JSON.stringify(orders));
}

function call(
  address: ApiAddress,
  identity: PemIdentity,
  path: string,
  timeoutMs: number,
  body?: string,
): Promise<string> {
  const options = {
    ...address,
    ...identity,
    ...(body && { method: 'PUT', headers: { 'content-type': 'application/json' } }),
    path,
    servername: AGENT_SERVER_NAME,
    agent: connections,
    signal: AbortSignal.timeout(timeoutMs),
  };
  return new Promise((resolve, reject) => {
    request(options, (response) => {
      text(response).then((answer) => {
        if (response.statusCode === 200 || response.statusCode === 204) resolve(answer);
        else reject(new Error(`the agent answered ${response.statusCode}: ${answer}`));
      }, reject);
    })
      .on('error', reject)
      .end(body);
  });
}
