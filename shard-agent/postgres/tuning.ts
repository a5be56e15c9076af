import { isDeepStrictEqual } from 'node:util';
import { DATA, type Volume } from '../volume.ts';
import { composeParameters, type Parameters, renderParameters, type Setting } from './configuration.ts';
import type { Installation } from './installation.ts';

/** Chooses the parameters to run with, so that a mistake in the spec never takes a shard down. */
export class Tuning {
  readonly #installation: Installation;
  readonly #volume: Volume;
  #verdict: { readonly ordered: Parameters; error: string | null; failedToStart?: boolean } | undefined;

  constructor(installation: Installation, volume: Volume) {
    this.#installation = installation;
    this.#volume = volume;
  }

  /** Why the ordered parameters are not in use. */
  get error(): string | null {
    return this.#verdict?.error ?? null;
  }

  /** The ordered parameters if PostgreSQL accepts them, or else the last that it ran with. */
  async choose(ordered: Parameters, setting: Setting, signal: AbortSignal): Promise<Parameters> {
    if (!isDeepStrictEqual(ordered, this.#verdict?.ordered)) {
      this.#verdict = { ordered, error: this.#isProven(ordered) ? null : await this.#check(ordered, setting, signal) };
    }
    return this.error ? this.#volume.memory.provenParameters : ordered;
  }

  /** Some mistakes, such as a missing library, show only at start. If the old parameters fail too, they were not to blame. */
  noteFailedStart(failure: string): void {
    const verdict = this.#verdict;
    if (!verdict || this.#isProven(verdict.ordered)) return;
    if (verdict.failedToStart) this.#verdict = { ordered: verdict.ordered, error: null };
    else if (!verdict.error) this.#verdict = { ordered: verdict.ordered, error: failure, failedToStart: true };
  }

  noteInEffect(parameters: Parameters): void {
    if (!this.#isProven(parameters)) this.#volume.remember({ provenParameters: parameters });
  }

  #isProven(parameters: Parameters): boolean {
    return isDeepStrictEqual(parameters, this.#volume.memory.provenParameters);
  }

  async #check(ordered: Parameters, setting: Setting, signal: AbortSignal): Promise<string | null> {
    try {
      const file = this.#installation.writeRunFile(
        'candidate.conf',
        renderParameters(composeParameters(ordered, setting)),
      );
      const args = ['-C', 'port', '-D', this.#installation.pathOf(DATA), '-c', `config_file=${file}`];
      await this.#installation.run('postgres', args, signal);
      return null;
    } catch (error) {
      signal.throwIfAborted();
      return (error as Error).message;
    }
  }
}
