import { afterAll, beforeAll, expect, test } from 'vitest';
import { fetchReport, sendOrders } from '../operator/agent-client.ts';
import { World } from '../operator/core/testing/world.ts';
import { renewCredentials } from '../operator/credentials/credentials.ts';
import { scramVerifier } from '../operator/credentials/verifier.ts';
import { controlApi } from '../shard-agent/api/control.ts';

const own = await renewCredentials({}, ['localhost'], new Date());
const other = await renewCredentials({}, ['localhost'], new Date());
const orders = {
  ...new World({ maxACU: 2, computeRedundancy: 1 }).settle().member('shard-0-0').orders,
  applicationVerifier: scramVerifier('secret', 'group'),
};
const accepted = [];
const member = {
  report: () => ({ version: 1, member: 'shard-0-0' }),
  accept: (given) => (given.member === 'shard-0-0' ? void accepted.push(given) : 'not mine'),
};
const api = controlApi(member, own.agent);
const address = { host: '127.0.0.1', port: 0 };

beforeAll(async () => {
  await api.listen(address);
  address.port = api.server.address().port;
});
afterAll(() => api.close());

test.each(['operator', 'router', 'agent'])("the group's %s can read a report", async (part) => {
  expect(await fetchReport(address, own[part])).toEqual(member.report());
});

test.each([
  ['no certificate', { ca: own.agent.ca }],
  ["another group's certificate", { ...other.operator, ca: own.agent.ca }],
  ["the endpoint's certificate", own.endpoint],
])('a caller with %s is cut off', async (_, identity) => {
  await expect(fetchReport(address, identity)).rejects.toThrow(/alert|hang up|ECONNRESET|EPIPE/);
});

test("the operator does not talk to another group's agent", async () => {
  await expect(fetchReport(address, { ...own.operator, ca: other.agent.ca })).rejects.toThrow('certificate');
});

test('orders arrive unchanged, from the operator alone', async () => {
  await expect(sendOrders(address, own.router, orders)).rejects.toThrow('403');
  await expect(sendOrders(address, own.operator, { ...orders, version: 2 })).rejects.toThrow('version');
  await expect(sendOrders(address, own.operator, { ...orders, member: 'shard-1-0' })).rejects.toThrow('not mine');
  await sendOrders(address, own.operator, orders);
  expect(JSON.stringify(accepted)).toBe(JSON.stringify([orders]));
});
