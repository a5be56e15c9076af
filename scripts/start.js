// `npm start -- [options]`: sets up, then becomes `tranche dev [options]`.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { main, ROOT } from './setup/commands.js';
import { setUpPostgres } from './setup/postgres.js';
import { setUpProject } from './setup/project.js';

await main(async () => {
  setUpProject();
  setUpPostgres();
  // npm moves to the package's root, but the user's paths are relative to where they typed.
  process.chdir(process.env.INIT_CWD ?? '.');
  const cli = join(ROOT, 'dist/cli/main.js');
  // Running in this process leaves no signal to pass on.
  process.argv.splice(1, 1, cli, 'dev');
  await import(pathToFileURL(cli).href);
});
