import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { conditionOf, Group, SMALLEST, uids } from './support/group.ts';
import { eventually, system, useNamespace } from './support/kubectl.ts';

const namespace = useNamespace('operations');
const good = new Group(namespace, 'good');
const CHILDREN = 'pods,persistentvolumeclaims,deployments,services,secrets,configmaps';
const ACCOUNT = `system:serviceaccount:${system.name}:tranche-operator`;

const lease = async () => (await system.get('lease/tranche-operator')).spec;

/** The API server's own count of writes, which includes those that change nothing, to all that the operator may write. */
async function writeCounts() {
  const lines = (await system.kubectl('get', '--raw', '/metrics')).split('\n');
  const resources = new RegExp(`[{,]resource="(${CHILDREN.replaceAll(',', '|')}|events|shardgroups)"`);
  // Kubernetes' own controllers patch an event to count its repeats, for minutes after it happened.
  const isRepeat = (line: string) => /resource="events".*verb="PATCH"/.test(line);
  return lines
    .filter((line) => !isRepeat(line))
    .filter(
      (line) =>
        line.startsWith('apiserver_request_total{') &&
        resources.test(line) &&
        !/verb="(GET|LIST|WATCH|CONNECT)"/.test(line),
    );
}

test('broken groups say what is wrong, and do not hold up a good one', async () => {
  const broken = [
    { name: 'no-image', spec: { image: 'no-such-image.invalid/missing:1' }, words: /image/i },
    { name: 'no-node', spec: { nodeSelector: { runs: 'nowhere' } }, words: /node/i },
    { name: 'taken', spec: {}, words: /Service/ },
  ];
  await namespace.kubectl('create', 'service', 'clusterip', 'taken', '--tcp=80');
  for (const { name, spec } of broken) await new Group(namespace, name).apply({ ...SMALLEST, ...spec });
  await good.apply({ ...SMALLEST, parameters: { work_mem: '12MB' } });
  await good.ready();
  await good.sql('CREATE TABLE notes (note text)', "INSERT INTO notes VALUES ('kept')");

  for (const { name, words } of broken) {
    await eventually(async () => {
      const ready = conditionOf(await new Group(namespace, name).get(), 'Ready');
      expect(ready).toMatchObject({ status: 'False', message: expect.stringMatching(words) });
    });
  }
  expect((await namespace.get('service/taken')).spec.ports).toMatchObject([{ port: 80 }]);
  await namespace.kubectl('delete', 'shardgroups', ...broken.map(({ name }) => name), '--cascade=foreground');
  // Kubernetes would go on writing events about a claim that no pod uses.
  await namespace.kubectl('delete', 'persistentvolumeclaims', '--selector=tranche.dev/group!=good');
});

test('a changed spec is carried out', async () => {
  expect(await good.sql('SHOW work_mem')).toBe('12MB');
  await namespace.patch(good.resource, {
    spec: { routers: 2, serviceType: 'NodePort', parameters: { work_mem: '13MB' } },
  });
  await good.recovered();
  expect((await good.get()).status).toMatchObject({ observedGeneration: 2, readyRouters: 2 });
  expect((await namespace.get('service/good')).spec.type).toBe('NodePort');
  await eventually(async () => expect(await good.sql('SHOW work_mem')).toBe('13MB'));
});

test('edited children are put back', async () => {
  const children = await good.children('deployments,services,configmaps');
  const essence = (objects) =>
    objects.map(({ kind, spec, data }) => [
      kind,
      spec?.selector,
      spec?.replicas,
      spec?.ports?.length,
      Object.keys(data ?? {}),
    ]);
  const [deployment] = await good.children('deployments');
  const [member] = await good.children('pods', 'shard');
  await namespace.patch('service/good', { spec: { selector: { 'tranche.dev/component': 'other', stray: 'label' } } });
  await namespace.patch(`deployment/${deployment.metadata.name}`, { spec: { replicas: 1 } });
  await namespace.kubectl('label', `pod/${member.metadata.name}`, 'tranche.dev/component-');
  await namespace.patch('secret/good-credentials', { stringData: { uri: 'postgres://elsewhere.invalid' } });

  await eventually(async () =>
    expect(essence(await good.children('deployments,services,configmaps'))).toEqual(essence(children)),
  );
  await good.recovered();
  expect(await good.children('pods', 'shard')).toHaveLength(1);
  await eventually(async () => expect(await good.sql('TABLE notes')).toBe('kept'));
});

