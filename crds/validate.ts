import { Ajv, type ErrorObject, type SchemaValidateFunction } from 'ajv';
import { RULES, type Rule } from './rules.ts';
import { type ShardGroup, ShardGroupSchema } from './shard-group.ts';

export class InvalidManifestError extends Error {
  /** Each starts with the path of its field. */
  readonly problems: readonly string[];

  constructor(problems: readonly string[]) {
    super(`the ShardGroup is invalid: ${problems.join('; ')}`);
    this.problems = problems;
  }
}

const checkRules: SchemaValidateFunction = (rules: Rule<unknown>[], value: unknown, _schema, context) => {
  checkRules.errors = rules
    .filter((rule) => rule.holds?.(value) === false)
    .map((rule) => ({
      keyword: RULES,
      instancePath: `${context?.instancePath}${rule.fieldPath?.replace('.', '/') ?? ''}`,
      message: rule.culprit ? `${rule.culprit.find(value)} ${rule.message}` : rule.message,
    }));
  return checkRules.errors.length === 0;
};

const validate = new Ajv({ allErrors: true, useDefaults: true, allowUnionTypes: true, verbose: true })
  .addVocabulary(['x-kubernetes-list-type', 'x-kubernetes-list-map-keys'])
  .addFormat('date-time', true)
  .addKeyword({ keyword: RULES, type: ['object', 'string'], validate: checkRules })
  .compile<ShardGroup>(ShardGroupSchema);

/** Checks a parsed manifest as the API server would, and returns a copy with its defaults applied. */
export function parseShardGroup(manifest: unknown): ShardGroup {
  const group = withoutNulls(manifest);
  if (validate(group)) return group;
  const errors = validate.errors ?? [];
  // A rule's verdict on a value of the wrong shape would only mislead.
  const ofShape = errors.filter((error) => error.keyword !== RULES);
  throw new InvalidManifestError((ofShape.length > 0 ? ofShape : errors).map(describe));
}

/** A key with nothing after it parses as null, which the API server takes as absent. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).filter(([, field]) => field !== null && field !== undefined);
  return Object.fromEntries(entries.map(([key, field]) => [key, withoutNulls(field)]));
}

function describe({ instancePath, keyword, params, message, parentSchema }: ErrorObject): string {
  const steps = instancePath.split('/').slice(1);
  const at = (...more: string[]): string =>
    [...steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~')), ...more].join('.') || 'manifest';
  switch (keyword) {
    case 'required':
      return `${at(params.missingProperty)}: is required`;
    case 'additionalProperties':
      return `${at(params.additionalProperty)}: unknown field (known: ${Object.keys(parentSchema?.properties).join(', ')})`;
    case 'enum':
      return `${at()}: must be ${params.allowedValues.join(' or ')}`;
    case 'type':
      return `${at()}: must be ${Array.isArray(params.type) ? 'a whole number or a string, so quote it' : `of type ${params.type}`}`;
    default:
      return `${at()}: ${message}`;
  }
}
