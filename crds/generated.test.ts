import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { customResourceDefinition } from './definition.ts';
import { reference } from './testing/reference.ts';

// A template, because Helm never upgrades what is in a chart's crds/ folder.
test("the chart's CRD is current", async () => {
  const yaml = stringify(customResourceDefinition(), { version: '1.1', aliasDuplicateObjects: false, lineWidth: 120 });
  expect(yaml).not.toContain('{{');
  await expect(
    `# Generated from crds/shard-group.ts by \`npx vitest run crds --update\`.\n${yaml}`,
  ).toMatchFileSnapshot('../charts/tranche/templates/shardgroups.yaml');
});

test('the field reference is current', async () => {
  await expect(reference()).toMatchFileSnapshot('../docs/shardgroup.md');
});
