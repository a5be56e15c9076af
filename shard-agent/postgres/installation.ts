import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, lstatSync, mkdirSync, openSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentConfig } from '../../common/agent-config.ts';
import type { Identity } from '../../common/identity.ts';
import { describeExit, spawnTethered, type TetheredProcess } from '../../common/tethered-process.ts';
import { HBA, IDENT } from './configuration.ts';

const MAX_SOCKET_PATH_BYTES = 103;
const KEPT_OUTPUT = 8192;

export interface Program extends TetheredProcess {
  /** The end of what it has printed. */
  output(): string;
  /** The lines of its output that say why it failed. */
  complaint(): string;
}

/** PostgreSQL's programs, as run for one member: by the right user, on its volume, with its private run directory. */
export class Installation {
  readonly config: AgentConfig;
  readonly #binDir: string;
  readonly #volumeDescriptor: number;

  constructor(config: AgentConfig, binDir: string, identity: Identity) {
    this.config = config;
    this.#binDir = binDir;
    this.#volumeDescriptor = openSync(config.volumeDir, 'r');
    if (Buffer.byteLength(join(config.runDir, `.s.PGSQL.${config.postgresPort}`)) > MAX_SOCKET_PATH_BYTES) {
      throw new Error(`runDir ${config.runDir} is too long for the path of a unix socket`);
    }
    if (config.runAs) chmodSync(config.volumeDir, 0o711);
    this.makePrivateDirectory(config.runDir);
    // PostgreSQL refuses a key that others can read, as a mounted one may be.
    const files = { 'ca.crt': identity.ca, 'tls.crt': identity.cert, 'tls.key': identity.key };
    for (const [name, content] of Object.entries({ ...files, 'pg_hba.conf': HBA, 'pg_ident.conf': IDENT })) {
      this.writeRunFile(name, content);
    }
  }

  /**
   * The path by which PostgreSQL reaches an entry of the volume. Another user may be unable to enter the volume's
   * parents, so it goes in through a descriptor that it inherits.
   */
  pathOf(entry: string): string {
    return join(this.config.runAs ? '/proc/self/fd/3' : this.config.volumeDir, entry);
  }

  writeRunFile(name: string, content: string | Buffer): string {
    const path = join(this.config.runDir, name);
    writeFileSync(`${path}.draft`, content, { mode: 0o600 });
    this.giveToPostgres(`${path}.draft`);
    renameSync(`${path}.draft`, path);
    return path;
  }

  makePrivateDirectory(path: string): void {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    const found = lstatSync(path);
    if (!found.isDirectory() || (found.uid !== process.getuid?.() && found.uid !== this.config.runAs?.uid)) {
      throw new Error(`${path} belongs to another user`);
    }
    chmodSync(path, 0o700);
    this.giveToPostgres(path);
  }

  /** Kubernetes opens a volume to its group, and a copy made by root is root's. PostgreSQL accepts neither. */
  reclaim(directory: string): void {
    const { runAs } = this.config;
    if (runAs && statSync(directory).uid !== runAs.uid) {
      execFileSync('chown', ['-Rh', `${runAs.uid}:${runAs.gid}`, directory]);
    }
    chmodSync(directory, 0o700);
  }

  giveToPostgres(path: string): void {
    if (this.config.runAs) chownSync(path, this.config.runAs.uid, this.config.runAs.gid);
  }

  start(name: string, args: readonly string[], orphanSignal: 'TERM' | 'QUIT'): Program {
    const { PATH, LD_LIBRARY_PATH } = process.env;
    const program = spawnTethered(
      join(this.#binDir, name),
      args,
      {
        ...this.config.runAs,
        cwd: '/',
        env: { PATH, LD_LIBRARY_PATH, HOME: this.config.runDir, LC_ALL: 'C' },
        stdio: ['ignore', 'pipe', 'pipe', this.#volumeDescriptor],
      },
      orphanSignal,
    );
    let output = '';
    for (const stream of [program.child.stdout, program.child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        output = (output + text).slice(-KEPT_OUTPUT);
      });
    }
    return { ...program, output: () => output, complaint: () => findComplaint(output) };
  }

  /** Runs a program to its end, and gives its output. */
  async run(name: string, args: readonly string[], signal: AbortSignal): Promise<string> {
    signal.throwIfAborted();
    const program = this.start(name, args, 'TERM');
    const abort = (): void => void program.stop('SIGTERM', 2000);
    signal.addEventListener('abort', abort);
    await new Promise((resolve) => program.child.once('close', resolve));
    signal.removeEventListener('abort', abort);
    const exit = await program.exited;
    if (exit.code === 0) return program.output();
    throw new Error(program.complaint() || `${name} ${describeExit(exit)}`);
  }
}

/** Without times and process ids, so that the same failure always reads the same in the group's status. */
function findComplaint(output: string): string {
  const lines = output
    .split('\n')
    .map((line) => line.replace(/^\d{4}-\S+ \S+ \S+ \[\d+\] /, '').replace(/\s+/g, ' '))
    .filter((line) => /^(FATAL|PANIC):|: error:|^LOG: (invalid|unrecognized|syntax|could not)|valid range/.test(line));
  return lines
    .filter((line) => !/contains errors$/.test(line))
    .slice(-3)
    .map((line) => line.replace(/^(LOG|FATAL|PANIC): | in file ".*" line \d+/g, ''))
    .join('; ');
}
