import type { LRUCache } from 'lru-cache';
import type { Layout, MemberLayout } from '../core/layout.ts';
import type { Observed } from '../core/observed.ts';
import type { GroupRecord } from '../core/record.ts';
import type { GroupEvent } from '../core/steps.ts';
import type { Credentials } from '../credentials/credentials.ts';
import type { Runtime } from '../runtime.ts';
import { Children } from './children.ts';
import { type ApiObject, type Kind, pathOf } from './controller/api.ts';
import type { Cluster } from './controller/controller.ts';
import { digest } from './digest.ts';
import { type Fault, isPassing, problemOf } from './faults.ts';
import {
  CLAIMS,
  type Claim,
  CONFIG_MAPS,
  type ConfigMap,
  DEPLOYMENTS,
  type GroupResource,
  NODES,
  PODS,
  SECRETS,
  SERVICES,
  type Secret,
} from './kinds.ts';
import { config, configName } from './manifests/config.ts';
import { memberClaim, memberPod } from './manifests/members.ts';
import { COMPONENT, childName, GROUP } from './manifests/metadata.ts';
import type { Image } from './manifests/pod.ts';
import { readRecord, recordData, recordMetadata } from './manifests/record.ts';
import { routerDeployment, routersName } from './manifests/routers.ts';
import { PARTS, type Part, readCredentials, secret, secretName } from './manifests/secrets.ts';
import {
  endpointHost,
  endpointNames,
  endpointService,
  membersDomain,
  membersService,
  PORTS,
} from './manifests/services.ts';
import { ensureClaim, ensurePod, growClaim } from './members.ts';
import { isReady, observeMember, podTrouble, usableZones } from './observe.ts';

export interface Surroundings {
  readonly cluster: Cluster;
  readonly image: Image;
  /** Recent refusals. Until one expires, the request is not made again. */
  readonly refusals: LRUCache<string, Fault>;
}

/** One pass over one group on Kubernetes. */
export class KubernetesRuntime implements Runtime {
  readonly endpointNames: readonly string[];
  readonly announce: (event: GroupEvent) => void;
  /** What could not be done. `deploy` goes on past each, so that one refused child holds up nothing else. */
  readonly faults: Fault[] = [];
  readonly #surroundings: Surroundings;
  readonly #group: GroupResource;
  readonly #children: Children;
  readonly #secrets = new Map<Part, Secret | undefined>();
  #credentials: Partial<Credentials> = {};
  #record: ConfigMap | undefined;

  constructor(surroundings: Surroundings, group: GroupResource, announce: (event: GroupEvent) => void) {
    this.#surroundings = surroundings;
    this.#group = group;
    this.#children = new Children(surroundings.cluster, group, announce);
    this.announce = announce;
    this.endpointNames = endpointNames(group, surroundings.cluster.cache(SERVICES).get(group.metadata));
  }

  async loadCredentials(): Promise<Partial<Credentials>> {
    for (const part of PARTS)
      this.#secrets.set(part, await this.#children.find(SECRETS, secretName(this.#group, part)));
    this.#credentials = readCredentials(this.#secrets);
    return this.#credentials;
  }

  async saveCredentials(changed: Partial<Credentials>): Promise<void> {
    this.#credentials = { ...this.#credentials, ...changed };
    for (const part of PARTS) await this.#ensureSecret(part);
  }

