import { expect } from 'vitest';
import { client, eventually, type Namespace } from './kubectl.ts';

/** One router and one shard: the least that a test can wait for. */
export const SMALLEST = { maxACU: 2, shards: 1, routers: 1 };

export const uids = (objects) => objects.map(({ metadata }) => metadata.uid).sort();

export const conditionOf = (object, type: string) => object.status?.conditions?.find((each) => each.type === type);

/** A ShardGroup, as its user handles it. */
export class Group {
  readonly resource: string;
  readonly selector: string;

  constructor(
    readonly namespace: Namespace,
    readonly name: string,
  ) {
    this.resource = `shardgroup/${name}`;
    this.selector = `tranche.dev/group=${name}`;
  }

  apply(spec: object, ...flags: string[]) {
    const manifest = { apiVersion: 'tranche.dev/v1alpha1', kind: 'ShardGroup', metadata: { name: this.name }, spec };
    return this.namespace.apply(manifest, ...flags);
  }

  get() {
    return this.namespace.get(this.resource);
  }

  children(kinds: string, component?: 'router' | 'shard') {
    return this.namespace.list(
      kinds,
      component ? `${this.selector},tranche.dev/component=${component}` : this.selector,
    );
  }

  ready() {
    return this.namespace.wait('condition=Ready', this.resource);
  }

  /** Waits out a disturbance, which the status may not have shown yet. */
  async recovered() {
    await eventually(async () => {
      const [group, pods] = await Promise.all([this.get(), this.children('pods')]);
      expect(conditionOf(group, 'Ready')).toMatchObject({
        status: 'True',
        observedGeneration: group.metadata.generation,
      });
      const serving = pods.filter(
        (pod) => conditionOf(pod, 'Ready')?.status === 'True' && !pod.metadata.deletionTimestamp,
      );
      expect(serving).toHaveLength(pods.length);
      expect(pods).toHaveLength(group.status.routers + group.status.members.length);
    });
  }

  async credentials(): Promise<Record<string, string>> {
    const { data } = await this.namespace.get(`secret/${this.name}-credentials`);
    return Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
  }

  async sql(...statements: string[]) {
    const { uri } = await this.credentials();
    const commands = statements.map((text) => `--command=${text}`);
    return (await client('psql', '-XqAt', '--set=ON_ERROR_STOP=1', ...commands, uri)).trim();
  }
}
