/** What a runtime tells a router, as a JSON file: `tranche router --config FILE`. */
export interface RouterConfig {
  readonly version: 1;
  readonly host: string;
  readonly port: number;
  /** Plain HTTP: `/healthz`, and `/readyz` once the router has reached every shard's primary. */
  readonly healthPort: number;
  /** A `Topology` as JSON, read again when it changes. */
  readonly topologyFile: string;
  /** The `Identity` that the router shows to agents. */
  readonly linkIdentityDir: string;
  /** The `Identity` that the router shows to clients. */
  readonly endpointIdentityDir: string;
  /** Refuses clients that do not use TLS, unless they connect over loopback. */
  readonly requireTls: boolean;
}
