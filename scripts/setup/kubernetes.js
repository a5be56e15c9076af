import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ask, putOnPath, SetupError, typed, which } from './commands.js';
import {
  CACHE,
  condaForgeHas,
  installFromCondaForge,
  installFromDebian,
  isInstalled,
  unpackFromDebian,
} from './sources.js';

const IS_ROOT = process.getuid?.() === 0;
const X86_LIBRARIES = '/usr/x86_64-linux-gnu';
const CLIENTS = ['kubernetes-client=1.34', 'kubernetes-helm'];

/** An ordinary user becomes root over their subordinate ids, so that pods still run as users of their own. */
export const BECOME_ROOT = IS_ROOT ? [] : ['--map-auto', '--map-root-user'];

/**
 * @param {Record<string, string>} packageOfProgram
 * @returns {string[]}
 */
function missingPackages(packageOfProgram) {
  return Object.entries(packageOfProgram).flatMap(([program, name]) => (which(program) ? [] : [name]));
}

/**
 * @param {string} prefix
 * @returns {boolean}
 */
function needsEmulation(prefix) {
  const ELF_X86_64 = 0x3e;
  const isLinuxOnArm = process.platform === 'linux' && process.arch === 'arm64';
  return isLinuxOnArm && readFileSync(join(prefix, 'bin/kubectl')).readUInt16LE(18) === ELF_X86_64;
}

/**
 * @param {string} prefix
 * @returns {string} a directory of scripts that start the prefix's programs under QEMU
 */
function writeEmulators(prefix) {
  const directory = join(prefix, 'emulated');
  if (existsSync(directory)) return directory;
  mkdirSync(directory);
  for (const program of readdirSync(join(prefix, 'bin'))) {
    const command = typed(['qemu-x86_64-static', '-L', X86_LIBRARIES, join(prefix, 'bin', program)]);
    writeFileSync(join(directory, program), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
  }
  return directory;
}

/**
 * Puts the programs on the PATH. Where conda-forge has no arm64 build of them, the x86-64 one is emulated.
 * @param {string} name
 * @param {readonly string[]} programs
 * @param {readonly string[]} packages
 * @returns {string[]} the Debian packages that they still need
 */
function provide(name, programs, packages) {
  if (programs.every(which)) return [];
  const prefix = join(CACHE, name);
  if (!isInstalled(prefix)) {
    const emulated = process.platform === 'linux' && process.arch === 'arm64' && !condaForgeHas(packages);
    installFromCondaForge(prefix, packages, { emulated });
  }
  if (!needsEmulation(prefix)) {
    putOnPath(join(prefix, 'bin'));
    return [];
  }
  putOnPath(writeEmulators(prefix));
  return [
    ...missingPackages({ 'qemu-x86_64-static': 'qemu-user-static' }),
    ...(existsSync(join(X86_LIBRARIES, 'lib/libc.so.6')) ? [] : ['libc6-amd64-cross']),
  ];
}

/** @returns {void} */
function provideEtcd() {
  if (which('etcd')) return;
  if (which('apt-get')) {
    const directory = join(CACHE, 'etcd-server');
    if (!existsSync(directory)) unpackFromDebian('etcd-server', directory);
    putOnPath(join(directory, 'usr/bin'));
  } else {
    const prefix = join(CACHE, 'etcd');
    if (!isInstalled(prefix)) installFromCondaForge(prefix, ['etcd']);
    putOnPath(join(prefix, 'bin'));
  }
}

/**
 * Puts on the PATH all that the bare control plane runs, but for PostgreSQL.
 * @returns {void}
 */
export function setUpBareCluster() {
  if (process.platform !== 'linux')
    throw new SetupError('the bare control plane needs Linux: set TRANCHE_TEST_CLUSTER=kind');
  // An ordinary user's PATH leaves out ip and nft.
  process.env.PATH += ':/usr/sbin:/sbin';
  installFromDebian([
    ...provide(
      'kubernetes-1.34',
      ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl', 'helm'],
      ['kubernetes-server=1.34', ...CLIENTS],
    ),
    ...missingPackages({ ip: 'iproute2', nft: 'nftables', bwrap: 'bubblewrap', setpriv: 'util-linux' }),
    ...missingPackages(IS_ROOT ? {} : { newuidmap: 'uidmap' }),
  ]);
  provideEtcd();
  if (
    ask([
      'unshare',
      ...BECOME_ROOT,
      '--net',
      '--mount',
      '--pid',
      '--fork',
      '--mount-proc',
      'nft',
      'list',
      'ruleset',
    ]) === undefined
  ) {
    const advice = IS_ROOT ? 'TRANCHE_TEST_CLUSTER=kind npm run test:k8s' : 'sudo env PATH="$PATH" npm run test:k8s';
    throw new SetupError(`this user may not make network, mount and PID namespaces. Run:\n\n  ${advice}\n`);
  }
}

/**
 * Puts kind, kubectl and Helm on the PATH.
 * @returns {void}
 */
export function setUpKind() {
  if (!which('docker'))
    throw new SetupError('kind needs Docker. On Debian, run:\n\n  sudo apt-get install docker.io\n');
  installFromDebian(provide('kind', ['kind', 'kubectl', 'helm'], ['kubernetes-kind', ...CLIENTS]));
}

/** @returns {'bare' | 'kind'} the cluster that the Kubernetes suite runs on */
export function chosenCluster() {
  const choice = process.env.TRANCHE_TEST_CLUSTER || (process.platform === 'linux' ? 'bare' : 'kind');
  if (choice === 'bare' || choice === 'kind') return choice;
  throw new SetupError(`TRANCHE_TEST_CLUSTER is "${choice}", and must be "bare" or "kind"`);
}
