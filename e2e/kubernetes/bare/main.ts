// Runs the cluster, inside its namespaces. When it ends, the kernel ends every process there and frees all that they made.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { NODES } from './addresses.ts';
import { connect } from './api.ts';
import { startControlPlane } from './control-plane.ts';
import { resolvConf, serveDns } from './dns.ts';
import { Image } from './image.ts';
import { serveLogs } from './kubelet/logs.ts';
import { Kubelet } from './kubelet/node.ts';
import { startNetwork } from './network.ts';
import { system } from './programs.ts';
import { syncServices } from './services.ts';
import { addStorageClass, syncStorage } from './storage.ts';

const QUIET_SYNC_MS = 1000;
const BUSY_SYNC_MS = 50;

const [directory = '', postgresPrograms = ''] = process.argv.slice(2);
// The pipe closes however the process that wants this cluster ends.
process.stdin.resume().on('end', () => process.exit());
process.umask(0o022);
system(['mount', '-t', 'tmpfs', 'cluster', directory]);
writeFileSync(join(directory, 'resolv.conf'), resolvConf('default'));
system(['mount', '--bind', join(directory, 'resolv.conf'), '/etc/resolv.conf']);
startNetwork();

const starting = startControlPlane(join(directory, 'control-plane'), join(directory, 'kubeconfig'));
const image = new Image(join(directory, 'image'), postgresPrograms);
const { kubeconfig, tls } = await starting;

let syncedAt = 0;
const onChange = (): void => {
  syncedAt = 0;
};
const api = await connect(kubeconfig, onChange);
const kubelets = NODES.map(
  (node) => new Kubelet({ api, image, node, directory: join(directory, node.name), onChange }),
);
await Promise.all([addStorageClass(api), ...kubelets.map((kubelet) => kubelet.register())]);
serveDns(api);
serveLogs(kubelets, tls);

let isAnnounced = false;
for (;;) {
  await sleep(BUSY_SYNC_MS);
  if (Date.now() - syncedAt < QUIET_SYNC_MS) continue;
  syncedAt = Date.now();
  syncServices(
    api,
    NODES.filter((_, index) => kubelets[index]?.fault),
  );
  await syncStorage(api, join(directory, 'volumes')).catch(console.error);
  for (const kubelet of kubelets) kubelet.sync();

  const controllersRun =
    api.configMaps.get('kube-root-ca.crt', 'default') && api.nodes.list().every(({ spec }) => !spec?.taints?.length);
  if (controllersRun && !isAnnounced) {
    isAnnounced = true;
    console.log('ready');
  }
}
