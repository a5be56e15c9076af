// `npm run cluster`: sets up, then keeps a bare control plane running.
import { main } from './setup/commands.js';
import { setUpProject } from './setup/project.js';

await main(async () => {
  setUpProject();
  const { register } = await import('tsx/esm/api');
  register();
  await import(new URL('../e2e/kubernetes/bare/keep.ts', import.meta.url).href);
});
