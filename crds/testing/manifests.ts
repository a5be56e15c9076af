/** Manifests on which the API server and `parseShardGroup` must agree. */
export function manifest(spec: object, name = 'shop') {
  return { apiVersion: 'tranche.dev/v1alpha1', kind: 'ShardGroup', metadata: { name }, spec };
}

const small = (spec: object) => manifest({ maxACU: 16, ...spec });

export const ACCEPTED = [
  manifest({ maxACU: 2 }),
  manifest({ maxACU: 6144, minACU: 6144, computeRedundancy: 2 }, 'a'.repeat(39)),
  manifest({ maxACU: 2, shards: 3, routers: 1 }),
  small({ shards: 30 }),
  small({ storage: null, parameters: null }),
  small({ storage: { size: '1.5Ti', className: 'fast.ssd' } }),
  small({ storage: { size: '2048Mi' } }),
  small({ parameters: { work_mem: '64MB', max_locks_per_transaction: 128, TimeZone: 'UTC', 'app.note': "it's" } }),
  small({ image: 'example.com:5000/db/tranche@sha256:0123', serviceType: 'LoadBalancer', deletionPolicy: 'Delete' }),
  small({ nodeSelector: { 'example.com/disk': 'ssd' }, tolerations: [{ operator: 'Exists' }, { key: 'db' }] }),
];

/** Each with words that its refusal must hold. */
export const REFUSED: [string, ReturnType<typeof manifest>][] = [
  ['spec.maxACU', manifest({})],
  ['spec.maxACU', manifest({ maxACU: 1 })],
  ['spec.maxACU', manifest({ maxACU: 6145 })],
  ['spec.maxACU', manifest({ maxACU: '16' })],
  ['spec.maxAcu', small({ maxAcu: 16 })],
  ['spec.minACU', small({ minACU: 17 })],
  ['spec.computeRedundancy', small({ computeRedundancy: 3 })],
  ['each shard and each router needs', small({ shards: 31 })],
  ['each shard and each router needs', manifest({ maxACU: 2, routers: 3 })],
  ['metadata.name', manifest({ maxACU: 2 }, 'a'.repeat(40))],
  ['metadata.name', manifest({ maxACU: 2 }, 'my.shop')],
  ['metadata.name', manifest({ maxACU: 2 }, '1shop')],
  ['spec.storage.size', small({ storage: { size: '10GB' } })],
  ['spec.storage.size', small({ storage: { size: 10 } })],
  ['spec.storage.size', small({ storage: { size: '100Mi' } })],
  ['spec.storage.class', small({ storage: { class: 'fast' } })],
  ['spec.image', small({ image: 'tranche: 1' })],
  ['spec.serviceType', small({ serviceType: 'ExternalName' })],
  ['spec.deletionPolicy', small({ deletionPolicy: 'delete' })],
  ['fsync is set by Tranche', small({ parameters: { work_mem: '1MB', fsync: 'off' } })],
  ['WAL_LEVEL is set by Tranche', small({ parameters: { WAL_LEVEL: 'minimal' } })],
  ['archive_command is set by Tranche', small({ parameters: { archive_command: 'true' } })],
  ['work mem is not the name', small({ parameters: { 'work mem': '1MB' } })],
  ['must be one line', small({ parameters: { work_mem: '1MB\nfsync = off' } })],
  ['spec.parameters.jit', small({ parameters: { jit: false } })],
  ['spec.parameters.random_page_cost', small({ parameters: { random_page_cost: 1.1 } })],
  ['disk type is not the name', small({ nodeSelector: { 'disk type': 'ssd' } })],
  ['must be letters and digits', small({ nodeSelector: { disk: 'fast ssd' } })],
  ['must be a name', small({ tolerations: [{ key: 'db=only' }] })],
  ['needs a key', small({ tolerations: [{ value: 'db' }] })],
  ['cannot have a value', small({ tolerations: [{ key: 'db', operator: 'Exists', value: 'x' }] })],
  ['tolerationSeconds only', small({ tolerations: [{ key: 'db', tolerationSeconds: 5 }] })],
];
