import { expect, test } from 'vitest';
import { observeMember, podTrouble, usableZones } from './observe.ts';

const node = (zone, spec = {}, labels = {}) => ({
  metadata: { labels: { 'topology.kubernetes.io/zone': zone, ...labels } },
  spec,
});
const taints = (effect) => ({ taints: [{ key: 'db', value: 'only', effect }] });

const NODES = [
  node('plain'),
  node('plain'),
  node('ssd', {}, { disk: 'ssd' }),
  node('cordoned', { unschedulable: true }),
  node('tainted', taints('NoSchedule')),
  node('avoided', taints('PreferNoSchedule')),
  { metadata: {} },
];

test.each([
  [{}, [], 'avoided plain ssd'],
  [{ disk: 'ssd' }, [], 'ssd'],
  [{}, [{ key: 'db', value: 'only' }], 'avoided plain ssd tainted'],
  [{}, [{ operator: 'Exists' }], 'avoided plain ssd tainted'],
  [{}, [{ key: 'db' }], 'avoided plain ssd'],
  [{}, [{ key: 'db', operator: 'Exists', effect: 'NoExecute' }], 'avoided plain ssd'],
])('selector %j and tolerations %j can use: %s', (nodeSelector, tolerations, zones) => {
  expect(usableZones(NODES, { nodeSelector, tolerations }).join(' ')).toBe(zones);
});

const pod = (container) => ({
  metadata: { name: 'p' },
  status: { containerStatuses: [{ image: 'x:1', ...container }] },
});

test('trouble reads the same in each phase of a back-off', () => {
  const terminated = { exitCode: 137, reason: 'OOMKilled' };
  const backingOff = { state: { waiting: { reason: 'CrashLoopBackOff', message: '40s' } }, lastState: { terminated } };
  for (const container of [{ state: { terminated } }, backingOff]) {
    expect(podTrouble(pod(container))).toBe('exited with code 137 (OOMKilled): see kubectl logs --previous p');
  }
  for (const reason of ['ErrImagePull', 'ImagePullBackOff']) {
    expect(podTrouble(pod({ state: { waiting: { reason } } }))).toBe('cannot pull image x:1');
  }
});

test('starting, and running after a crash, are no trouble', () => {
  expect(podTrouble(pod({ state: { waiting: { reason: 'ContainerCreating' } } }))).toBeUndefined();
  expect(podTrouble(pod({ state: { running: {} }, lastState: { terminated: { exitCode: 1 } } }))).toBeUndefined();
});

test('a volume without a Pod is a member, in the zone where it was placed', () => {
  const claim = { metadata: { name: 'shop-shard-0-0', annotations: { 'tranche.dev/zone': 'b' } } };
  expect(observeMember('shard-0-0', claim)).toEqual({ name: 'shard-0-0', zone: 'b', api: null });
});
