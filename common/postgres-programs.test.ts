import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findPostgres } from './postgres-programs.ts';

function installed(version, programs = ['postgres', 'initdb', 'pg_basebackup', 'pg_controldata']) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'tranche-bin-')));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const name of programs) {
    writeFileSync(join(directory, name), `#!/bin/sh\necho "${name} (PostgreSQL) ${version}"\n`, { mode: 0o755 });
  }
  return directory;
}

test('takes the first whole installation of a supported version, or the version asked for', () => {
  const all = [
    installed('14.9'),
    installed('19.1'),
    installed('17.2', ['postgres']),
    installed('18beta1'),
    installed('15.4 (Debian 15.4-1)'),
  ];
  expect(findPostgres(undefined, all)).toEqual({ binDir: all[3], major: 18 });
  expect(findPostgres(15, all)).toEqual({ binDir: all[4], major: 15 });
});

test('says what is missing and how to get it', () => {
  expect(() => findPostgres(undefined, [])).toThrow(/15 to 18 was not found\. Install it with: .*postgresql/);
  expect(() => findPostgres(16, [installed('17.2')])).toThrow(
    /16, which made this data.*only version 17.*postgresql.16/,
  );
});
