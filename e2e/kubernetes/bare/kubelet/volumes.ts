import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import type {
  V1KeyToPath,
  V1Pod,
  V1ProjectedVolumeSource,
  V1ServiceAccountTokenProjection,
  V1Volume,
  V1VolumeMount,
  V1VolumeProjection,
} from '@kubernetes/client-node';
import { type Api, nameOf } from '../api.ts';
import { bind } from '../bind.ts';
import { system } from '../programs.ts';
import { type Entries, entriesOf, podField, resourceField } from './environment.ts';

interface File {
  readonly path: string;
  readonly content: Buffer;
  readonly mode?: number | undefined;
}

/** Secret, ConfigMap and downward API volumes are each a projection of one source. */
function asProjection({ projected, secret, configMap, downwardAPI }: V1Volume): V1ProjectedVolumeSource | undefined {
  if (secret) return { defaultMode: secret.defaultMode, sources: [{ secret: { ...secret, name: secret.secretName } }] };
  if (configMap) return { defaultMode: configMap.defaultMode, sources: [{ configMap }] };
  if (downwardAPI) return { defaultMode: downwardAPI.defaultMode, sources: [{ downwardAPI }] };
  return projected;
}

function select(entries: Entries, { items, optional }: { items?: V1KeyToPath[]; optional?: boolean }): File[] {
  if (!items) return Object.entries(entries).map(([path, content]) => ({ path, content }));
  return items.flatMap(({ key, path, mode }) => {
    const content = entries[key];
    if (!content && !optional) throw new Error(`references non-existent key: ${key}`);
    return content ? [{ path, content, mode }] : [];
  });
}

function giveToGroup(directory: string, group: number | undefined, rights: 'r' | 'rw'): void {
  if (group === undefined) return;
  system(['chgrp', '--recursive', '--no-dereference', `${group}`, directory]);
  system(['chmod', '--recursive', `ug+${rights}X`, directory]);
  system(['find', directory, '-type', 'd', '-exec', 'chmod', 'g+s', '{}', '+']);
}

/** Swaps all the files at once behind a `..data` link, as the kubelet does, so a watch on one file misses it here too. */
function publish(directory: string, files: readonly File[], fsGroup: number | undefined): void {
  const version = `..${process.hrtime.bigint()}`;
  mkdirSync(join(directory, version), { recursive: true });
  for (const { path, content, mode = 0o644 } of files) {
    const file = join(directory, version, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    chmodSync(file, mode);
  }
  giveToGroup(join(directory, version), fsGroup, 'r');
  symlinkSync(version, join(directory, '..next'));
  renameSync(join(directory, '..next'), join(directory, '..data'));
  const names = readdirSync(join(directory, version));
  const present = readdirSync(directory);
  for (const name of names.filter((name) => !present.includes(name)))
    symlinkSync(`..data/${name}`, join(directory, name));
  const kept = [...names, '..data', version];
  for (const name of present.filter((name) => !kept.includes(name))) rmSync(join(directory, name), { recursive: true });
}

/** One pod's volumes. */
export class Volumes {
  private readonly mounted = new Map<string, { path: string; published?: string }>();
  private readonly tokens = new Map<string, string>();

  constructor(
    private readonly api: Api,
    private readonly directory: string,
  ) {}

  /** Makes each volume, or brings it up to date. Returns what stands in the way of one, if anything does. */
  async sync(pod: V1Pod): Promise<string | undefined> {
    let problem: string | undefined;
    for (const volume of pod.spec?.volumes ?? []) {
      try {
        const projection = asProjection(volume);
        if (projection) await this.project(pod, volume.name, projection);
        else if (!this.mounted.has(volume.name)) this.mounted.set(volume.name, { path: this.attach(pod, volume) });
      } catch (error) {
        problem = `volume "${volume.name}": ${(error as Error).message}`;
      }
    }
    return problem;
  }

  /** bubblewrap's arguments for one mount. */
  bind({ name, mountPath, subPath = '', readOnly }: V1VolumeMount): string[] {
    const { path = '', published } = this.mounted.get(name) ?? {};
    const source = join(path, subPath);
    if (!existsSync(source)) {
      mkdirSync(source, { recursive: true });
      chmodSync(source, statSync(path).mode);
    }
    return bind(source, mountPath, readOnly || published ? 'read' : 'write');
  }

  private attach(pod: V1Pod, { name, emptyDir, persistentVolumeClaim }: V1Volume): string {
    const { fsGroup, fsGroupChangePolicy } = pod.spec?.securityContext ?? {};
    if (emptyDir) {
      const path = join(this.directory, name);
      mkdirSync(path, { recursive: true });
      chmodSync(path, 0o777);
      giveToGroup(path, fsGroup, 'rw');
      return path;
    }
    if (!persistentVolumeClaim) throw new Error('this cluster has no volumes of that kind');
    const claim = this.api.claims.get(persistentVolumeClaim.claimName, nameOf(pod).namespace);
    const path = this.api.volumes.get(claim?.spec?.volumeName ?? '')?.spec?.local?.path;
    if (!path) throw new Error('its claim is not bound');
    if (fsGroupChangePolicy !== 'OnRootMismatch' || statSync(path).gid !== fsGroup) giveToGroup(path, fsGroup, 'rw');
    return path;
  }

  private async project(
    pod: V1Pod,
    name: string,
    { sources = [], defaultMode }: V1ProjectedVolumeSource,
  ): Promise<void> {
    const found = await Promise.all(sources.map((source) => this.filesOf(pod, source)));
    const files = found.flat().map((file) => ({ ...file, mode: file.mode ?? defaultMode }));
    const published = JSON.stringify(files.map(({ path, content }) => [path, content.toString('base64')]));
    if (published === this.mounted.get(name)?.published) return;
    const path = join(this.directory, name);
    publish(path, files, pod.spec?.securityContext?.fsGroup);
    this.mounted.set(name, { path, published });
  }

  private async filesOf(
    pod: V1Pod,
    { secret, configMap, downwardAPI, serviceAccountToken }: V1VolumeProjection,
  ): Promise<File[]> {
    if (secret) return select(entriesOf(this.api, pod, 'secret', secret), secret);
    if (configMap) return select(entriesOf(this.api, pod, 'configmap', configMap), configMap);
    if (serviceAccountToken)
      return [{ path: serviceAccountToken.path, content: Buffer.from(await this.token(pod, serviceAccountToken)) }];
    return (downwardAPI?.items ?? []).map(({ path, mode, fieldRef, resourceFieldRef }) => {
      const value = resourceFieldRef ? resourceField(pod, resourceFieldRef) : podField(pod, fieldRef?.fieldPath ?? '');
      return { path, mode, content: Buffer.from(value) };
    });
  }

  /** Asked for once: the API server makes the usual service account token good for a year. */
  private async token(
    pod: V1Pod,
    { audience = '', expirationSeconds }: V1ServiceAccountTokenProjection,
  ): Promise<string> {
    const known = this.tokens.get(audience);
    if (known) return known;
    const { name, namespace } = nameOf(pod);
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid: pod.metadata?.uid };
    const { status } = await this.api.core.createNamespacedServiceAccountToken({
      namespace,
      name: pod.spec?.serviceAccountName ?? 'default',
      body: { spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef } },
    });
    this.tokens.set(audience, status?.token ?? '');
    return status?.token ?? '';
  }
}
