import { readFileSync, statSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { MIN_MEMBER_ACU, startingMembers } from '../../crds/members.ts';
import { API_VERSION, KIND, type ShardGroup } from '../../crds/shard-group.ts';
import { parseShardGroup } from '../../crds/validate.ts';
import { parseMemberName } from '../core/names.ts';

const MAX_MANIFEST_BYTES = 2 ** 20;
const SMALLEST_ACU = 2;

export interface ShapeFlags {
  readonly shards?: number | undefined;
  readonly routers?: number | undefined;
  readonly redundancy?: number | undefined;
}

export function readManifest(file: string): ShardGroup {
  try {
    const found = statSync(file, { throwIfNoEntry: false });
    if (!found) throw new Error('there is no such file');
    if (found.size > MAX_MANIFEST_BYTES) throw new Error('it is larger than 1 MiB');
    return parseManifest(readFileSync(file));
  } catch (error) {
    throw new Error(`${file}: ${(error as Error).message}`);
  }
}

/** Finds the one ShardGroup in a YAML or JSON file, which may hold other resources too. */
export function parseManifest(bytes: Buffer): ShardGroup {
  // Windows PowerShell redirects output as UTF-16, which kubectl reads too.
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  const text = new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, '\n');
  const resources = parseAllDocuments(text, { merge: true }).flatMap((document) => {
    const [error] = document.errors;
    if (error) throw new Error(error.message.split('\n')[0]?.replace(/:$/, ''));
    const content = document.toJS();
    return content?.kind === 'List' && Array.isArray(content.items) ? content.items : (content ?? []);
  });
  const groups = resources.filter((resource) => resource?.kind === KIND);
  if (groups.length > 1) throw new Error(`it holds ${groups.length} ShardGroups, and one can run in a directory`);
  if (groups.length === 0) throw new Error(`it holds nothing with "kind: ${KIND}"`);
  const { status: _ofAnotherGroup, ...manifest } = groups[0];
  return parseShardGroup(manifest);
}

/** Flags win over the manifest, which replaces the stored one. What would strand data is refused. */
export function chooseManifest(
  given: ShardGroup | undefined,
  flags: ShapeFlags,
  stored: ShardGroup | undefined,
): ShardGroup {
  const base = given ?? stored ?? smallestGroup();
  const shards = flags.shards ?? base.spec.shards ?? stored?.spec.shards ?? startingMembers(base.spec).shards;
  const routers = flags.routers ?? startingMembers(base.spec).routers;
  const computeRedundancy = flags.redundancy ?? base.spec.computeRedundancy;
  if (stored && shards !== stored.spec.shards) {
    throw new Error(
      `the group in this directory has ${stored.spec.shards} shards, not ${shards}: leave the number out, or give another --dir`,
    );
  }
  if (stored && computeRedundancy < stored.spec.computeRedundancy) {
    throw new Error(
      `the group in this directory has redundancy ${stored.spec.computeRedundancy}, which cannot be lowered to ${computeRedundancy}: keep it, or give another --dir`,
    );
  }
  const needed = Math.ceil((shards + routers) * MIN_MEMBER_ACU);
  const maxACU = given ? base.spec.maxACU : Math.max(base.spec.maxACU, needed);
  return parseShardGroup({ ...base, spec: { ...base.spec, maxACU, shards, routers, computeRedundancy } });
}

/** Stands in for a stored manifest that is gone, going by the names of the volumes. */
export function inferManifest(volumes: readonly string[]): ShardGroup | undefined {
  if (volumes.length === 0) return undefined;
  const members = volumes.map(parseMemberName);
  const shards = 1 + Math.max(...members.map(({ shardId }) => shardId));
  return chooseManifest(undefined, { shards, redundancy: Math.max(...members.map(({ index }) => index)) }, undefined);
}

function smallestGroup(): ShardGroup {
  return parseShardGroup({
    apiVersion: API_VERSION,
    kind: KIND,
    metadata: { name: 'dev' },
    spec: { maxACU: SMALLEST_ACU },
  });
}
