import { expect, test } from 'vitest';
import { testPgbench } from '../support/pgbench.ts';
import { conditionOf, Group, uids } from './support/group.ts';
import { client, cluster, system, useNamespace } from './support/kubectl.ts';

const ZONE = 'topology.kubernetes.io/zone';
const namespace = useNamespace('retail');
const shop = new Group(namespace, 'shop');
let credentials: Record<string, string>;

test('the namespace refuses a pod that is not restricted', async () => {
  await expect(namespace.kubectl('run', 'loose', '--image=tranche', '--dry-run=server')).rejects.toThrow(
    'violates PodSecurity',
  );
});

test('two numbers give a group that is ready, and answers at once', async () => {
  await shop.apply({ maxACU: cluster.maxACU, computeRedundancy: 1 });
  await shop.ready();
  credentials = await shop.credentials();
  expect(await client('psql', '-XAt', '--command=SELECT 6 * 7', credentials.uri)).toBe('42\n');
  expect(await shop.children('pods', 'router')).toHaveLength(2);
});

test('each shard has a primary, and a standby in another zone, as the status says', async () => {
  const [{ status }, pods, nodes] = await Promise.all([
    shop.get(),
    shop.children('pods', 'shard'),
    namespace.list('nodes'),
  ]);
  const zoneOf = (pod) => nodes.find(({ metadata }) => metadata.name === pod.spec.nodeName).metadata.labels[ZONE];
  expect(pods).toHaveLength(4);
  for (const shard of [0, 1]) {
    const members = status.members.filter((member) => member.shard === shard);
    const zones = pods.filter(({ metadata }) => metadata.labels['tranche.dev/shard'] === `${shard}`).map(zoneOf);
    expect(new Set(zones).size).toBe(2);
    expect(members.map(({ zone }) => zone).sort()).toEqual(zones.sort());
    expect(members.map(({ role }) => role).sort()).toEqual(['primary', 'standby']);
  }
  expect(await shop.sql("SELECT current_setting('synchronous_standby_names')")).toMatch(/^ANY 1/);
});

test('the status and the printed columns describe the group', async () => {
  const group = await shop.get();
  const endpoint = `${credentials.host}:${credentials.port}`;
  expect(group.status).toMatchObject({ observedGeneration: group.metadata.generation, endpoint });
  expect(group.status.allocatedACU).toBeGreaterThan(0);
  expect(group.status.allocatedACU).toBeLessThanOrEqual(cluster.maxACU);
  expect(conditionOf(group, 'Degraded').status).toBe('False');
  for (const condition of group.status.conditions) {
    expect(condition).toMatchObject({ reason: expect.stringMatching(/^\w+$/), observedGeneration: 1 });
    expect(Date.parse(condition.lastTransitionTime)).toBeGreaterThan(0);
  }
  const [heading, row] = (await namespace.kubectl('get', 'shardgroups')).split('\n').map((line) => line.split(/\s+/));
  expect(Object.fromEntries(heading.map((name, index) => [name, row[index]]))).toMatchObject({
    NAME: 'shop',
    READY: 'True',
    SHARDS: '2',
    ENDPOINT: endpoint,
  });
});

test('events tell what the operator did', async () => {
  const { items } = await namespace.get('events', '--field-selector=involvedObject.kind=ShardGroup');
  expect(items.map(({ reason }) => reason)).toEqual(expect.arrayContaining(['ShardInitialised', 'ShardProtected']));
  expect(await namespace.kubectl('describe', shop.resource)).toMatch(/Events:.*ShardInitialised/s);
});

test("the Secret's fields connect, verifying the server, and nothing less does", async () => {
  const { username, password, database, host, port } = credentials;
  const connect = (settings: string) =>
    client(
      ...[
        'sh',
        '-c',
        'printf %s "$1" | psql -XAtw --command="SELECT current_user" "$2"',
        'connect',
        credentials['ca.crt'],
      ],
      `host=${host} port=${port} user=${username} dbname=${database} ${settings}`,
    );
  expect(await connect(`password='${password}' sslmode=verify-full sslrootcert=/dev/stdin`)).toBe(`${username}\n`);
  await expect(connect('password=wrong sslmode=require')).rejects.toThrow('password authentication failed');
  await expect(connect(`password='${password}' sslmode=disable`)).rejects.toThrow(/TLS|SSL/);
});

test('the password is in no status, event, pod or log', async () => {
  const [objects, logs, operatorLogs] = await Promise.all([
    namespace.kubectl('get', 'shardgroups,events,pods,configmaps', '--output=json'),
    namespace.kubectl('logs', `--selector=${shop.selector}`, '--tail=-1'),
    system.kubectl('logs', '--selector=app.kubernetes.io/component=operator', '--tail=-1'),
  ]);
  for (const text of [objects, logs, operatorLogs]) {
    expect(text).not.toBe('');
    expect(text).not.toContain(credentials.password);
  }
});

testPgbench({
  client: (program, args) => client(program, ...args, credentials.uri),
  async restartEverything() {
    const before = uids(await shop.children('pods'));
    await Promise.all([namespace, system].map((each) => each.kubectl('delete', 'pods', '--all')));
    await shop.recovered();
    expect(uids(await shop.children('pods')).filter((uid) => before.includes(uid))).toEqual([]);
  },
});
