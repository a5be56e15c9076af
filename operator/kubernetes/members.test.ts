import { expect, test } from 'vitest';
import { sizeGroup } from '../core/sizing.ts';
import { memberPod } from './manifests/members.ts';
import { bytes, judgePod, stamped } from './members.ts';
import { group } from './testing/group.ts';

function desired(spec = {}, zone = 'a') {
  const size = sizeGroup(group(spec).spec, 2).member;
  return memberPod(group(spec), { name: 'tranche:1', pullPolicy: 'Never' }, { name: 'shard-0-0', zone, size });
}

const live = (state, phase = 'Running') => ({
  ...stamped(desired()),
  status: { phase, containerStatuses: [{ name: 'agent', state }] },
});
const RUNNING = { running: {} };
const WAITING = { waiting: { reason: 'ImagePullBackOff' } };

test.each([
  ['an unchanged spec', desired(), live(RUNNING), 'current'],
  ['a zone that is learnt late', desired({}, null), live(WAITING), 'current'],
  ['a change that Pods do not show', desired({ parameters: { work_mem: '1MB' } }), live(RUNNING), 'current'],
  ['a new size, while running', desired({ maxACU: 32 }), live(RUNNING), 'outdated'],
  ['a new image, while running', desired({ image: 'tranche:2' }), live(RUNNING), 'outdated'],
  ['a new image, while stuck', desired({ image: 'tranche:2' }), live(WAITING), 'replace'],
  ['an eviction', desired(), live({ terminated: {} }, 'Failed'), 'replace'],
])('%s', (_case, wanted, pod, verdict) => {
  expect(judgePod(wanted, pod).kind).toBe(verdict);
});

test("an edit to the image is undone, and a webhook's choice of image is not", () => {
  const pod = live(RUNNING);
  pod.spec.containers[0].image = 'mirror/tranche:1';
  pod.metadata.annotations['tranche.dev/image'] = 'mirror/tranche:1';
  expect(judgePod(desired(), pod).kind).toBe('current');
  pod.spec.containers[0].image = 'other:1';
  expect(judgePod(desired(), pod).kind).toBe('replace');
});

test.each([
  ['1.5Ti', 1536 * 2 ** 30],
  ['2048Mi', 2 ** 31],
  ['10G', 1e10],
  ['5k', 5000],
  ['12e9', 12e9],
  ['1181116006400m', 1.1 * 2 ** 30],
])('%s in bytes', (quantity, expected) => {
  expect(bytes(quantity)).toBeCloseTo(expected);
});
