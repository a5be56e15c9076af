import { type SchemaOptions, type Static, type TUnsafe, Type } from '@sinclair/typebox';
import {
  CAPACITY_RULES,
  fixedAtCreation,
  LABEL_KEYS_RULE,
  LABEL_VALUE_RULE,
  matches,
  NAME_RULE,
  PARAMETER_RULES,
  PARAMETER_VALUE_RULE,
  RULES,
  STORAGE_SIZE_RULES,
  TAINT_KEY_RULE,
  TOLERATION_RULES,
} from './rules.ts';

export const API_GROUP = 'tranche.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${API_GROUP}/${VERSION}`;
export const KIND = 'ShardGroup';
export const PLURAL = 'shardgroups';

const CLOSED = { additionalProperties: false } as const;

// Kubernetes takes neither `const` nor `patternProperties`, which TypeBox's own unions and records are made of.
function oneOf<const Values extends string[]>(values: Values, options: SchemaOptions = {}): TUnsafe<Values[number]> {
  return Type.Unsafe({ type: 'string', enum: values, ...options });
}

function mapOf<Value>(values: SchemaOptions, options: SchemaOptions): TUnsafe<Record<string, Value>> {
  return Type.Unsafe({ type: 'object', additionalProperties: values, ...options });
}

const Storage = Type.Object(
  {
    size: Type.String({
      description: "The size of each member's volume, such as 50Gi. It can be raised if the class allows expansion.",
      default: '10Gi',
      maxLength: 16,
      [RULES]: STORAGE_SIZE_RULES,
    }),
    className: Type.Optional(
      Type.String({
        description: "The StorageClass of the volumes; by default, the cluster's default class. It cannot change.",
        maxLength: 253,
        [RULES]: [matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$', 'must be the name of a StorageClass')],
      }),
    ),
  },
  {
    ...CLOSED,
    description: 'The volume that each primary and each standby has.',
    default: {},
    [RULES]: [fixedAtCreation('className', 'a volume keeps its class')],
  },
);

const Toleration = Type.Object(
  {
    key: Type.Optional(
      Type.String({ description: "The taint's key; empty for every key.", maxLength: 317, [RULES]: [TAINT_KEY_RULE] }),
    ),
    operator: Type.Optional(
      oneOf(['Equal', 'Exists'], { description: 'Whether the value must match; Equal if unset.' }),
    ),
    value: Type.Optional(
      Type.String({ description: "The taint's value.", maxLength: 63, [RULES]: [LABEL_VALUE_RULE] }),
    ),
    effect: Type.Optional(
      oneOf(['NoSchedule', 'PreferNoSchedule', 'NoExecute'], { description: "The taint's effect; any if unset." }),
    ),
    tolerationSeconds: Type.Optional(Type.Integer({ description: 'How long a NoExecute taint is tolerated.' })),
  },
  { ...CLOSED, [RULES]: TOLERATION_RULES },
);

export const SpecSchema = Type.Object(
  {
    maxACU: Type.Integer({
      description:
        'The budget for all routers and shard primaries together. One ACU is 2 GiB of memory and a quarter of a ' +
        'core. Each standby matches its primary, on top of the budget.',
      minimum: 2,
      maximum: 6144,
    }),
    minACU: Type.Optional(
      Type.Integer({
        description: 'The least capacity that routers and shard primaries hold together. At most maxACU.',
        minimum: 1,
        maximum: 6144,
      }),
    ),
    computeRedundancy: Type.Integer({
      description: 'How many standbys each shard has, each in another zone.',
      minimum: 0,
      maximum: 2,
      default: 0,
    }),
    shards: Type.Optional(
      Type.Integer({
        description: 'How many shards the group starts with; by default 2 to 16, by maxACU. It cannot change.',
        minimum: 1,
        maximum: 256,
      }),
    ),
    routers: Type.Optional(
      Type.Integer({
        description: 'How many routers the group starts with; by default 2 to 8, by maxACU.',
        minimum: 1,
        maximum: 64,
      }),
    ),
    storage: Storage,
    image: Type.Optional(
      Type.String({
        description: "The Tranche image that routers and shards run; by default, the operator's.",
        maxLength: 512,
        [RULES]: [
          matches('^[A-Za-z0-9][-A-Za-z0-9._:/@]*$', 'must be an image reference, as in example.com/tranche:1'),
        ],
      }),
    ),
    parameters: mapOf<string | number>(
      { type: ['integer', 'string'], maxLength: 1024, [RULES]: [PARAMETER_VALUE_RULE] },
      {
        description:
          'PostgreSQL parameters for every shard. A value is a whole number or a string, so quote "on", "off" ' +
          'and "1.1". Parameters that Tranche sets itself are refused.',
        default: {},
        maxProperties: 128,
        [RULES]: PARAMETER_RULES,
      },
    ),
    serviceType: oneOf(['ClusterIP', 'NodePort', 'LoadBalancer'], {
      description: 'The type of the Service that clients connect to.',
      default: 'ClusterIP',
    }),
    nodeSelector: mapOf<string>(
      { type: 'string', maxLength: 63, [RULES]: [LABEL_VALUE_RULE] },
      {
        description: 'Labels that a node must have to run routers and shards.',
        default: {},
        maxProperties: 32,
        [RULES]: [LABEL_KEYS_RULE],
      },
    ),
    tolerations: Type.Array(Toleration, {
      description: 'Taints that routers and shards tolerate, as in a Pod.',
      default: [],
      maxItems: 32,
    }),
    deletionPolicy: oneOf(['Retain', 'Delete'], {
      description:
        'What deleting the group does to its volumes and credentials. Retain keeps them, and a group of the same ' +
        'name takes them up again. Delete destroys the data.',
      default: 'Retain',
    }),
  },
  {
    ...CLOSED,
    description: 'What the group should be.',
    [RULES]: [...CAPACITY_RULES, fixedAtCreation('shards', 'it is only the number that the group starts with')],
  },
);

const ConditionSchema = Type.Object(
  {
    type: Type.String({ description: 'What the condition is about.' }),
    status: oneOf(['True', 'False', 'Unknown'], { description: 'Whether it holds.' }),
    reason: Type.String({ description: 'Why, in one word.' }),
    message: Type.String({ description: 'Why, in a sentence.' }),
    lastTransitionTime: Type.String({ description: 'When its status last changed.', format: 'date-time' }),
    observedGeneration: Type.Optional(Type.Integer({ description: 'The generation that it was judged for.' })),
  },
  CLOSED,
);

const MemberStatusSchema = Type.Object(
  {
    name: Type.String({ description: "The member's name. Its Pod and claim have the group's name before it." }),
    shard: Type.Integer({ description: 'The shard that it belongs to.' }),
    role: oneOf(['primary', 'standby'], { description: 'Its role in the shard.' }),
    zone: Type.Optional(Type.String({ description: 'The zone that it runs in.' })),
    ready: Type.Boolean({ description: 'Whether it serves, as a primary, or follows, as a standby.' }),
  },
  CLOSED,
);

export const StatusSchema = Type.Object(
  {
    observedGeneration: Type.Optional(Type.Integer({ description: 'The generation that this status describes.' })),
    conditions: Type.Array(ConditionSchema, {
      description: 'The standard conditions. Wait for Ready before connecting.',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
    }),
    endpoint: Type.Optional(Type.String({ description: 'The host and port that clients connect to.' })),
    allocatedACU: Type.Optional(Type.Number({ description: 'What routers and shard primaries hold of the budget.' })),
    shards: Type.Optional(Type.Integer({ description: 'How many shards the group has.' })),
    routers: Type.Optional(Type.Integer({ description: 'How many routers the group should have.' })),
    readyRouters: Type.Optional(Type.Integer({ description: 'How many routers take connections.' })),
    members: Type.Optional(Type.Array(MemberStatusSchema, { description: "Every shard's primary and standbys." })),
  },
  { ...CLOSED, description: 'What the operator last saw.' },
);

export const ShardGroupSchema = Type.Object(
  {
    apiVersion: oneOf([API_VERSION]),
    kind: oneOf([KIND]),
    metadata: Type.Object({ name: Type.String({ [RULES]: [NAME_RULE] }) }),
    spec: SpecSchema,
    status: Type.Optional(StatusSchema),
  },
  { ...CLOSED, description: 'Many PostgreSQL servers that behave as one, behind one endpoint.' },
);

/** With its defaults applied. */
export type ShardGroupSpec = Static<typeof SpecSchema>;
export type ShardGroupStatus = Static<typeof StatusSchema>;
export type Condition = Static<typeof ConditionSchema>;
export type MemberStatus = Static<typeof MemberStatusSchema>;
export type ShardGroup = Static<typeof ShardGroupSchema>;
