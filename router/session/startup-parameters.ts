import type { Reader } from '../../common/wire/reader.ts';
import { SqlError, unsupported } from '../../common/wire/sql-error.ts';
import { checkSetting } from '../planner/session.ts';

const MAX_NAME_BYTES = 63;
const EXTENSION_PREFIX = '_pq_.';

export interface StartupParameters {
  readonly user: string;
  readonly database: string;
  readonly options: string;
  readonly others: readonly (readonly [name: string, value: string])[];
  /** The protocol extensions that the client asked for. */
  readonly extensions: readonly string[];
}

/** PostgreSQL cuts a long name short, and routers and agents must know each database and role by one name only. */
function truncated(name: string): string {
  return Buffer.from(name).toString('utf8', 0, MAX_NAME_BYTES);
}

export function readStartupParameters(packet: Reader): StartupParameters {
  const given = new Map<string, string>();
  for (let name = packet.cstring(); name !== ''; name = packet.cstring()) given.set(name, packet.cstring());
  packet.end();
  const { user = '', database, options = '', replication = 'false', ...rest } = Object.fromEntries(given);
  if (user === '') throw new SqlError('28000', 'no PostgreSQL user name specified in startup packet');
  if (!/^(false|off|no|0)$/i.test(replication)) throw unsupported('replication connections are not supported');
  return {
    user: truncated(user),
    database: truncated(database || user),
    options,
    others: Object.entries(rest).filter(([name]) => !name.startsWith(EXTENSION_PREFIX)),
    extensions: Object.keys(rest).filter((name) => name.startsWith(EXTENSION_PREFIX)),
  };
}

/** Splits the `options` parameter, as in `-c search_path=a --work-mem=64MB`. */
export function parseOptions(options: string): [name: string, value: string][] {
  const words = (options.match(/(?:\\.|[^ \t-\r\\])+/gs) ?? []).map((word) => word.replace(/\\(.)/gs, '$1'));
  const settings: [string, string][] = [];
  for (let index = 0; index < words.length; index++) {
    const word = words[index] as string;
    const assignment = word === '-c' ? words[++index] : /^(-c|--)./.test(word) ? word.slice(2) : undefined;
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(assignment ?? '') ?? [];
    if (name === undefined || value === undefined) {
      throw new SqlError('42601', `invalid command-line argument for server process: ${assignment ?? word}`, {
        hint: 'Give each setting as -c name=value.',
      });
    }
    settings.push([name.replaceAll('-', '_'), value]);
  }
  return settings;
}

/** As in PostgreSQL, a parameter of its own wins over one in `options`. */
export function startupSettings({ options, others }: StartupParameters): Map<string, string> {
  const settings = new Map([...parseOptions(options), ...others].map(([name, value]) => [name.toLowerCase(), value]));
  for (const [name, value] of settings) checkSetting(name, value);
  return settings;
}
