import type { SchemaOptions } from '@sinclair/typebox';
import { NAME_RULE, RULES, type Rule } from './rules.ts';
import { API_GROUP, KIND, PLURAL, ShardGroupSchema, VERSION } from './shard-group.ts';

const READY = '.status.conditions[?(@.type=="Ready")]';

const PRINTER_COLUMNS = [
  { name: 'Ready', type: 'string', jsonPath: `${READY}.status` },
  { name: 'Reason', type: 'string', jsonPath: `${READY}.reason` },
  { name: 'Shards', type: 'integer', jsonPath: '.status.shards' },
  { name: 'Routers', type: 'integer', jsonPath: '.status.readyRouters' },
  { name: 'Redundancy', type: 'integer', jsonPath: '.spec.computeRedundancy' },
  { name: 'ACU', type: 'number', jsonPath: '.status.allocatedACU' },
  { name: 'MaxACU', type: 'integer', jsonPath: '.spec.maxACU' },
  { name: 'Endpoint', type: 'string', jsonPath: '.status.endpoint' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Message', type: 'string', jsonPath: `${READY}.message`, priority: 1 },
];

export function customResourceDefinition(): object {
  const schema = structural(ShardGroupSchema);
  const openAPIV3Schema = {
    ...schema,
    required: ['spec'],
    // The API server checks the rest of these three itself.
    properties: {
      ...schema.properties,
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: {
        type: 'object',
        properties: { name: { type: 'string', 'x-kubernetes-validations': [validation(NAME_RULE)] } },
      },
    },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${PLURAL}.${API_GROUP}`,
      // Deleting the definition would delete every group.
      annotations: { 'helm.sh/resource-policy': 'keep' },
    },
    spec: {
      group: API_GROUP,
      scope: 'Namespaced',
      names: { kind: KIND, plural: PLURAL, singular: KIND.toLowerCase(), shortNames: ['sg'] },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: PRINTER_COLUMNS,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

/** Rewrites JSON Schema in the dialect that Kubernetes calls structural. */
function structural(schema: SchemaOptions): SchemaOptions {
  const { type, properties, required, items, additionalProperties, [RULES]: rules, ...rest } = schema;
  const fields = Object.entries<SchemaOptions>(properties ?? {});
  const mandatory = required?.filter((name: string) => properties[name].default === undefined) ?? [];
  return {
    ...(Array.isArray(type) ? { 'x-kubernetes-int-or-string': true } : { type }),
    ...Object.fromEntries(Object.entries(rest)),
    ...(mandatory.length > 0 && { required: mandatory }),
    ...(properties && { properties: Object.fromEntries(fields.map(([name, field]) => [name, structural(field)])) }),
    ...(items && { items: structural(items) }),
    ...(additionalProperties && { additionalProperties: structural(additionalProperties) }),
    ...(rules && { 'x-kubernetes-validations': rules.map(validation) }),
  };
}

function validation({ cel, message, fieldPath, culprit }: Rule): object {
  return {
    rule: cel,
    message,
    ...(fieldPath && { fieldPath }),
    ...(culprit && { messageExpression: `'%s ${message}'.format([${culprit.cel}])` }),
  };
}
