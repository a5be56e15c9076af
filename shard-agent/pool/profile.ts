import type { ClientIdentity, Step } from '../../common/link/frames.ts';
import { silentStep } from '../../common/link/steps.ts';

const SCRUB = [
  'RESET SESSION AUTHORIZATION',
  'RESET ROLE',
  'RESET ALL',
  'CLOSE ALL',
  'UNLISTEN *',
  'SELECT pg_catalog.pg_advisory_unlock_all()',
  'DISCARD TEMP',
].map((sql) => silentStep(sql));

function setStep(setting: ClientIdentity['settings'][number]): Step {
  return silentStep('SELECT pg_catalog.set_config($1, $2, false)', setting);
}

/** What a client needs of a backend. */
export class Profile {
  readonly identity: ClientIdentity;
  /**
   * Backends are shared only within a key. It includes the names of custom settings, since PostgreSQL never forgets
   * one, and `current_setting` tells one that was reset from one that never existed.
   */
  readonly key: string;
  readonly settings: string;

  constructor(identity: ClientIdentity) {
    const custom = identity.settings.map(([name]) => name).filter((name) => /^(?!tranche\.).*\./.test(name));
    this.identity = identity;
    this.key = JSON.stringify([identity.database, identity.user, ...custom.sort()]);
    this.settings = JSON.stringify(identity.settings);
  }

  /** Takes a backend over from another client. */
  steps(): Step[] {
    return [...SCRUB, ...this.identity.settings.map(setStep)];
  }

  /** Brings the client's own pinned backend up to date, and leaves alone whatever else it holds. */
  changesSince(settings: string): Step[] {
    const before = new Map(JSON.parse(settings) as ClientIdentity['settings']);
    const after = new Map(this.identity.settings);
    return [
      ...[...before.keys()].filter((name) => !after.has(name)).map((name) => setStep([name, null])),
      ...this.identity.settings.filter(([name, value]) => before.get(name) !== value).map(setStep),
    ];
  }
}
