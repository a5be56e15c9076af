// A provisioner whose volumes are directories, each tied to the zone of the first pod that needs it.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { V1PersistentVolume, V1PersistentVolumeClaim, V1StorageClass } from '@kubernetes/client-node';
import { NODES } from './addresses.ts';
import { type Api, nameOf, unlessOvertaken } from './api.ts';

const PROVISIONER = 'test.tranche.dev/directory';

export async function addStorageClass(api: Api): Promise<void> {
  await api.objects.create<V1StorageClass>({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'standard', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    provisioner: PROVISIONER,
    volumeBindingMode: 'WaitForFirstConsumer',
  });
}

function volumeFor(claim: V1PersistentVolumeClaim, name: string, path: string, zone: string): V1PersistentVolume {
  const inZone = { key: 'topology.kubernetes.io/zone', operator: 'In', values: [zone] };
  return {
    metadata: { name, annotations: { 'pv.kubernetes.io/provisioned-by': PROVISIONER } },
    spec: {
      capacity: claim.spec?.resources?.requests,
      accessModes: claim.spec?.accessModes,
      storageClassName: claim.spec?.storageClassName,
      persistentVolumeReclaimPolicy: 'Delete',
      claimRef: { ...nameOf(claim), uid: claim.metadata?.uid },
      local: { path },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [inZone] }] } },
    },
  };
}

export async function syncStorage(api: Api, directory: string): Promise<void> {
  for (const claim of api.claims.list()) {
    const { annotations = {}, uid } = claim.metadata ?? {};
    const node = NODES.find(({ name }) => name === annotations['volume.kubernetes.io/selected-node']);
    const name = `pvc-${uid}`;
    const isOurs = annotations['volume.kubernetes.io/storage-provisioner'] === PROVISIONER;
    if (!node || !isOurs || claim.spec?.volumeName || api.volumes.get(name)) continue;
    const path = join(directory, name);
    // As on a new ext4 disk: the top belongs to root and is not empty.
    mkdirSync(join(path, 'lost+found'), { recursive: true });
    await unlessOvertaken(api.core.createPersistentVolume({ body: volumeFor(claim, name, path, node.zone) }));
  }
  for (const volume of api.volumes.list()) {
    const isDiscarded = volume.status?.phase === 'Released' && volume.spec?.persistentVolumeReclaimPolicy === 'Delete';
    if (!isDiscarded || volume.metadata?.deletionTimestamp) continue;
    rmSync(join(directory, nameOf(volume).name), { recursive: true, force: true });
    await unlessOvertaken(api.core.deletePersistentVolume(nameOf(volume)));
  }
}
