import { MIN_MEMBER_ACU, STARTING_ROUTERS_CEL, STARTING_SHARDS_CEL, startingMembers } from './members.ts';
import { OWNED_PARAMETER_PREFIXES, OWNED_PARAMETERS, PARAMETER_NAME } from './parameters.ts';

/** The schema keyword that holds rules. It becomes `x-kubernetes-validations` in the CRD. */
export const RULES = 'rules';

/** A check that JSON Schema cannot state, written for the API server and for this program side by side. */
export interface Rule<Value = never> {
  readonly cel: string;
  readonly message: string;
  /** The field to blame, relative to the checked value. */
  readonly fieldPath?: string;
  /** Absent from rules that compare with the stored resource, which only the API server has. */
  readonly holds?: (value: Value) => boolean;
  /** Finds the map key that broke the rule, to put before the message. */
  readonly culprit?: { readonly cel: string; readonly find: (value: Value) => string | undefined };
}

export function matches(pattern: string, message: string): Rule<string> {
  return { cel: `self.matches(r'${pattern}')`, message, holds: (text) => new RegExp(pattern).test(text) };
}

export function fixedAtCreation(field: string, reason: string): Rule {
  return {
    cel: `has(self.${field}) ? has(oldSelf.${field}) && self.${field} == oldSelf.${field} : !has(oldSelf.${field})`,
    fieldPath: `.${field}`,
    message: `cannot change once the group exists: ${reason}`,
  };
}

function noKey(cel: string, isBad: (key: string) => boolean, message: string): Rule<object> {
  const find = (map: object): string | undefined => Object.keys(map).find(isBad);
  return {
    cel: `!self.exists(key, ${cel})`,
    message,
    holds: (map) => find(map) === undefined,
    culprit: { cel: `self.filter(key, ${cel})[0]`, find },
  };
}

/** Leaves room, in a 63-character DNS label, for the longest suffix of a child: a router Pod's. */
export const MAX_NAME_LENGTH = 39;
const NAME = `^[a-z]([-a-z0-9]{0,${MAX_NAME_LENGTH - 2}}[a-z0-9])?$`;

export const NAME_RULE: Rule<string> = matches(
  NAME,
  `must be at most ${MAX_NAME_LENGTH} lower-case letters, digits and hyphens, start with a letter and not end with ` +
    "a hyphen, because the group's Services and Pods are named after it",
);

interface Capacity {
  readonly maxACU: number;
  readonly minACU?: number;
  readonly shards?: number;
  readonly routers?: number;
}

export const CAPACITY_RULES: readonly Rule<Capacity>[] = [
  {
    cel: '!has(self.minACU) || self.minACU <= self.maxACU',
    fieldPath: '.minACU',
    message: 'must not be more than maxACU',
    holds: ({ minACU, maxACU }) => minACU === undefined || minACU <= maxACU,
  },
  {
    cel: `${STARTING_SHARDS_CEL} + ${STARTING_ROUTERS_CEL} <= self.maxACU * ${1 / MIN_MEMBER_ACU}`,
    fieldPath: '.maxACU',
    message: `is too small: each shard and each router needs ${MIN_MEMBER_ACU} ACU; raise it, or lower shards or routers`,
    holds: (capacity) => {
      const { shards, routers } = startingMembers(capacity);
      return (shards + routers) * MIN_MEMBER_ACU <= capacity.maxACU;
    },
  },
];

const SIZE = '^[1-9][0-9]{0,5}([.][0-9]{1,3})?[GT]i?$|^[1-9][0-9]{3,8}Mi?$';

export const STORAGE_SIZE_RULES: readonly Rule<string>[] = [
  matches(SIZE, 'must be 1G or more, with one of the units Mi, Gi, Ti, M, G and T, as in 50Gi'),
  {
    cel: '!isQuantity(self) || quantity(self).compareTo(quantity(oldSelf)) >= 0',
    message: 'cannot be lowered, because volumes do not shrink',
  },
];

const OWNED = `^(${[...OWNED_PARAMETERS, ...OWNED_PARAMETER_PREFIXES.map((prefix) => `${prefix}.*`)].join('|')})$`;

export const PARAMETER_RULES: readonly Rule<object>[] = [
  noKey(
    `!key.matches(r'${PARAMETER_NAME}')`,
    (key) => !new RegExp(PARAMETER_NAME).test(key),
    'is not the name of a PostgreSQL parameter',
  ),
  noKey(
    `key.matches(r'(?i)${OWNED}')`,
    (key) => new RegExp(OWNED, 'i').test(key),
    'is set by Tranche and cannot be changed',
  ),
];

const ONE_LINE = '^[^\\x00\\n\\r]*$';

export const PARAMETER_VALUE_RULE: Rule<string | number> = {
  cel: `type(self) == int || self.matches(r'${ONE_LINE}')`,
  message: 'must be one line',
  holds: (value) => new RegExp(ONE_LINE).test(String(value)),
};

const LABEL_WORD = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const LABEL_KEY = `([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${LABEL_WORD}`;

export const LABEL_KEYS_RULE: Rule<object> = noKey(
  `!key.matches(r'^${LABEL_KEY}$')`,
  (key) => !new RegExp(`^${LABEL_KEY}$`).test(key),
  'is not the name of a label',
);
export const TAINT_KEY_RULE: Rule<string> = matches(`^(${LABEL_KEY})?$`, 'must be a name, as in example.com/database');
export const LABEL_VALUE_RULE: Rule<string> = matches(
  `^(${LABEL_WORD})?$`,
  'must be letters and digits, with hyphens, underscores and dots only between them',
);

export const TOLERATION_RULES: readonly Rule<{
  key?: string;
  operator?: string;
  value?: string;
  effect?: string;
  tolerationSeconds?: number;
}>[] = [
  {
    cel: "has(self.key) && self.key != '' || has(self.operator) && self.operator == 'Exists'",
    message: 'needs a key, unless its operator is Exists',
    holds: ({ key, operator }) => Boolean(key) || operator === 'Exists',
  },
  {
    cel: "!has(self.value) || self.value == '' || !has(self.operator) || self.operator != 'Exists'",
    message: 'cannot have a value when its operator is Exists',
    holds: ({ value, operator }) => !value || operator !== 'Exists',
  },
  {
    cel: "!has(self.tolerationSeconds) || has(self.effect) && self.effect == 'NoExecute'",
    message: 'can have tolerationSeconds only when its effect is NoExecute',
    holds: ({ tolerationSeconds, effect }) => tolerationSeconds === undefined || effect === 'NoExecute',
  },
];