test('deleted children are made again, and the data stays', async () => {
  const kinds = 'deployments,services,configmaps,secrets';
  const names = (objects) => objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`).sort();
  const [before, claims] = await Promise.all([good.children(kinds), good.children('persistentvolumeclaims')]);
  await namespace.kubectl('delete', `${kinds},pods`, `--selector=${good.selector}`);

  await eventually(async () => expect(names(await good.children(kinds))).toEqual(names(before)));
  await good.recovered();
  await eventually(async () => expect(await good.sql('TABLE notes')).toBe('kept'));
  expect(uids(await good.children('persistentvolumeclaims'))).toEqual(uids(claims));
});

test('another replica takes over from a leader that goes, and changes nothing', async () => {
  const versions = async () =>
    (await good.children(CHILDREN)).map(({ metadata }) => [metadata.name, metadata.resourceVersion]);
  const leader = async () => {
    const [{ holderIdentity }, pods] = await Promise.all([lease(), system.list('pods')]);
    const holders = pods.map(({ metadata }) => metadata.name).filter((name) => holderIdentity.startsWith(name));
    expect(pods).toHaveLength(2);
    expect(holders).toHaveLength(1);
    return holders[0];
  };
  const [first, before] = await Promise.all([leader(), versions()]);
  await system.kubectl('delete', 'pod', first);
  expect(await eventually(leader)).not.toBe(first);
  await system.kubectl('rollout', 'status', 'deployment/tranche-operator');
  expect(await versions()).toEqual(before);

  await namespace.patch(good.resource, { spec: { serviceType: 'ClusterIP' } });
  await good.recovered();
  expect((await namespace.get('service/good')).spec.type).toBe('ClusterIP');
});

test('when nothing changes, nothing is written but the Lease', async () => {
  await eventually(async () => expect(await system.kubectl('get', 'namespaces')).not.toContain('Terminating'));
  const [counts, { renewTime }] = await Promise.all([writeCounts(), lease()]);
  expect(counts.join('\n')).toContain('resource="shardgroups"');
  // The operator looks at a ready group every second.
  await sleep(12_000);
  expect(await writeCounts()).toEqual(counts);
  expect((await lease()).renewTime).not.toBe(renewTime);
});

test("the chart's RBAC is enough for all of the above, and grants little else", async () => {
  const pods = await system.list('pods');
  expect(pods.map(({ spec }) => spec.serviceAccountName)).toEqual(['tranche-operator', 'tranche-operator']);
  expect(await system.kubectl('logs', '--selector=app.kubernetes.io/component=operator', '--tail=-1')).not.toMatch(
    /forbidden/i,
  );

  const rules = await namespace.kubectl('auth', 'can-i', '--list', '--no-headers', `--as=${ACCOUNT}`);
  const granted = rules.split('\n').filter((line) => /^[^\s]/.test(line) && !line.startsWith('selfsubject'));
  const verbs = Object.fromEntries(
    granted.map((line) => [line.split(' ')[0], line.match(/\[([^[]*)\]\s*$/)[1].split(' ')]),
  );
  expect(Object.keys(verbs).sort()).toEqual(
    'configmaps deployments.apps events nodes persistentvolumeclaims pods secrets services shardgroups.tranche.dev shardgroups.tranche.dev/status'.split(
      ' ',
    ),
  );
  expect(Object.values(verbs).flat()).not.toContain('*');
  expect(verbs.nodes.filter((verb) => !['get', 'list', 'watch'].includes(verb))).toEqual([]);
  expect(verbs['shardgroups.tranche.dev']).not.toContain('delete');
});

test('routers and shards hold no token for the Kubernetes API', async () => {
  const pods = await good.children('pods');
  expect(pods).toHaveLength(3);
  expect(JSON.stringify(pods)).not.toContain('serviceAccountToken');
});
