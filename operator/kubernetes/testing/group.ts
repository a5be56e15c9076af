import { manifest } from '../../../crds/testing/manifests.ts';
import { parseShardGroup } from '../../../crds/validate.ts';
import type { GroupResource } from '../kinds.ts';

export function group(spec: object = {}): GroupResource {
  const parsed = parseShardGroup(manifest({ maxACU: 16, ...spec }));
  return { ...parsed, metadata: { name: 'shop', namespace: 'sales', uid: '1' } };
}
