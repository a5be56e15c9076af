import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { readIfPresent } from '../../common/durable-file.ts';
import { describeExit, type Exit } from '../../common/tethered-process.ts';
import type { Installation, Program } from './installation.ts';

const SHUTDOWN_GRACE_MS = 20_000;
const CRASH_GRACE_MS = 3000;
const STATUS_LINE = 7;

/** One run of a postmaster. */
export class Server {
  readonly exited: Promise<Exit>;
  readonly #program: Program;
  readonly #pidFile: string;
  #exit: Exit | undefined;
  #accepted = false;

  constructor(installation: Installation, entry: string, configFile: string) {
    const dataDir = join(installation.config.volumeDir, entry);
    this.#pidFile = join(dataDir, 'postmaster.pid');
    installation.reclaim(dataDir);
    // Process ids are reused, in containers at once, so these files would name a stranger. What keeps out a second
    // server is the agent's lock on the volume, and PostgreSQL's check that the last one's shared memory is free.
    rmSync(this.#pidFile, { force: true });
    rmSync(join(installation.config.runDir, `.s.PGSQL.${installation.config.postgresPort}.lock`), { force: true });
    const args = ['-D', installation.pathOf(entry), '-c', `config_file=${configFile}`];
    this.#program = installation.start('postgres', args, 'QUIT');
    this.#program.child.stderr?.on('data', (text: string) => process.stderr.write(text));
    this.exited = this.#program.exited.then((exit) => {
      this.#exit = exit;
      return exit;
    });
  }

  get pid(): number | undefined {
    return this.#exit ? undefined : this.#program.child.pid;
  }

  get alive(): boolean {
    return !this.#exit;
  }

  /** Whether it has come as far as accepting connections. */
  hasStarted(): boolean {
    this.#accepted ||= this.alive && readIfPresent(this.#pidFile)?.split('\n')[STATUS_LINE]?.trim() === 'ready';
    return this.#accepted;
  }

  /** Why it is no longer alive. */
  get failure(): string {
    return this.#program.complaint() || `PostgreSQL ${this.#exit ? describeExit(this.#exit) : 'is running'}`;
  }

  /** False while it is too young to be asked: until it has made its lock file, the signal may kill it. */
  reload(): boolean {
    return existsSync(this.#pidFile) && this.#program.child.kill('SIGHUP');
  }

  /** A fast shutdown, or an immediate one if that takes too long. */
  async stop(): Promise<Exit> {
    const timer = setTimeout(() => this.#program.child.kill('SIGQUIT'), SHUTDOWN_GRACE_MS);
    await this.#program.stop('SIGINT', SHUTDOWN_GRACE_MS + CRASH_GRACE_MS);
    clearTimeout(timer);
    return this.exited;
  }
}
