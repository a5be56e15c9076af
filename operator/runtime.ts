import type { Layout } from './core/layout.ts';
import type { Observed } from './core/observed.ts';
import type { GroupRecord } from './core/record.ts';
import type { GroupEvent } from './core/steps.ts';
import type { Credentials } from './credentials/credentials.ts';

/** One group's place in the world: Kubernetes, or processes on this machine. */
export interface Runtime {
  /** The DNS names and IP addresses by which clients reach the routers, for their certificate. */
  readonly endpointNames: readonly string[];
  /** Whichever parts of the credentials exist. */
  loadCredentials(): Promise<Partial<Credentials>>;
  /** Stores the parts given, the authority first. It fails if one has changed since it was loaded. */
  saveCredentials(changed: Partial<Credentials>): Promise<void>;
  observe(): Promise<Observed>;
  /** It fails if the record has been created or changed since `observe`. */
  saveRecord(record: GroupRecord): Promise<void>;
  /**
   * Creates or repairs what runs the layout: volumes, agents, routers and the topology file. It is called on every
   * pass, writes nothing when all is in place, does not wait for anything to start, and never deletes a volume.
   */
  deploy(layout: Layout): Promise<void>;
  /** Tells the user of something that the operator did. It must not throw. */
  announce(event: GroupEvent): void;
}
