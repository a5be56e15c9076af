import type { IncomingMessage } from 'node:http';
import { Agent, type RequestOptions, request } from 'node:https';
import { json, text } from 'node:stream/consumers';
import type { KubeConfig, KubernetesObject, V1ObjectMeta } from '@kubernetes/client-node';

const REQUEST_DEADLINE_MS = 15_000;
const IDLE_CONNECTION_MS = 15_000;

/** An object as it is in JSON. The library's types say `Date` where the JSON has a string. */
export interface ApiObject extends KubernetesObject {
  metadata: V1ObjectMeta & { name: string };
}

export interface Kind<Shape extends object = object> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** Never set: it ties the kind to the type of its objects. */
  readonly shape?: Shape;
}

export interface Place {
  readonly namespace?: string;
  readonly name?: string;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}

export function pathOf({ apiVersion, plural }: Kind, { namespace, name }: Place = {}): string {
  const root = apiVersion === 'v1' ? '/api' : '/apis';
  return `${root}/${apiVersion}${namespace ? `/namespaces/${namespace}` : ''}/${plural}${name ? `/${name}` : ''}`;
}

/**
 * The API server, in plain JSON. The library supplies credentials only, because its own calls have no deadline and
 * open a TLS connection each.
 */
export class Api {
  readonly #config: KubeConfig;
  readonly #signal: AbortSignal;
  readonly #deadlineMs: number;
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });

  /** Once `signal` aborts, every call fails. */
  constructor(config: KubeConfig, signal: AbortSignal, deadlineMs = REQUEST_DEADLINE_MS) {
    this.#deadlineMs = deadlineMs;
    this.#config = config;
    this.#signal = signal;
  }

  async get<Shape extends object>(kind: Kind<Shape>, place: Place): Promise<(Shape & ApiObject) | undefined> {
    try {
      return await this.call('GET', pathOf(kind, place));
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  create<Shape extends object>(kind: Kind<Shape>, object: Shape & ApiObject): Promise<Shape & ApiObject> {
    return this.call('POST', pathOf(kind, { namespace: object.metadata.namespace }), typed(kind, object));
  }

  /** Fails with 409 if the object has changed since its `resourceVersion`. */
  replace<Shape extends object>(
    kind: Kind<Shape>,
    object: Shape & ApiObject,
    subresource: '' | '/status' = '',
  ): Promise<Shape & ApiObject> {
    return this.call('PUT', pathOf(kind, object.metadata) + subresource, typed(kind, object));
  }

  /** A JSON merge patch. It fails with 409 if it holds a `resourceVersion` that has passed. */
  patch<Shape extends object>(kind: Kind<Shape>, place: Place, changes: object): Promise<Shape & ApiObject> {
    return this.call('PATCH', pathOf(kind, place), changes);
  }

  /** Deletes this very object, never a later one of the same name. Returns it if it lingers. */
  async delete(kind: Kind, { metadata }: ApiObject): Promise<ApiObject | undefined> {
    try {
      const options = { preconditions: { uid: metadata.uid } };
      const reply = await this.call<Partial<ApiObject>>('DELETE', pathOf(kind, metadata), options);
      return reply.metadata?.deletionTimestamp ? (reply as ApiObject) : undefined;
    } catch (error) {
      if (!hasStatus(error, 404) && !hasStatus(error, 409)) throw error;
      return undefined;
    }
  }

  async call<Reply>(method: string, path: string, body?: object): Promise<Reply> {
    return (await json(await this.open(method, path, this.#deadlineMs, body))) as Reply;
  }

  /** The deadline covers reading the reply too. */
  async open(method: string, path: string, deadlineMs: number, body?: object): Promise<IncomingMessage> {
    const content = body ? JSON.stringify(body) : '';
    const headers = {
      accept: 'application/json',
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      // Node would not frame the body of a DELETE, and its preconditions would be lost.
      'content-length': Buffer.byteLength(content),
      'user-agent': 'tranche-operator',
    };
    const options: RequestOptions = { method, headers, signal: this.#signal };
    await this.#config.applyToHTTPSOptions(options);
    const url = `${this.#config.getCurrentCluster()?.server}${path}`;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = request(url, { ...options, agent: this.#agent }, resolve).on('error', reject);
      const deadline = setTimeout(() => sent.destroy(new Error(`${method} ${path} timed out`)), deadlineMs);
      sent.on('close', () => clearTimeout(deadline)).end(content);
    });
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    const reply = await text(response);
    const isStatus = response.headers['content-type']?.startsWith('application/json');
    throw new ApiError(status, isStatus ? JSON.parse(reply).message : `${method} ${path}: ${status} ${reply.trim()}`);
  }
}

function typed({ apiVersion, kind }: Kind, object: object): object {
  return { ...object, apiVersion, kind };
}
