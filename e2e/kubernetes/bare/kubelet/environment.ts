import type { V1Container, V1EnvVarSource, V1Pod, V1ResourceFieldSelector } from '@kubernetes/client-node';
import { GATEWAY } from '../addresses.ts';
import { type Api, nameOf } from '../api.ts';

export type Entries = Record<string, Buffer>;
type Variables = Record<string, string>;

function decode(data: Variables = {}, encoding: BufferEncoding): Entries {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, encoding)]));
}

/** A Secret's or ConfigMap's entries. */
export function entriesOf(
  api: Api,
  pod: V1Pod,
  kind: 'secret' | 'configmap',
  { name = '', optional = false },
): Entries {
  const { namespace } = nameOf(pod);
  const secret = kind === 'secret' && api.secrets.get(name, namespace);
  if (secret) return decode(secret.data, 'base64');
  const configMap = kind === 'configmap' && api.configMaps.get(name, namespace);
  if (configMap) return { ...decode(configMap.data, 'utf8'), ...decode(configMap.binaryData, 'base64') };
  if (optional) return {};
  throw new Error(`${kind} "${name}" not found`);
}

/** The downward API. */
export function podField({ metadata = {}, spec }: V1Pod, path: string, address?: string): string {
  const [, map, key] = path.match(/^metadata\.(labels|annotations)(?:\['(.*)'\])?$/) ?? [];
  if (map === 'labels' || map === 'annotations') {
    const entries = metadata[map] ?? {};
    if (key) return entries[key] ?? '';
    return Object.keys(entries)
      .sort()
      .map((name) => `${name}=${JSON.stringify(entries[name])}`)
      .join('\n');
  }
  const fields: Partial<Variables> = {
    'metadata.name': metadata.name,
    'metadata.namespace': metadata.namespace,
    'metadata.uid': metadata.uid,
    'spec.nodeName': spec?.nodeName,
    'spec.serviceAccountName': spec?.serviceAccountName,
    'status.hostIP': GATEWAY,
    'status.hostIPs': GATEWAY,
    'status.podIP': address,
    'status.podIPs': address,
  };
  return fields[path] ?? '';
}

function quantity(text: string): number {
  const [, digits, prefix = '', binary] = text.match(/^(.*?)(?:([mkKMGTP])(i)?)?$/) ?? [];
  if (prefix === 'm') return Number(digits) / 1000;
  return Number(digits) * (binary ? 1024 : 1000) ** (prefix ? 'KMGTP'.indexOf(prefix.toUpperCase()) + 1 : 0);
}

export function resourceField(pod: V1Pod, { containerName, resource, divisor = '1' }: V1ResourceFieldSelector): string {
  const [kind, name = ''] = resource.split('.');
  const { resources } = pod.spec?.containers.find((container) => container.name === containerName) ?? {};
  const amount = (kind === 'limits' ? resources?.limits : resources?.requests)?.[name] ?? '0';
  return String(Math.ceil(quantity(amount) / (quantity(divisor) || 1)));
}

/** Replaces `$(NAME)` as Kubernetes does: `$$` is a dollar sign, and an unknown name stays as it is. */
export function expand(text: string, variables: Variables): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name) => (whole === '$$' ? '$' : (variables[name] ?? whole)));
}

function serviceLinks(api: Api, pod: V1Pod): Variables {
  const neighbours = pod.spec?.enableServiceLinks ? api.services.list(nameOf(pod).namespace) : [];
  const links = [api.services.get('kubernetes', 'default') ?? {}, ...neighbours].flatMap((service) => {
    const { clusterIP, ports } = service.spec ?? {};
    if (!clusterIP || clusterIP === 'None') return [];
    const prefix = nameOf(service).name.toUpperCase().replaceAll('-', '_');
    const port = ports?.[0]?.port;
    return [
      [`${prefix}_SERVICE_HOST`, clusterIP],
      [`${prefix}_SERVICE_PORT`, `${port}`],
      [`${prefix}_PORT`, `tcp://${clusterIP}:${port}`],
    ];
  });
  return Object.fromEntries(links);
}

export function environmentOf(api: Api, pod: V1Pod, container: V1Container, address: string): Variables {
  const valueFrom = ({
    fieldRef,
    resourceFieldRef,
    secretKeyRef,
    configMapKeyRef,
  }: V1EnvVarSource): string | undefined => {
    if (fieldRef) return podField(pod, fieldRef.fieldPath, address);
    if (resourceFieldRef) return resourceField(pod, { containerName: container.name, ...resourceFieldRef });
    const reference = secretKeyRef ?? configMapKeyRef ?? { key: '' };
    const value = entriesOf(api, pod, secretKeyRef ? 'secret' : 'configmap', reference)[reference.key];
    if (!value && !reference.optional) throw new Error(`couldn't find key ${reference.key} in ${reference.name}`);
    return value?.toString();
  };
  const variables = serviceLinks(api, pod);
  for (const { prefix = '', secretRef, configMapRef = {} } of container.envFrom ?? []) {
    const entries = entriesOf(api, pod, secretRef ? 'secret' : 'configmap', secretRef ?? configMapRef);
    for (const [key, value] of Object.entries(entries)) variables[prefix + key] = value.toString();
  }
  for (const variable of container.env ?? []) {
    const value = variable.valueFrom ? valueFrom(variable.valueFrom) : expand(variable.value ?? '', variables);
    if (value !== undefined) variables[variable.name] = value;
  }
  return variables;
}
