// What a container runtime does: a process in its pod's network, with mounts, ids and a PID namespace of its own.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { nameOf } from '../api.ts';
import { bind } from '../bind.ts';
import { IMAGE_USER } from '../image.ts';
import type { PodNetwork } from '../network.ts';
import { environmentOf, expand } from './environment.ts';
import type { Machine } from './node.ts';
import type { Volumes } from './volumes.ts';

/** What the containers of a pod share. */
export interface Sandbox {
  readonly pod: V1Pod;
  readonly directory: string;
  readonly network: PodNetwork;
  readonly volumes: Volumes;
}

export interface ContainerProcess {
  readonly address: string;
  readonly exitCode: Promise<number>;
  isAlive(): boolean;
  port(nameOrNumber: string | number): number;
  signal(signal: NodeJS.Signals): void;
  exec(command: readonly string[], signal: AbortSignal): Promise<unknown>;
}

const SHARED_MEMORY_BYTES = 64 * 1024 * 1024;
const KILLED = 137;
const ANNOUNCE = ['/bin/sh', '-c', 'echo >&4; exec "$@" 4>&-', 'announce'];

export function hostnameOf(pod: V1Pod): string {
  return pod.spec?.hostname ?? nameOf(pod).name.slice(0, 63);
}

function dropPrivileges(pod: V1Pod, container: V1Container): string[] {
  const {
    runAsUser = IMAGE_USER,
    runAsGroup,
    runAsNonRoot,
  } = { ...pod.spec?.securityContext, ...container.securityContext };
  if (runAsNonRoot && runAsUser === 0) throw new Error("container's runAsUser breaks non-root policy");
  const group = runAsGroup ?? (runAsUser === IMAGE_USER ? IMAGE_USER : 0);
  const { fsGroup = group, supplementalGroups = [] } = pod.spec?.securityContext ?? {};
  const groups = new Set([group, fsGroup, ...supplementalGroups]);
  return [
    'setpriv',
    `--reuid=${runAsUser}`,
    `--regid=${group}`,
    `--groups=${[...groups]}`,
    '--inh-caps=-all',
    '--bounding-set=-all',
    '--',
  ];
}

function mounts({ directory, volumes }: Sandbox, container: V1Container): string[] {
  const outermostFirst = (container.volumeMounts ?? []).toSorted((a, b) => a.mountPath.length - b.mountPath.length);
  return [
    ...[
      '--proc',
      '/proc',
      '--dev',
      '/dev',
      '--perms',
      '1777',
      '--size',
      `${SHARED_MEMORY_BYTES}`,
      '--tmpfs',
      '/dev/shm',
    ],
    ...['hosts', 'resolv.conf'].flatMap((name) => bind(join(directory, name), `/etc/${name}`)),
    ...outermostFirst.flatMap((mount) => volumes.bind(mount)),
    ...(container.securityContext?.readOnlyRootFilesystem ? ['--remount-ro', '/'] : []),
  ];
}

/** Throws if the spec cannot be run. `newLogFile` is called once it is known that it can. */
export function startProcess(
  { api, image }: Machine,
  sandbox: Sandbox,
  container: V1Container,
  directory: string,
  newLogFile: () => string,
): ContainerProcess {
  const { pod, network } = sandbox;
  const variables = environmentOf(api, pod, container, network.address);
  const environment = Object.entries({ ...image.environment, HOSTNAME: hostnameOf(pod), ...variables });
  const asItsUser = [...dropPrivileges(pod, container), 'env', '-i', ...environment.map((pair) => pair.join('='))];
  const command = [...(container.command ?? ['tranche']), ...(container.args ?? [])].map((word) =>
    expand(word, variables),
  );
  const args = [
    ...[
      `--net=${network.namespace}`,
      'bwrap',
      '--unshare-pid',
      '--as-pid-1',
      '--unshare-ipc',
      '--unshare-uts',
      '--new-session',
    ],
    ...['--hostname', hostnameOf(pod), '--cap-add', 'ALL', '--info-fd', '3', '--chdir', container.workingDir ?? '/'],
    ...image.unpack(join(directory, 'image')),
    ...mounts(sandbox, container),
  ];
  const log = openSync(newLogFile(), 'a');
  const child = spawn('nsenter', [...args, ...ANNOUNCE, ...asItsUser, ...command], {
    stdio: ['ignore', log, log, 'pipe', 'pipe'],
  });
  closeSync(log);
  // bubblewrap tells which process is the container's first. Nothing may enter it until its mounts are in place.
  const pid = Promise.all([text(child.stdio[3] as Readable), once(child.stdio[4] as Readable, 'data')]).then(
    ([info]) => info.match(/"child-pid": (\d+)/)?.[1],
  );
  const isAlive = (): boolean => child.exitCode === null && child.signalCode === null;
  return {
    address: network.address,
    exitCode: once(child, 'exit').then(([code]) => code ?? KILLED),
    isAlive,
    port: (port) => Number(container.ports?.find(({ name }) => name === port)?.containerPort ?? port),
    // It may end at any moment, and then there is nothing left to do.
    signal: (signal) => void pid.then((id) => isAlive() && process.kill(Number(id), signal)).catch(() => {}),
    exec: async (words, signal) =>
      promisify(execFile)(
        'nsenter',
        [`--target=${await pid}`, '--mount', '--net', '--pid', '--ipc', '--uts', ...asItsUser, ...words],
        { signal },
      ),
  };
}
