import type { SchemaOptions } from '@sinclair/typebox';
import { OWNED_PARAMETER_PREFIXES, OWNED_PARAMETERS } from '../parameters.ts';
import { NAME_RULE, RULES, type Rule } from '../rules.ts';
import { ShardGroupSchema, SpecSchema, StatusSchema } from '../shard-group.ts';

const code = (text: unknown) => `\`${text}\``;

function typeOf(schema: SchemaOptions): string {
  if (schema.enum) return schema.enum.map(code).join(', ');
  if (schema.minimum !== undefined) return `${schema.minimum} to ${schema.maximum}`;
  if (schema.type === 'array') return 'list';
  return schema.additionalProperties ? 'map' : schema.type;
}

function fields(schema: SchemaOptions, prefix: string): { path: string; field: SchemaOptions; required: boolean }[] {
  return Object.entries<SchemaOptions>(schema.properties ?? {}).flatMap(([name, field]) => [
    { path: prefix + name, field, required: schema.required?.includes(name) },
    ...(field.items ? fields(field.items, `${prefix}${name}[].`) : fields(field, `${prefix}${name}.`)),
  ]);
}

function defaultOf(field: SchemaOptions, required: boolean): string {
  if (field.default === undefined) return required ? 'required' : '';
  return typeof field.default === 'object' ? '' : code(field.default);
}

function rules(schema: SchemaOptions, path: string): string[] {
  return [
    ...(schema[RULES] ?? []).map(
      ({ fieldPath = '', culprit, message }: Rule) =>
        `| ${code(path + fieldPath)} | ${culprit ? 'NAME ' : ''}${message} |`,
    ),
    ...Object.entries<SchemaOptions>(schema.properties ?? {}).flatMap(([name, field]) =>
      rules(field, `${path}.${name}`),
    ),
    ...(schema.items ? rules(schema.items, `${path}[]`) : []),
    ...(schema.additionalProperties ? rules(schema.additionalProperties, `${path}.NAME`) : []),
  ];
}

/** The page docs/shardgroup.md. */
export function reference(): string {
  const spec = fields(SpecSchema, '').map(
    ({ path, field, required }) =>
      `| ${code(path)} | ${typeOf(field)} | ${defaultOf(field, required)} | ${field.description} |`,
  );
  const status = fields(StatusSchema, '').map(
    ({ path, field }) => `| ${code(path)} | ${typeOf(field)} | ${field.description} |`,
  );
  const families = OWNED_PARAMETER_PREFIXES.map((prefix) => `${prefix.replace('[.]', '.')}*`);
  return `<!-- Generated from crds/shard-group.ts by \`npx vitest run crds --update\`. -->

# ShardGroup reference

${ShardGroupSchema.description} \`kubectl explain shardgroup.spec\` shows the same fields, and
[Running on Kubernetes](kubernetes.md) says what the operator makes of them.

\`\`\`yaml
apiVersion: tranche.dev/v1alpha1
kind: ShardGroup
metadata: {name: shop}
spec:
  maxACU: 16
  computeRedundancy: 1
  storage: {size: 50Gi}
  parameters: {work_mem: 16MB, jit: "off"}
\`\`\`

## Spec

| field | values | default | meaning |
|---|---|---|---|
${spec.join('\n')}

## What is refused

Besides unknown fields and values outside the table above, \`kubectl apply\` and \`tranche dev -f\` refuse these. Only the
API server has the earlier spec, so only it refuses a change.

| field | message |
|---|---|
| \`metadata.name\` | ${NAME_RULE.message} |
${rules(SpecSchema, 'spec').join('\n')}

Tranche sets these parameters itself: ${[...OWNED_PARAMETERS, ...families].sort().map(code).join(', ')}.

## Status

| field | values | meaning |
|---|---|---|
${status.join('\n')}
`;
}
