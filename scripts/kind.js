// `npm run kind`: builds the image, makes a three-zone kind cluster, loads the image and installs the chart.
import { dirname } from 'node:path';
import { main, run, say, which } from './setup/commands.js';
import { startKind } from './setup/kind.js';

const CLUSTER = 'tranche';

await main(() => {
  const tag = startKind(CLUSTER);
  run([
    ...['helm', 'upgrade', '--install', 'tranche', 'charts/tranche', '--kube-context', `kind-${CLUSTER}`],
    ...['--namespace', 'tranche-system', '--create-namespace', '--set', `image.tag=${tag}`, '--wait'],
  ]);
  say(`ready, as kubectl's current context kind-${CLUSTER}. kubectl is in ${dirname(which('kubectl') ?? '')}`);
  say(`to remove the cluster: ${which('kind')} delete cluster --name ${CLUSTER}`);
});
