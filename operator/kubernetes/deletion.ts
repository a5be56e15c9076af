import { API_GROUP } from '../../crds/shard-group.ts';
import type { Children } from './children.ts';
import type { Cluster } from './controller/controller.ts';
import { CLAIMS, GROUPS, type GroupResource, PODS, SECRETS } from './kinds.ts';
import { MEMBER } from './manifests/metadata.ts';
import { PARTS, secretName } from './manifests/secrets.ts';

/**
 * Held only under `deletionPolicy: Delete`, so that other groups can be deleted without an operator. Owner
 * references would not do: they would destroy the data of a group whose policy had just been changed to Retain.
 */
const FINALIZER = `${API_GROUP}/delete-data`;

export function followPolicy(cluster: Cluster, group: GroupResource): Promise<GroupResource> {
  return setFinalizer(cluster, group, group.spec.deletionPolicy === 'Delete');
}

/** Lets a deleted group go, once its data has gone if its policy says so. Each deletion brings another pass. */
export async function finalize(cluster: Cluster, group: GroupResource, children: Children): Promise<void> {
  if (!group.metadata.finalizers?.includes(FINALIZER)) return;
  if (group.spec.deletionPolicy === 'Delete') {
    const why = 'the deletion policy is Delete';
    // A copy of a claim may have come with its labels, so the name decides.
    const ofMembers = [CLAIMS, PODS].flatMap((kind) =>
      children
        .all<object>(kind)
        .filter(({ metadata }) => metadata.name === `${group.metadata.name}-${metadata.labels?.[MEMBER]}`)
        .map((child) => ({ kind, child })),
    );
    await Promise.all(ofMembers.map(({ kind, child }) => children.delete(kind, child, why)));
    if (ofMembers.length > 0) return;
    const names = PARTS.map((part) => secretName(group, part));
    const secrets = children.all(SECRETS).filter(({ metadata }) => names.includes(metadata.name));
    await Promise.all(secrets.map((each) => children.delete(SECRETS, each, why)));
  }
  await setFinalizer(cluster, group, false);
}

async function setFinalizer(cluster: Cluster, group: GroupResource, wanted: boolean): Promise<GroupResource> {
  const { finalizers: held = [], resourceVersion } = group.metadata;
  if (held.includes(FINALIZER) === wanted) return group;
  const finalizers = wanted ? [...held, FINALIZER] : held.filter((each) => each !== FINALIZER);
  const patched = await cluster.api.patch(GROUPS, group.metadata, { metadata: { finalizers, resourceVersion } });
  if (!patched.metadata.deletionTimestamp) cluster.cache(GROUPS).remember(patched);
  return patched;
}
