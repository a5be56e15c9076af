import { isDeepStrictEqual } from 'node:util';
import { API_GROUP, KIND } from '../../crds/shard-group.ts';
import type { GroupEvent } from '../core/steps.ts';
import type { ApiObject, Kind } from './controller/api.ts';
import type { Cluster } from './controller/controller.ts';
import { digest } from './digest.ts';
import type { GroupResource } from './kinds.ts';
import { groupOf, keyOf } from './manifests/metadata.ts';

/**
 * A digest of what was asked for together with what the API server made of it. It breaks when either the spec or
 * the child changes, and holds under any default or admission webhook, so an idle operator has nothing to write.
 */
const SEAL = `${API_GROUP}/seal`;

type Metadata = ApiObject['metadata'];
type Child = ApiObject & { spec?: unknown; data?: unknown };

export class NameTakenError extends Error {}

/** Reads and writes the objects that make up one group, and never one that is not the group's. */
export class Children {
  readonly #cluster: Cluster;
  readonly #group: GroupResource;
  readonly #announce: (event: GroupEvent) => void;

  constructor(cluster: Cluster, group: GroupResource, announce: (event: GroupEvent) => void) {
    this.#cluster = cluster;
    this.#group = group;
    this.#announce = announce;
  }

  all<Shape extends object>(kind: Kind<Shape>): (Shape & ApiObject)[] {
    const { namespace, name } = this.#group.metadata;
    return this.#cluster.cache(kind).withKey(keyOf(namespace, name));
  }

  /** Only the API server is believed that a child is missing: the watch may be behind, or the label gone. */
  async find<Shape extends object>(kind: Kind<Shape>, name: string): Promise<(Shape & ApiObject) | undefined> {
    const place = { namespace: this.#group.metadata.namespace, name };
    const found = this.#cluster.cache(kind).get(place) ?? (await this.#cluster.api.get(kind, place));
    if (!found || groupOf(found) === this.#group.metadata.name) return found;
    throw new NameTakenError(
      `${kind.kind} ${name} exists and does not belong to this group: remove it, or give the group another name`,
    );
  }

  /** Makes a child's `spec` or `data` as desired. It fails if the child is no longer `live`. */
  async ensure<Shape extends object>(
    kind: Kind<Shape>,
    desired: Shape & Child,
    live: (Shape & Child) | undefined,
  ): Promise<Shape & ApiObject> {
    const sealOf = ({ spec, data }: Child): string => digest([desired.spec ?? desired.data, spec ?? data]);
    if (live && live.metadata.annotations?.[SEAL] === sealOf(live)) return this.mend(kind, desired.metadata, live);
    // The server leaves `data` as it is, and undoing an edit to a `spec` makes the old seal good again.
    const guess = (desired.spec && live?.metadata.annotations?.[SEAL]) || sealOf(desired);
    const metadata = withAnnotations(desired.metadata, { [SEAL]: guess as string });
    const written = live
      ? await this.#update(kind, { ...live, ...desired, metadata: merge(live.metadata, metadata) })
      : await this.create(kind, { ...desired, metadata });
    return this.annotate(kind, written, { [SEAL]: sealOf(written) });
  }

  /** Puts back the group's labels, annotations and ownership, and keeps those that others added. */
  async mend<Shape extends object>(
    kind: Kind<Shape>,
    desired: Metadata,
    live: Shape & ApiObject,
  ): Promise<Shape & ApiObject> {
    const pick = ({ labels, annotations, ownerReferences = [] }: Metadata): object => ({
      labels,
      annotations,
      ownerReferences,
    });
    const mended = pick(merge(live.metadata, desired));
    if (live.metadata.deletionTimestamp || isDeepStrictEqual(mended, pick(live.metadata))) return live;
    const { resourceVersion } = live.metadata;
    const patched = await this.patch(kind, live, { metadata: { ...mended, resourceVersion } });
    this.#tell('Repaired', kind, live, ': its labels or owner had changed');
    return patched;
  }

  async create<Shape extends object>(kind: Kind<Shape>, object: Shape & ApiObject): Promise<Shape & ApiObject> {
    const created = this.#remember(kind, await this.#cluster.api.create(kind, object));
    this.#tell('Created', kind, created);
    return created;
  }

  async annotate<Shape extends object>(
    kind: Kind<Shape>,
    live: Shape & ApiObject,
    annotations: Record<string, string>,
  ): Promise<Shape & ApiObject> {
    const isThere = Object.entries(annotations).every(([key, value]) => live.metadata.annotations?.[key] === value);
    return isThere ? live : this.patch(kind, live, { metadata: { annotations } });
  }

  async patch<Shape extends object>(kind: Kind<Shape>, live: ApiObject, changes: object): Promise<Shape & ApiObject> {
    return this.#remember(kind, await this.#cluster.api.patch(kind, live.metadata, changes));
  }

  async delete(kind: Kind, live: ApiObject, why: string): Promise<void> {
    if (live.metadata.deletionTimestamp) return;
    const lingering = await this.#cluster.api.delete(kind, live);
    if (lingering) this.#remember(kind, lingering);
    this.#tell('Deleted', kind, live, `: ${why}`);
  }

  async #update<Shape extends object>(kind: Kind<Shape>, object: Shape & ApiObject): Promise<Shape & ApiObject> {
    const updated = this.#remember(kind, await this.#cluster.api.replace(kind, object));
    this.#tell('Updated', kind, updated);
    return updated;
  }

  #remember<Shape extends object>(kind: Kind<Shape>, object: Shape & ApiObject): Shape & ApiObject {
    this.#cluster.cache(kind).remember(object);
    return object;
  }

  #tell(verb: string, { kind }: Kind, { metadata }: ApiObject, detail = ''): void {
    this.#announce({ type: 'Normal', reason: `${kind}${verb}`, message: `${verb} ${kind} ${metadata.name}${detail}` });
  }
}

export function withAnnotations(metadata: Metadata, annotations: Record<string, string>): Metadata {
  return { ...metadata, annotations: { ...metadata.annotations, ...annotations } };
}

function merge(live: Metadata, desired: Metadata): Metadata {
  const otherOwners = live.ownerReferences?.filter(({ kind }) => kind !== KIND) ?? [];
  return {
    ...withAnnotations(live, desired.annotations ?? {}),
    labels: { ...live.labels, ...desired.labels },
    ownerReferences: [...(desired.ownerReferences ?? []), ...otherOwners],
  };
}
