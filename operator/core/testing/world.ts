import { digestOrders, type Orders, type Report } from '../../../common/agent-api.ts';
import { API_VERSION, KIND, type ShardGroupSpec, type ShardGroupStatus } from '../../../crds/shard-group.ts';
import { parseShardGroup } from '../../../crds/validate.ts';
import { decide } from '../decide.ts';
import type { Observed } from '../observed.ts';
import type { GroupRecord, ShardRecord } from '../record.ts';
import { describeGroup } from '../status.ts';
import type { Step } from '../steps.ts';

export function specOf(spec: object): ShardGroupSpec {
  return parseShardGroup({ apiVersion: API_VERSION, kind: KIND, metadata: { name: 'shop' }, spec }).spec;
}

export interface ModelMember {
  orders: Orders | null;
  systemId: string | null;
  /** For how long it has been down; 0 while it is up. */
  downMs: number;
}

/** A group whose members do at once what they are told, for driving the core. */
export class World {
  spec: ShardGroupSpec;
  zones = ['a', 'b', 'c'];
  record: GroupRecord | null = null;
  status: ShardGroupStatus | undefined;
  /** Whether standbys have flushed all of their primary's WAL. */
  caughtUp = true;
  readonly members = new Map<string, ModelMember>();
  readonly events: string[] = [];
  #passes = 0;

  constructor(spec: object) {
    this.spec = specOf(spec);
  }

  member(name: string): ModelMember {
    const member = this.members.get(name);
    if (!member) throw new Error(`no volume ${name}`);
    return member;
  }

  shard(id: number): ShardRecord | undefined {
    return this.record?.shards[id];
  }

  condition(type: string): string {
    const found = this.status?.conditions.find((condition) => condition.type === type);
    return `${found?.status} ${found?.reason}: ${found?.message}`;
  }

  /** One pass, by an operator that dies after `limit` steps. */
  pass(limit = Number.POSITIVE_INFINITY): readonly Step[] {
    const observed: Observed = {
      record: this.record,
      members: [...this.members.keys()].map((name) => ({ name, zone: null, api: null })),
      readyRouters: 2,
      zones: this.zones,
      endpoint: 'shop:5432',
    };
    const up = [...this.members].filter(([, member]) => member.downMs === 0);
    const reports = new Map(up.map(([name]) => [name, this.#report(name)]));
    const newGroupId = `group-${++this.#passes}`;
    const { steps, outcome } = decide({ spec: this.spec, observed, reports, newGroupId, verifierFor: (id) => id });
    for (const step of steps.slice(0, limit)) this.#take(step);
    const group = { spec: this.spec, generation: 1, status: this.status };
    this.status = describeGroup(group, outcome, observed, reports, new Date(this.#passes * 1000));
    return steps;
  }

  settle(): this {
    for (let pass = 0; pass < 20; pass++) if (this.pass().length === 1) return this;
    throw new Error('the operator does not come to rest');
  }

  #take(step: Step): void {
    switch (step.kind) {
      case 'record':
        this.record = step.record;
        this.events.push(...step.events.map(({ reason }) => reason));
        break;
      case 'deploy':
        for (const { name } of step.layout.shards.flatMap((shard) => shard.members)) {
          if (!this.members.has(name)) this.members.set(name, { orders: null, systemId: null, downMs: 0 });
        }
        break;
      case 'order': {
        const { member: name, assignment } = step.orders;
        const member = this.member(name);
        member.orders = step.orders;
        if (name !== assignment.primary) member.systemId ??= assignment.systemId;
        else if (!assignment.systemId) member.systemId ??= `${name}@${this.#passes}`;
      }
    }
  }

  #report(name: string): Report {
    const { orders, systemId } = this.member(name);
    const assignment = orders?.assignment ?? null;
    const leading = assignment?.primary === name && systemId !== null;
    const standbys = (assignment?.members ?? [])
      .filter((member) => member.name !== name)
      .map(({ name: standby }) => {
        const member = this.members.get(standby);
        return { name: standby, absentMs: member?.downMs || (member?.systemId ? 0 : 1) };
      });
    const syncSet = assignment?.syncSet ?? [];
    const confirmed = standbys.some((standby) => syncSet.includes(standby.name) && standby.absentMs === 0);
    return {
      version: 1,
      member: name,
      phase: systemId ? 'running' : 'waiting',
      assignment,
      ordersDigest: orders && digestOrders(orders),
      ordersApplied: systemId !== null,
      systemId,
      serving: leading && assignment.systemId !== null,
      postgresPid: null,
      replication: leading
        ? { standbys, syncSet, settled: syncSet.length === 0 || (this.caughtUp && confirmed) }
        : null,
      problem: null,
      parameterError: null,
      pendingRestart: [],
    };
  }
}