  async observe(): Promise<Observed> {
    const group = this.#group;
    const nodes = this.#surroundings.cluster.cache(NODES);
    const record = await this.#loadRecord();
    const pods = new Map(this.#children.all(PODS).map((pod) => [pod.metadata.name, pod]));
    // No record and no volumes make a new group, so that is never concluded from the cache.
    const claims = record ? this.#children.all(CLAIMS) : await this.#listClaims();
    const members = claims.flatMap((claim) => {
      const name = claim.metadata.name.slice(childName(group, '').length);
      if (claim.metadata.name !== childName(group, name) || !/^shard-\d+-\d+$/.test(name)) return [];
      const pod = pods.get(claim.metadata.name);
      return observeMember(name, claim, pod, nodes.get({ name: pod?.spec?.nodeName ?? '' }));
    });
    const routers = [...pods.values()].filter(({ metadata }) => metadata.labels?.[COMPONENT] === 'router');
    const refused = this.#children
      .all(DEPLOYMENTS)
      .flatMap(({ status }) => status?.conditions?.find(({ type }) => type === 'ReplicaFailure')?.message ?? []);
    const [routerTrouble] = [...refused, ...routers.flatMap((pod) => podTrouble(pod) ?? []).sort()];
    // The old routers keep the group ready while new ones fail, and the members should not follow those.
    if (routerTrouble) this.#unapplied('RouterFailing', `a router: ${routerTrouble}`);
    return {
      record,
      members: members.sort((a, b) => a.name.localeCompare(b.name)),
      readyRouters: routers.filter(isReady).length,
      routerTrouble,
      zones: usableZones(nodes.all(), group.spec),
      endpoint: `${endpointHost(group)}:${PORTS.postgres}`,
    };
  }

  async saveRecord(record: GroupRecord): Promise<void> {
    const { api, cache } = this.#surroundings.cluster;
    const { resourceVersion } = this.#record?.metadata ?? {};
    const metadata = { ...recordMetadata(this.#group), resourceVersion };
    const object = { metadata, data: recordData(record) };
    this.#record = await (resourceVersion ? api.replace(CONFIG_MAPS, object) : api.create(CONFIG_MAPS, object));
    cache(CONFIG_MAPS).remember(this.#record);
  }

  async deploy(layout: Layout): Promise<void> {
    const group = this.#group;
    const { image } = this.#surroundings;
    const certificates = digest([this.#credentials.authority?.cert, this.endpointNames]);
    await Promise.all([
      ...PARTS.map((part) => this.#attempt(`Secret ${part}`, () => this.#ensureSecret(part))),
      this.#ensure(CONFIG_MAPS, configName(group), () => config(group, layout)),
      this.#ensure(SERVICES, membersDomain(group), () => membersService(group)),
      this.#ensure(SERVICES, group.metadata.name, (live) => endpointService(group, live)),
    ]);
    await Promise.all([
      this.#ensure(DEPLOYMENTS, routersName(group), (live) =>
        routerDeployment(group, image, layout.routers, certificates, live),
      ),
      // A shard's members go in turn, so that the scheduler knows of one before it places the next.
      ...layout.shards.map(async ({ members }) => {
        for (const member of members) await this.#attempt(member.name, () => this.#deployMember(member));
      }),
    ]);
    this.faults.sort((a, b) => a.message.localeCompare(b.message));
  }

  async #deployMember(member: MemberLayout): Promise<void> {
    const desired = memberClaim(this.#group, member);
    const { name } = desired.metadata;
    const claim = await ensureClaim(this.#children, desired);
    const verdict = await ensurePod(this.#children, memberPod(this.#group, this.#surroundings.image, member), claim);
    if (verdict.kind === 'outdated') {
      this.#unapplied('RestartNeeded', `Pod ${name} runs an earlier spec: delete it to update it`);
    }
    if (claim.metadata.deletionTimestamp) {
      this.#unapplied('VolumeBeingDeleted', `claim ${name} has been deleted, and its data will go when its Pod does`);
    }
    const { className } = this.#group.spec.storage;
    if (className && className !== claim.spec?.storageClassName) {
      this.#unapplied(
        'StorageClassDiffers',
        `claim ${name} was kept from an earlier group, and is not of class ${className}`,
      );
    }
    await this.#attempt(`${name} size`, () => growClaim(this.#children, desired, claim), 'SpecApplied');
  }

  #unapplied(reason: string, message: string): void {
    this.faults.push({ condition: 'SpecApplied', reason, message });
  }

  async #ensureSecret(part: Part): Promise<void> {
    const desired = secret(this.#group, part, this.#credentials as Credentials);
    this.#secrets.set(part, await this.#children.ensure(SECRETS, desired, this.#secrets.get(part)));
  }

  #ensure<Shape extends object>(
    kind: Kind<Shape>,
    name: string,
    build: (live: (Shape & ApiObject) | undefined) => Shape & ApiObject,
  ): Promise<void> {
    return this.#attempt(`${kind.kind} ${name}`, async () => {
      const live = await this.#children.find(kind, name);
      await this.#children.ensure(kind, build(live), live);
    });
  }

  async #attempt(what: string, act: () => Promise<void>, condition: Fault['condition'] = 'Ready'): Promise<void> {
    const { refusals } = this.#surroundings;
    const id = `${this.#group.metadata.uid} ${this.#group.metadata.generation} ${what}`;
    let fault = refusals.get(id);
    try {
      if (!fault) await act();
    } catch (error) {
      if (isPassing(error)) return;
      fault = { condition, ...problemOf(error) };
      refusals.set(id, fault);
    }
    if (fault) this.faults.push(fault);
  }

  async #loadRecord(): Promise<GroupRecord | null> {
    const metadata = recordMetadata(this.#group);
    this.#record = await this.#children.find(CONFIG_MAPS, metadata.name);
    const record = this.#record && readRecord(this.#group, this.#record);
    if (!this.#record || !record) return null;
    this.#record = await this.#children.mend(CONFIG_MAPS, metadata, this.#record);
    return record;
  }

  async #listClaims(): Promise<Claim[]> {
    const { namespace, name } = this.#group.metadata;
    const query = new URLSearchParams({ labelSelector: `${GROUP}=${name}` });
    const path = `${pathOf(CLAIMS, { namespace })}?${query}`;
    return (await this.#surroundings.cluster.api.call<{ items: Claim[] }>('GET', path)).items;
  }
}
