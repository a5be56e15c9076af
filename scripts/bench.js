// `npm run bench -- [workloads] [--seconds N] [--rounds N]`: sets up, then runs the benchmark.
import { join } from 'node:path';
import { main, putOnPath, ROOT, run, which } from './setup/commands.js';
import { setUpPostgres } from './setup/postgres.js';
import { setUpProject } from './setup/project.js';
import { installFromDebian } from './setup/sources.js';

await main(() => {
  setUpProject();
  putOnPath('/usr/sbin');
  setUpPostgres();
  if (!which('pgbouncer')) installFromDebian(['pgbouncer']);
  run([process.execPath, join(ROOT, 'dist/bench/main.js'), ...process.argv.slice(2)], { stdio: 'inherit' });
});
