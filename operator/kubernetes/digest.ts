import { createHash } from 'node:crypto';

/** The same for any two values that are the same as JSON, whatever the order of their keys. */
export function digest(value: unknown): string {
  const json = JSON.stringify(value, (_key, each) =>
    each?.constructor === Object ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each,
  );
  return createHash('sha256').update(json).digest('base64url').slice(0, 22);
}
