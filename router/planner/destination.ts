import { tableId } from '../../common/link/table-ids.ts';
import { unsupported } from '../../common/wire/sql-error.ts';
import type { Relation } from '../catalog/facts.ts';
import type { Findings } from './analysis/findings.ts';
import { Effect } from './effects.ts';
import type { Destination } from './plan.ts';
import { keyTypes } from './reach.ts';

const SEPARATELY = 'Compute the values in a statement of their own, and pass them as parameters.';

/**
 * Checks that a write, apart from the rows that the router supplies, can run on each of its table's shards by
 * itself, and that it would leave all copies of a reference table alike.
 */
export function destinationOf(relation: Relation, findings: Findings, subject: string): Destination {
  const refuse = (why: string, hint = SEPARATELY): never => {
    throw unsupported(`${subject} is not supported, because it ${why}`, hint);
  };
  if (findings.ofKind('sharded').length > (relation.kind === 'sharded' ? 1 : 0)) refuse('also uses a sharded table');
  if (findings.occurrences.filter(({ written }) => written).length > 1) refuse('also writes to another table');
  if (relation.kind !== 'standard' && findings.has(Effect.home)) {
    refuse('uses a standard table, a sequence or a catalog, itself or in a trigger, default or check');
  }
  if (relation.kind !== 'reference') return { relation, keyTypes: keyTypes(relation) };
  if (relation.firesTriggers) {
    refuse(
      'would fire a trigger once for each copy of a reference table',
      'Drop the trigger, or use a standard table.',
    );
  }
  if (findings.has(Effect.volatile | Effect.hiddenTime)) {
    refuse('might give each copy of the reference table different rows');
  }
  const read = [...findings.occurrences.map((occurrence) => occurrence.relation.name), ...relation.checks];
  const written = [relation.name, ...relation.cascades];
  return { relation, keyTypes: [], copies: { read: read.map(tableId), written: written.map(tableId) } };
}
