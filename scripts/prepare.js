// npm runs this after `npm ci`, before `npm pack`, and in its own clone when it installs from a git URL.
import { main } from './setup/commands.js';
import { setUpProject } from './setup/project.js';

await main(setUpProject);
