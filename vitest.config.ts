import { defineConfig } from 'vitest/config';
import { chosenCluster } from './scripts/setup/kubernetes.js';

const MINUTE = 60_000;

// Timeouts only end a hung run, so they are far above what a busy machine needs.
export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'unit',
          include: ['{common,crds,router,shard-agent,operator,cli,scripts}/**/*.test.ts'],
          testTimeout: MINUTE,
          hookTimeout: MINUTE,
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: 'e2e',
          include: ['e2e/**/*.test.ts'],
          exclude: ['e2e/kubernetes/**'],
          // Each file starts a whole group, which is a dozen processes.
          fileParallelism: false,
          testTimeout: 3 * MINUTE,
          hookTimeout: 3 * MINUTE,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          name: 'kubernetes',
          include: [
            'e2e/kubernetes/*.test.ts',
            ...(chosenCluster() === 'bare' ? ['e2e/kubernetes/bare/*.test.ts'] : []),
          ],
          globalSetup: 'e2e/kubernetes/support/global-setup.ts',
          fileParallelism: false,
          testTimeout: 5 * MINUTE,
          hookTimeout: 5 * MINUTE,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
});
