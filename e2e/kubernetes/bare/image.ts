// The image's stand-in: the built work tree, with this machine's Node.js and PostgreSQL.
import { existsSync, mkdirSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { ROOT } from '../../../scripts/setup/commands.js';
import { bind } from './bind.ts';
import { system } from './programs.ts';

const APP = '/opt/tranche';
const FROM_THE_MACHINE = [
  '/usr',
  '/bin',
  '/sbin',
  '/lib',
  '/lib64',
  '/etc/ld.so.cache',
  '/etc/alternatives',
  '/etc/ssl/openssl.cnf',
];

/** The Dockerfile's USER. */
export const IMAGE_USER = 999;

const FILES = {
  'usr/local/bin/tranche': `#!/bin/sh\nexec node ${APP}/dist/cli/main.js "$@"\n`,
  'usr/local/bin/node': `#!/bin/sh\nexec ${process.execPath} "$@"\n`,
  'etc/passwd': `root:x:0:0::/root:/bin/sh\npostgres:x:${IMAGE_USER}:${IMAGE_USER}::/var/lib/postgresql:/bin/sh\n`,
  'etc/group': `root:x:0:\npostgres:x:${IMAGE_USER}:\n`,
  'etc/nsswitch.conf': 'passwd: files\ngroup: files\nhosts: files dns\n',
};

/** Pods get copies, since their users may have no right to read the clone. */
function copyFromWorkTree(paths: readonly string[], directory: string): void {
  mkdirSync(directory, { recursive: true });
  system(['env', '-C', ROOT, 'cp', '--recursive', '--parents', '--no-preserve=mode', '-t', directory, ...paths]);
}

export class Image {
  readonly environment: Record<string, string>;

  constructor(
    private readonly directory: string,
    private readonly postgresPrograms: string,
  ) {
    this.environment = {
      PATH: `/usr/local/bin:${postgresPrograms}:/usr/bin:/bin`,
      LANG: 'C.UTF-8',
      NODE_ENV: 'production',
      HOME: '/var/lib/postgresql',
    };
    // Only what `npm ci --omit=dev` installs, so that a library filed under devDependencies is missed here too.
    const [top = '', ...libraries] = system(['env', '-C', ROOT, 'npm', 'ls', '--omit=dev', '--all', '--parseable'])
      .trim()
      .split('\n');
    copyFromWorkTree(
      libraries.map((path) => relative(top, path)),
      directory,
    );
    for (const [path, text] of Object.entries(FILES)) {
      mkdirSync(dirname(join(directory, path)), { recursive: true });
      writeFileSync(join(directory, path), text, { mode: 0o755 });
    }
  }

  /** It answers to every tag of every repository named tranche, and no other image can be pulled. */
  isNamed(reference = ''): boolean {
    return /(^|\/)tranche([:@][^/]*)?$/.test(reference);
  }

  /** Takes the build as it is now, so a restarted container runs the latest. Returns bubblewrap's arguments. */
  unpack(directory: string): string[] {
    copyFromWorkTree(['package.json', 'dist'], directory);
    mkdirSync(join(directory, 'node_modules'), { recursive: true });
    const installations = [dirname(dirname(process.execPath)), dirname(this.postgresPrograms)].filter(
      (path) => path !== '/',
    );
    const own = (path: string, target: string): string[] => bind(join(this.directory, path), target);
    return [
      ...['--perms', '1777', '--dir', '/tmp'],
      ...[...FROM_THE_MACHINE, ...installations].filter(existsSync).flatMap((path) => bind(realpathSync(path), path)),
      ...['--tmpfs', '/usr/local/bin'],
      ...Object.keys(FILES).flatMap((path) => own(path, `/${path}`)),
      // After the script of the same name, which it replaces where Node.js is installed in /usr/local.
      ...bind(process.execPath, process.execPath),
      ...['--remount-ro', '/usr/local/bin'],
      ...bind(directory, APP),
      ...own('node_modules', `${APP}/node_modules`),
    ];
  }
}
