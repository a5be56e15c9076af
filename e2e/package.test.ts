// The package as its users get it, from a copy of the work tree in which nothing is installed or built.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, relative } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ROOT } from '../scripts/setup/commands.js';

const scratch = mkdtempSync(join(tmpdir(), 'tranche-package-'));
const source = join(scratch, 'source');
const ONE_OF_EACH = ['--port', '0', '--shards', '1', '--routers', '1'];
const env = {
  ...process.env,
  // This clone's own tools would hide the lack of them in the copy.
  PATH: process.env.PATH.split(delimiter)
    .filter((path) => !path.includes('node_modules'))
    .join(delimiter),
  npm_config_prefer_offline: 'true',
};

async function run(cwd: string, program: string, ...args: string[]) {
  return (await promisify(execFile)(program, args, { cwd, env })).stdout.trim();
}

/** Starts a group as in a terminal, queries it, presses Ctrl-C, and returns what it said on standard error. */
async function expectToServe(cwd: string, program: string, ...args: string[]) {
  const child = spawn(program, args, { cwd, env, detached: true });
  const closed = once(child, 'close');
  let said = '';
  child.stderr.on('data', (text) => {
    said += text;
  });
  let url: string | undefined;
  try {
    for await (const line of createInterface(child.stdout)) {
      url = line.match(/^postgres:\/\/.*/)?.[0];
      if (url) break;
    }
    expect(url, said).toBeDefined();
    const client = new pg.Client(url);
    await client.connect();
    expect((await client.query('SELECT 6 * 7 AS answer').finally(() => client.end())).rows).toEqual([{ answer: 42 }]);
  } finally {
    child.stdout.resume();
    if (url) process.kill(-child.pid, 'SIGINT');
    await closed;
  }
  return said;
}

async function clone(name: string) {
  await run(scratch, 'git', 'clone', '--quiet', source, name);
  return join(scratch, name);
}

async function expectToInstall(name: string, specifier: string) {
  const project = join(scratch, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{}');
  await run(project, 'npm', 'install', specifier);
  await expectToServe(project, 'node_modules/.bin/tranche', 'dev', ...ONE_OF_EACH);
}

beforeAll(async () => {
  // An ordinary user runs PostgreSQL when the tests run as root, and has to reach its directory.
  await run(scratch, 'chmod', '755', '.');
  const made = ['.git', '.tranche', 'dist', 'node_modules'];
  cpSync(ROOT, source, { recursive: true, filter: (path) => !made.includes(relative(ROOT, path)) });
  const git = (...args: string[]) =>
    run(source, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args);
  await git('init', '--quiet');
  await git('add', '.');
  await git('commit', '--quiet', '--no-gpg-sign', '--no-verify', '--message=Copy');
});

afterAll(() => rmSync(scratch, { recursive: true }));

test('npm start sets a fresh clone up, and passes its arguments on', async () => {
  const directory = await clone('started');
  const said = await expectToServe(join(directory, 'docs'), 'npm', 'start', '--', '--dir', 'data', ...ONE_OF_EACH);
  expect(said).toContain('installing the npm packages');
  expect(readdirSync(join(directory, 'docs/data'))).not.toEqual([]);
});

test('npm ci builds, and the command works when installed from npm pack', async () => {
  const directory = await clone('packed');
  await run(directory, 'npm', 'ci');
  expect(existsSync(join(directory, 'dist/cli/main.js'))).toBe(true);
  const tarball = (await run(directory, 'npm', 'pack', '--silent')).split('\n').at(-1);
  expect(await run(directory, 'tar', '-tf', tarball)).not.toMatch(/\.test\.|\/testing\//);
  await expectToInstall('from-tarball', join(directory, tarball));
});

test('the command works when installed from a git URL', async () => {
  await expectToInstall('from-git', `git+file://${source}`);
});

test('the command can be installed globally from a git URL', async () => {
  await run(
    scratch,
    'npm',
    'install',
    '--global',
    '--install-links',
    `--prefix=${scratch}/global`,
    `git+file://${source}`,
  );
  expect(await run(scratch, join(scratch, 'global/bin/tranche'), 'dev', '--help')).toContain('--shards');
});
