import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isLockFile } from '../../common/directory-lock.ts';
import { readIfPresent, readVersioned, writeDurably } from '../../common/durable-file.ts';
import type { ShardGroup } from '../../crds/shard-group.ts';
import type { GroupRecord } from '../core/record.ts';
import { type Credentials, IDENTITY_PARTS } from '../credentials/credentials.ts';

const GROUP_FILE = 'group.json';
const HARMLESS = ['lost+found', '.DS_Store', `${GROUP_FILE}.draft`];
const PEM_FILES = { ca: 'ca.crt', key: 'tls.key', cert: 'tls.crt' } as const;

/** How the group was last started. */
export interface StoredGroup {
  readonly version: 1;
  readonly manifest: ShardGroup;
  readonly port: number;
}

/** Everything that a local group keeps. Nothing in it names its own path, so it can be moved while stopped. */
export class GroupDirectory {
  readonly path: string;

  constructor(path: string) {
    this.path = resolve(path);
  }

  /** Creates it, or checks that it is empty or this user's group. `manifestFile` may lie in it. */
  admit(manifestFile: string | undefined): void {
    if (existsSync(this.path) && !statSync(this.path).isDirectory()) throw new Error(`${this.path} is not a directory`);
    mkdirSync(this.path, { recursive: true, mode: 0o700 });
    if (this.holdsGroup) {
      const { uid } = statSync(join(this.path, GROUP_FILE));
      if (uid === process.getuid?.()) return;
      throw new Error(`the group in ${this.path} belongs to the user with id ${uid}: run it as that user`);
    }
    if (this.volumes().length > 0) return;
    const [stranger] = readdirSync(this.path).filter(
      (name) => !isLockFile(name) && !HARMLESS.includes(name) && join(this.path, name) !== resolve(manifestFile ?? ''),
    );
    if (stranger) {
      throw new Error(
        `${this.path} holds other files (such as ${stranger}) and no group: give --dir a new or empty directory`,
      );
    }
  }

  get holdsGroup(): boolean {
    return existsSync(join(this.path, GROUP_FILE));
  }

  loadGroup(): StoredGroup | undefined {
    return this.holdsGroup ? readVersioned<StoredGroup>(join(this.path, GROUP_FILE)) : undefined;
  }

  saveGroup(group: StoredGroup): void {
    writeDurably(join(this.path, GROUP_FILE), JSON.stringify(group, null, 2));
    // It holds keys and data, and by default lies in the user's project.
    writeFileSync(join(this.path, '.gitignore'), '*\n');
  }

  loadRecord(): GroupRecord | null {
    const file = join(this.path, 'record.json');
    return existsSync(file) ? readVersioned<GroupRecord>(file) : null;
  }

  saveRecord(record: GroupRecord): void {
    writeDurably(join(this.path, 'record.json'), JSON.stringify(record, null, 2));
  }

  loadCredentials(): Partial<Credentials> {
    const read = (...names: string[]): string | undefined => readIfPresent(join(this.path, 'credentials', ...names));
    const parts = (['authority', ...IDENTITY_PARTS] as const).flatMap((part) => {
      const [ca, key, cert] = Object.values(PEM_FILES).map((name) => read(part, name));
      return key && cert ? [[part, { ca, key, cert }]] : [];
    });
    return { ...Object.fromEntries(parts), password: read('password')?.trim() };
  }

  saveCredentials({ password, ...pairs }: Partial<Credentials>): void {
    for (const [part, pair] of Object.entries(pairs)) {
      for (const [field, name] of Object.entries(PEM_FILES)) {
        const content = (pair as Partial<Credentials['agent']>)[field as keyof typeof PEM_FILES];
        if (content) writeDurably(join(this.folder('credentials', part), name), content);
      }
    }
    if (password) writeDurably(join(this.folder('credentials'), 'password'), `${password}\n`);
  }

  /** The names of the members that have a volume. */
  volumes(): string[] {
    const members = join(this.path, 'members');
    return existsSync(members) ? readdirSync(members).filter((name) => /^shard-\d+-\d+$/.test(name)) : [];
  }

  /** The version that made the group's data, if it has any. */
  postgresMajor(): number | undefined {
    const versions = this.volumes().map((name) =>
      readIfPresent(join(this.path, 'members', name, 'pgdata', 'PG_VERSION')),
    );
    return versions.map(Number).find((major) => major > 0);
  }

  /** Creates a private folder if need be, and gives its path. */
  folder(...names: string[]): string {
    const path = join(this.path, ...names);
    mkdirSync(path, { recursive: true, mode: 0o700 });
    return path;
  }
}
