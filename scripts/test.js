// `npm test`: sets up, then runs every check. With arguments, it runs only vitest, and passes them on.
import { join } from 'node:path';
import { main, putOnPath, ROOT, run } from './setup/commands.js';
import { chosenCluster, setUpBareCluster, setUpKind } from './setup/kubernetes.js';
import { setUpPostgres } from './setup/postgres.js';
import { setUpProject } from './setup/project.js';

await main(() => {
  const selection = process.argv.slice(2);
  setUpProject();
  setUpPostgres();
  putOnPath(join(ROOT, 'node_modules/.bin'));
  /** @type {(...command: string[]) => void} */
  const check = (...command) => run(command, { stdio: 'inherit' });
  if (selection.length > 0) return check('vitest', 'run', ...selection);

  check('npm', 'run', 'lint');
  check('npm', 'run', 'typecheck');
  check('vitest', 'run', '--project', 'unit', '--project', 'e2e');
  // Last, so that a machine that cannot hold a cluster still runs the rest.
  if (chosenCluster() === 'kind') setUpKind();
  else setUpBareCluster();
  check('vitest', 'run', '--project', 'kubernetes');
});
