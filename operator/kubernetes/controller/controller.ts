import type { KubeConfig } from '@kubernetes/client-node';
import type { Logger } from 'pino';
import { Api, type Kind } from './api.ts';
import { Cache, type Source } from './cache.ts';
import { type Candidate, Election } from './election.ts';
import { KeyedQueue, type Work } from './queue.ts';

/** What a leader works with. Its calls fail once its term has ended. */
export interface Cluster {
  readonly api: Api;
  cache<Shape extends object>(kind: Kind<Shape>): Cache<Shape>;
}

export interface Controller {
  readonly config: KubeConfig;
  readonly candidate: Candidate;
  readonly sources: readonly Source[];
  readonly log: Logger;
  /** Called at the start of each term. Its work runs only once every source has been read. */
  reconciler(cluster: Cluster): Work;
}

/** Stands for election until `stop` aborts, and while it leads reconciles the key of each object that changes. */
export function runController(controller: Controller, stop: AbortSignal): Promise<void> {
  const { config, candidate, log } = controller;
  return new Election(config, candidate, log).run(stop, (term) => lead(controller, term));
}

async function lead({ config, sources, log, reconciler }: Controller, term: AbortSignal): Promise<void> {
  const api = new Api(config, term);
  const caches = new Map<Kind, Cache<object>>(
    sources.map((source) => [source.kind, new Cache(source, (key) => enqueue(key))]),
  );
  const cache = <Shape extends object>(kind: Kind<Shape>): Cache<Shape> => caches.get(kind) as Cache<Shape>;
  const queue = new KeyedQueue(reconciler({ api, cache }), (key, error) => {
    if (!term.aborted) log.warn({ key }, `reconciling failed, trying again: ${error}`);
  });

  const unlisted = new Set(caches.values());
  const held = new Set<string>();
  const enqueue = (key: string): void => void (unlisted.size > 0 ? held.add(key) : queue.add(key));
  await Promise.all(
    [...caches.values()].map((each) =>
      each.follow(api, term, log, () => {
        if (unlisted.delete(each) && unlisted.size === 0) held.forEach(enqueue);
      }),
    ),
  );
  await queue.stop();
}
