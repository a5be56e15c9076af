import { API_GROUP } from '../../crds/shard-group.ts';
import { type Children, withAnnotations } from './children.ts';
import { digest } from './digest.ts';
import { CLAIMS, type Claim, PODS, type Pod } from './kinds.ts';
import { PLACED_IN } from './manifests/members.ts';

/** On a Pod: a digest of the spec that it was made from. */
const MADE_FROM = `${API_GROUP}/made-from`;
/** On a Pod: its image as admitted, which is all that an edit can change about what it runs. */
const ADMITTED_IMAGE = `${API_GROUP}/image`;

export async function ensureClaim(children: Children, desired: Claim): Promise<Claim> {
  const live = await children.find(CLAIMS, desired.metadata.name);
  if (!live) return children.create(CLAIMS, desired);
  // The zone is a fact about how the volume was made, so it is never rewritten.
  const { [PLACED_IN]: _zone, ...annotations } = desired.metadata.annotations ?? {};
  return children.mend(CLAIMS, { ...desired.metadata, annotations }, live);
}

export async function growClaim(children: Children, desired: Claim, live: Claim): Promise<void> {
  const sizeOf = (claim: Claim): number => bytes(claim.spec?.resources?.requests?.storage ?? '0');
  if (live.status?.phase !== 'Bound' || sizeOf(live) >= sizeOf(desired)) return;
  await children.patch(CLAIMS, live, { spec: { resources: desired.spec?.resources } });
}

export function bytes(quantity: string): number {
  const [, amount, prefix = '', binary] = /^(.+?)([mkKMGTPE]?)(i?)$/.exec(quantity) ?? [];
  const power = prefix === 'm' ? -1 : ' KMGTPE'.indexOf(prefix.toUpperCase());
  return Number(amount) * (binary ? 1024 : 1000) ** power;
}

export type PodVerdict =
  | { readonly kind: 'current' }
  /** It runs an earlier spec. Restarting it interrupts its shard, so that is left to the group's owner. */
  | { readonly kind: 'outdated' }
  | { readonly kind: 'replace'; readonly why: string };

export function judgePod(desired: Pod, live: Pod): PodVerdict {
  const { metadata, status } = live;
  if (status?.phase === 'Failed' || status?.phase === 'Succeeded') {
    return { kind: 'replace', why: `it has ended (${status.reason ?? status.phase})` };
  }
  const admitted = metadata.annotations?.[ADMITTED_IMAGE];
  if (admitted && admitted !== agentImage(live)) return { kind: 'replace', why: 'its image was edited' };
  if (metadata.annotations?.[MADE_FROM] === specDigest(desired)) return { kind: 'current' };
  const runs = status?.containerStatuses?.some(({ name, state }) => name === 'agent' && state?.running);
  return runs ? { kind: 'outdated' } : { kind: 'replace', why: 'it is not running, and the spec has changed' };
}

export async function ensurePod(children: Children, desired: Pod, claim: Claim): Promise<PodVerdict> {
  const found = await children.find(PODS, desired.metadata.name);
  // A claim that is being deleted goes only once no Pod uses it.
  if (found ? found.metadata.deletionTimestamp : claim.metadata.deletionTimestamp) return { kind: 'current' };
  const live = found ?? (await children.create(PODS, stamped(desired)));
  const verdict = judgePod(desired, live);
  if (verdict.kind === 'replace') {
    await children.delete(PODS, live, verdict.why);
  } else {
    const mended = await children.mend(PODS, desired.metadata, live);
    await children.annotate(PODS, mended, { [ADMITTED_IMAGE]: agentImage(live) });
  }
  return verdict;
}

export function stamped(pod: Pod): Pod {
  return { ...pod, metadata: withAnnotations(pod.metadata, { [MADE_FROM]: specDigest(pod) }) };
}

function agentImage({ spec }: Pod): string {
  return spec?.containers.find(({ name }) => name === 'agent')?.image ?? '';
}

/** Without the zone: a member never changes its zone, but a group that is being rebuilt learns it late. */
function specDigest({ spec }: Pod): string {
  return digest({ ...spec, affinity: undefined });
}
