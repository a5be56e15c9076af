import * as k8s from '@kubernetes/client-node';

export const STRATEGIC_MERGE = k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.StrategicMergePatch);

/** The API server as the stand-ins see it: clients to write with, and watched copies to read. */
export interface Api {
  readonly core: k8s.CoreV1Api;
  readonly objects: k8s.KubernetesObjectApi;
  readonly nodes: k8s.ObjectCache<k8s.V1Node>;
  readonly pods: k8s.ObjectCache<k8s.V1Pod>;
  readonly secrets: k8s.ObjectCache<k8s.V1Secret>;
  readonly configMaps: k8s.ObjectCache<k8s.V1ConfigMap>;
  readonly claims: k8s.ObjectCache<k8s.V1PersistentVolumeClaim>;
  readonly volumes: k8s.ObjectCache<k8s.V1PersistentVolume>;
  readonly services: k8s.ObjectCache<k8s.V1Service>;
  readonly endpointSlices: k8s.ObjectCache<k8s.V1EndpointSlice>;
}

export async function connect(kubeconfig: string, onChange: () => void): Promise<Api> {
  const config = new k8s.KubeConfig();
  config.loadFromFile(kubeconfig);
  const core = config.makeApiClient(k8s.CoreV1Api);
  const discovery = config.makeApiClient(k8s.DiscoveryV1Api);

  async function watch<T extends k8s.KubernetesObject>(
    path: string,
    list: k8s.ListPromise<T>,
  ): Promise<k8s.ObjectCache<T>> {
    const informer = k8s.makeInformer(config, path, list);
    informer.on('change', onChange);
    // An informer stops at its first error.
    informer.on('error', () => setTimeout(() => informer.start(), 1000));
    await informer.start();
    return informer;
  }

  return {
    core,
    objects: k8s.KubernetesObjectApi.makeApiClient(config),
    nodes: await watch('/api/v1/nodes', () => core.listNode()),
    pods: await watch('/api/v1/pods', () => core.listPodForAllNamespaces()),
    secrets: await watch('/api/v1/secrets', () => core.listSecretForAllNamespaces()),
    configMaps: await watch('/api/v1/configmaps', () => core.listConfigMapForAllNamespaces()),
    claims: await watch('/api/v1/persistentvolumeclaims', () => core.listPersistentVolumeClaimForAllNamespaces()),
    volumes: await watch('/api/v1/persistentvolumes', () => core.listPersistentVolume()),
    services: await watch('/api/v1/services', () => core.listServiceForAllNamespaces()),
    endpointSlices: await watch('/apis/discovery.k8s.io/v1/endpointslices', () =>
      discovery.listEndpointSliceForAllNamespaces(),
    ),
  };
}

/** Waits for a write that has nothing to do if the object is gone, or is already there. */
export async function unlessOvertaken(write: Promise<unknown>): Promise<void> {
  try {
    await write;
  } catch (error) {
    if (!(error instanceof k8s.ApiException && [404, 409].includes(error.code))) throw error;
  }
}

export function nameOf({ metadata }: k8s.KubernetesObject): { name: string; namespace: string } {
  return { name: metadata?.name ?? '', namespace: metadata?.namespace ?? '' };
}
