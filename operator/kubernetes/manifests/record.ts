import { type GroupRecord, parseRecord } from '../../core/record.ts';
import { digest } from '../digest.ts';
import type { ConfigMap, GroupResource } from '../kinds.ts';
import { childName, owned } from './metadata.ts';

export function recordMetadata(group: GroupResource): ConfigMap['metadata'] {
  return owned(group, childName(group, 'record'));
}

export function recordData(record: GroupRecord): Record<string, string> {
  const json = JSON.stringify(record);
  return { 'record.json': json, digest: digest(json) };
}

/** Null for a record that cannot be trusted, which is then rebuilt from the volumes like a lost one. */
export function readRecord(group: GroupResource, { metadata, data = {} }: ConfigMap): GroupRecord | null {
  // An earlier group's record, not yet collected, may describe volumes that have since been deleted.
  if (metadata.ownerReferences?.some(({ controller, uid }) => controller && uid !== group.metadata.uid)) return null;
  const json = data['record.json'] ?? '';
  return data.digest === digest(json) || isFromLaterRelease(json) ? parseRecord(json) : null;
}

/** Such a record is refused, whatever its digest, and never overwritten. */
function isFromLaterRelease(json: string): boolean {
  try {
    return JSON.parse(json).version > 1;
  } catch {
    return false;
  }
}
