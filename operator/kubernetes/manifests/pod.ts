import type { V1PodSpec, V1Probe, V1Volume } from '@kubernetes/client-node';
import type { Size } from '../../core/layout.ts';
import type { GroupResource } from '../kinds.ts';
import { configFile, configName, MOUNTS, TOPOLOGY_FILE } from './config.ts';
import { type Part, secretName } from './secrets.ts';
import { PORTS } from './services.ts';

/** The image's `postgres` user and group. */
const USER = 999;

/** The operator's own image, for groups that name none. */
export interface Image {
  readonly name: string;
  readonly pullPolicy: string;
}

type VolumeSource = Omit<V1Volume, 'name'>;

export interface Process {
  readonly command: 'router' | 'agent';
  /** Whose configuration it gets: `router`, or a member's name. */
  readonly name: string;
  readonly size: Size;
  readonly ports: readonly (keyof typeof PORTS)[];
  readonly volumes: Partial<Record<keyof typeof MOUNTS, VolumeSource>>;
}

export function secretVolume(group: GroupResource, part: Part): VolumeSource {
  return { secret: { secretName: secretName(group, part), defaultMode: 0o440 } };
}

/** What the Pods of routers and of members have in common. It meets the `restricted` Pod Security Standard. */
export function podSpec(group: GroupResource, image: Image, process: Process): V1PodSpec {
  const { size } = process;
  // Naming the files makes the kubelet wait until its copy of the ConfigMap has them.
  const items = [configFile(process.name), TOPOLOGY_FILE].map((file) => ({ key: file, path: file }));
  const volumes = Object.entries({ config: { configMap: { name: configName(group), items } }, ...process.volumes });
  const probe = (path: string, periodSeconds: number, failureThreshold: number): V1Probe => ({
    httpGet: { path, port: 'health' },
    periodSeconds,
    failureThreshold,
    timeoutSeconds: 5,
  });
  return {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    nodeSelector: group.spec.nodeSelector,
    tolerations: group.spec.tolerations,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER,
      runAsGroup: USER,
      fsGroup: USER,
      // Otherwise each start walks the whole volume.
      fsGroupChangePolicy: 'OnRootMismatch',
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [
      {
        name: process.command,
        image: group.spec.image ?? image.name,
        imagePullPolicy: image.pullPolicy,
        command: ['tranche', process.command, '--config', `${MOUNTS.config}/${configFile(process.name)}`],
        ports: [...process.ports, 'health' as const].map((name) => ({ name, containerPort: PORTS[name] })),
        resources: {
          requests: { cpu: `${size.cpuMillis}m`, memory: `${size.memoryMiB}Mi` },
          limits: { memory: `${size.memoryLimitMiB}Mi` },
        },
        readinessProbe: probe('/readyz', 2, 3),
        // A busy machine is not a failure, so this waits two minutes.
        livenessProbe: probe('/healthz', 10, 12),
        volumeMounts: volumes.map(([name]) => ({ name, mountPath: MOUNTS[name as keyof typeof MOUNTS] })),
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ['ALL'] },
        },
      },
    ],
    volumes: volumes.map(([name, source]) => ({ name, ...source })),
  };
}
