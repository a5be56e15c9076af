import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1ListMeta, V1Status } from '@kubernetes/client-node';
import type { Logger } from 'pino';
import { type Api, ApiError, type ApiObject, hasStatus, type Kind, pathOf } from './api.ts';

/** The server ends each watch after this long, so one that lasts longer has stalled. */
const WATCH_SECONDS = 60;
const STALL_MARGIN_MS = 10_000;
const RETRY_MS = 1000;
const PAGE_SIZE = 500;

export interface Source<Shape extends object = object> {
  readonly kind: Kind<Shape>;
  readonly labelSelector?: string;
  /** The key to reconcile when this object changes, if any. */
  keyOf(object: ApiObject): string | undefined;
}

type WatchEvent<Item> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: Item } | { type: 'ERROR'; object: V1Status };

/** The objects of one kind, kept current by a watch that outlives any error. */
export class Cache<Shape extends object> {
  readonly #source: Source<Shape>;
  readonly #onChange: (key: string) => void;
  readonly #byId = new Map<string, Shape & ApiObject>();
  readonly #byKey = new Map<string, Map<string, Shape & ApiObject>>();
  /** Every change up to this version has been seen. */
  #version = '0';

  constructor(source: Source<Shape>, onChange: (key: string) => void) {
    this.#source = source;
    this.#onChange = onChange;
  }

  get(place: { namespace?: string; name: string }): (Shape & ApiObject) | undefined {
    return this.#byId.get(idOf(place));
  }

  all(): (Shape & ApiObject)[] {
    return [...this.#byId.values()];
  }

  withKey(key: string): (Shape & ApiObject)[] {
    return [...(this.#byKey.get(key)?.values() ?? [])];
  }

  /** Takes in the reply to a write, so that the writer sees it before the watch does. */
  remember(object: Shape & ApiObject): void {
    if (isNewer(object, this.#version)) this.#put(object);
  }

  /** Runs until `signal` aborts, and calls `onListed` each time that it has read all the objects. */
  async follow(api: Api, signal: AbortSignal, log: Logger, onListed: () => void): Promise<void> {
    let mustList = true;
    while (!signal.aborted) {
      try {
        if (mustList) await this.#list(api);
        mustList = false;
        onListed();
        // A watch that ends at once must not make this loop spin.
        await Promise.all([this.#watch(api), sleep(RETRY_MS)]);
      } catch (error) {
        if (signal.aborted) return;
        mustList = true;
        if (!hasStatus(error, 410)) log.warn(`watching ${this.#source.kind.plural} failed, trying again: ${error}`);
        await sleep(RETRY_MS);
      }
    }
  }

  async #list(api: Api): Promise<void> {
    const found = new Map<string, Shape & ApiObject>();
    let page: { metadata: V1ListMeta & { continue?: string }; items: (Shape & ApiObject)[] } | undefined;
    do {
      page = await api.call('GET', this.#path({ limit: `${PAGE_SIZE}`, continue: page?.metadata.continue ?? '' }));
      for (const item of page?.items ?? []) found.set(idOf(item.metadata), item);
    } while (page?.metadata.continue);
    this.#version = page?.metadata.resourceVersion ?? '0';
    for (const [id, object] of this.#byId) if (!found.has(id) && !isNewer(object, this.#version)) this.#drop(id);
    for (const object of found.values()) this.#put(object);
  }

  async #watch(api: Api): Promise<void> {
    const path = this.#path({
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#version,
      timeoutSeconds: `${WATCH_SECONDS}`,
    });
    const input = await api.open('GET', path, WATCH_SECONDS * 1000 + STALL_MARGIN_MS);
    try {
      for await (const line of createInterface({ input })) this.#take(JSON.parse(line));
    } finally {
      input.destroy();
    }
  }

  #take({ type, object }: WatchEvent<Shape & ApiObject>): void {
    if (type === 'ERROR') throw new ApiError(object.code ?? 500, object.message ?? 'the watch failed');
    this.#version = object.metadata.resourceVersion ?? this.#version;
    if (type === 'BOOKMARK') return;
    const known = this.get(object.metadata);
    if (type !== 'DELETED') this.#put(object);
    else if (known && !isNewer(known, this.#version)) this.#drop(idOf(object.metadata));
  }

  #put(object: Shape & ApiObject): void {
    const id = idOf(object.metadata);
    const known = this.#byId.get(id);
    if (known && !isNewer(object, known.metadata.resourceVersion)) return;
    this.#drop(id);
    this.#byId.set(id, object);
    const key = this.#source.keyOf(object);
    if (key === undefined) return;
    this.#byKey.set(key, (this.#byKey.get(key) ?? new Map()).set(id, object));
    this.#onChange(key);
  }

  #drop(id: string): void {
    const known = this.#byId.get(id);
    this.#byId.delete(id);
    const key = known && this.#source.keyOf(known);
    if (key === undefined) return;
    const siblings = this.#byKey.get(key);
    siblings?.delete(id);
    if (siblings?.size === 0) this.#byKey.delete(key);
    this.#onChange(key);
  }

  #path(query: Record<string, string>): string {
    const { kind, labelSelector = '' } = this.#source;
    return `${pathOf(kind)}?${new URLSearchParams({ ...query, labelSelector })}`;
  }
}

function idOf({ namespace = '', name }: { namespace?: string; name: string }): string {
  return `${namespace}/${name}`;
}

/** Within one kind, resource versions are increasing integers. */
function isNewer({ metadata }: ApiObject, version = '0'): boolean {
  return BigInt(metadata.resourceVersion ?? 0) > BigInt(version);
}
