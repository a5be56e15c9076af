import type { DevOptions } from '../operator/local/run.ts';

/** Standard output gets the URL and nothing else, so that a script can read it. */
export async function dev(options: DevOptions, program: string): Promise<void> {
  const stop = new AbortController();
  const say = (message: string): void => void process.stderr.write(`${message}\n`);
  // A reader that takes the URL and leaves does not stop the group.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stop.abort());
  stop.signal.addEventListener('abort', () => say('stopping'));

  const { runLocalGroup } = await import('../operator/local/run.ts');
  await runLocalGroup(options, { program, stop: stop.signal, say, ready: (url) => process.stdout.write(`${url}\n`) });
}
