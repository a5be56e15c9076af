#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { DevOptions } from '../operator/local/run.ts';

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

function directoryOption(): Option {
  return new Option('--dir <directory>', 'where the group keeps its data').default('.tranche');
}

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
const tranche = new Command('tranche').description('Sharded PostgreSQL behind one endpoint').version(version);

// Each command loads its own code, so that none pays for another's libraries.
tranche
  .command('dev')
  .description('run a group on this machine, and print its URL')
  .option('-f, --file <manifest>', 'a ShardGroup, in YAML or JSON')
  .addOption(directoryOption())
  .option(
    '--port <port>',
    "the first router's port, or 0 for any (default: the last run's or 5432, or the next free)",
    wholeNumber(0, 65_535),
  )
  .option('--shards <count>', 'shards in a new group (default: 2)', wholeNumber(1, 256))
  .option('--routers <count>', 'routers (default: 2)', wholeNumber(1, 64))
  .option('--redundancy <count>', 'standbys for each shard (default: 0)', wholeNumber(0, 2))
  .action(async (options: DevOptions) => {
    const { dev } = await import('./dev.ts');
    await dev(options, fileURLToPath(import.meta.url));
  });

tranche
  .command('status')
  .description('show the routers and shards of a group that tranche dev is running')
  .addOption(directoryOption())
  .option('--json', 'print JSON')
  .action(async (options: { dir: string; json?: boolean }) => {
    const { readStatus, formatStatus } = await import('./status.ts');
    const status = await readStatus(options.dir);
    process.stdout.write(`${options.json ? JSON.stringify(status, null, 2) : formatStatus(status)}\n`);
  });

tranche
  .command('operator')
  .description('run the Kubernetes operator')
  .action(async () => {
    const { runOperator } = await import('../operator/kubernetes/main.ts');
    await runOperator();
  });

tranche
  .command('router')
  .description('run one router of a group (the operator does this)')
  .requiredOption('--config <file>', "the router's configuration")
  .action(async ({ config }: { config: string }) => {
    const { runRouter } = await import('../router/main.ts');
    await runRouter(config);
  });

tranche
  .command('agent')
  .description('run one member of a shard (the operator does this)')
  .requiredOption('--config <file>', "the agent's configuration")
  .action(async ({ config }: { config: string }) => {
    const { runAgent } = await import('../shard-agent/main.ts');
    await runAgent(config);
    process.exit(0);
  });

try {
  await tranche.parseAsync();
} catch (error) {
  process.stderr.write(`tranche: ${error instanceof Error ? error.message : error}\n`, () => process.exit(1));
}
