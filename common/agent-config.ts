/** What a runtime tells an agent, as a JSON file: `tranche agent --config FILE`. Its role comes later, as orders. */
export interface AgentConfig {
  readonly version: 1;
  readonly shardId: number;
  readonly member: string;
  /** The address to listen on. */
  readonly host: string;
  readonly linkPort: number;
  readonly apiPort: number;
  readonly postgresPort: number;
  /** Plain HTTP: `/healthz` while the agent runs, `/readyz` while PostgreSQL accepts connections. */
  readonly healthPort: number;
  /** The member's volume. */
  readonly volumeDir: string;
  /** Scratch space for PostgreSQL's socket and configuration. The agent creates it, so its parent must be writable. */
  readonly runDir: string;
  /** A `Topology` as JSON, read again when it changes. */
  readonly topologyFile: string;
  /** The agent's `Identity`. */
  readonly identityDir: string;
  /** The major version for an empty volume. Without it, the first that is found. */
  readonly postgresMajor?: number;
  /** The user that PostgreSQL runs as, for an agent that runs as root. */
  readonly runAs?: SystemUser;
}

export interface SystemUser {
  readonly uid: number;
  readonly gid: number;
}
