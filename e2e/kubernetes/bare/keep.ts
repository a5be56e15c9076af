// `npm run cluster`: keeps one bare cluster up until Ctrl-C, for trying things by hand.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { typed } from '../../../scripts/setup/commands.js';
import { launchBareCluster } from './launch.ts';

const cluster = await launchBareCluster();
const directory = mkdtempSync(join(tmpdir(), 'tranche-cluster-'));
const enter = join(directory, 'enter');
writeFileSync(enter, `#!/bin/sh\nexec ${typed(cluster.enter)} "$@"\n`, { mode: 0o700 });
process.on('exit', () => rmSync(directory, { recursive: true }));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, cluster.stop);
console.log(
  `The cluster is up until Ctrl-C (process ${process.pid}). Run commands in it like this:\n\n  ${enter} kubectl get nodes\n`,
);
