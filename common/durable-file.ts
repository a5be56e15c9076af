import { closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** Replaces a private file so that a reader, or a restart after a power cut, finds all of the old or all of the new. */
export function writeDurably(path: string, content: string): void {
  const draft = `${path}.draft`;
  writeFileSync(draft, content, { mode: 0o600, flush: true });
  renameDurably(draft, path);
}

export function renameDurably(from: string, to: string): void {
  renameSync(from, to);
  const directory = openSync(dirname(to), 'r');
  try {
    fsyncSync(directory);
  } finally {
    closeSync(directory);
  }
}

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** Reads one of Tranche's own JSON files, all of which are at version 1. */
export function readVersioned<Content extends { readonly version: 1 }>(path: string): Content {
  const text = readFileSync(path, 'utf8');
  let content: Content | null;
  try {
    content = JSON.parse(text);
  } catch {
    // The parser's own message quotes the file, which may hold a secret.
    throw new Error(`${path} is damaged: it is not JSON`);
  }
  if (content?.version === 1) return content;
  throw new Error(`${path} has version ${content?.version}, and this release of Tranche reads version 1`);
}
