import type { KeyType, KeyTypeName } from '../../common/keys/key-type.ts';
import { tableId, UNSHARDED } from '../../common/link/table-ids.ts';
import { ownersOf } from '../../common/slices.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import type { ColumnFacts, Relation } from '../catalog/facts.ts';
import { type Findings, keyOf, type Occurrence } from './analysis/findings.ts';
import type { Constant } from './analysis/values.ts';
import { Effect, type Effects } from './effects.ts';
import type { Pin, Reach, Spread } from './plan.ts';

/** Lists on several key columns multiply. */
const MAX_COMBINATIONS = 1000;
const MAX_ACCESSES = 256;

export const HOME_ONLY: Spread = { shards: [HOME_SHARD], pin: undefined };

export function keyColumns({ shardKey, columns }: Relation): ColumnFacts[] {
  return shardKey.map((name) => columns.find((column) => column.name === name) as ColumnFacts);
}

export function keyTypes(relation: Relation): KeyType[] {
  return keyColumns(relation).map(({ typeName, typmod }) => ({ name: typeName as KeyTypeName, typmod }));
}

export function pinOf(occurrence: Occurrence): Pin | undefined {
  const { relation, insertedKeys } = occurrence;
  const table = { slices: relation.slices, types: keyTypes(relation) };
  if (insertedKeys) return { ...table, use: 'store', keys: insertedKeys };
  const key = keyOf(occurrence);
  let keys: Constant[][] = [[]];
  for (const value of key) {
    const choices = value.choices();
    if (!choices) return undefined;
    if (key.length > 1 && (choices[0]?.spread || keys.length * choices.length > MAX_COMBINATIONS)) return undefined;
    keys = keys.flatMap((start) => choices.map((choice) => [...start, choice]));
  }
  return { ...table, use: 'compare', keys };
}

/**
 * Where a query can run as it stands, so that the shards' results together are its result. That takes a table that
 * drives it, and every other sharded table confined to the driver's shard key.
 */
export function spreadOf(findings: Findings, drivers: readonly Occurrence[] = findings.drivers): Spread | undefined {
  if (findings.has(Effect.home) || findings.nestedVolatile) return undefined;
  const sharded = findings.ofKind('sharded');
  const follows = (other: Occurrence, driver: Occurrence): boolean =>
    other.relation.collocation === driver.relation.collocation &&
    keyOf(other).every((value, index) => value.leaders().has(keyOf(driver)[index] as typeof value));
  const driver = drivers.find((candidate) => sharded.every((other) => follows(other, candidate)));
  return driver && { shards: ownersOf(driver.relation.slices), pin: pinOf(driver) };
}

/** Whether a statement has just one table, and finds or inserts at most one row of it. */
export function isPointAccess(findings: Findings, insertsOneRow: boolean): boolean {
  const [only, ...others] = findings.occurrences;
  if (!only || others.length > 0) return false;
  const isFixed = (column: string): boolean => {
    const choices = only.values.get(column)?.choices();
    return choices?.length === 1 && !choices[0]?.spread;
  };
  return insertsOneRow || only.relation.uniqueKeys.some((columns) => columns.every(isFixed));
}

export function accessesTo(relation: Relation, write: boolean, pin?: number): Reach['accesses'] {
  const unsharded = (name: string, written: boolean) => ({ table: UNSHARDED, key: tableId(name), write: written });
  const sharded = (name: string, written: boolean) => ({ table: tableId(name), key: null, write: written, pin });
  // Only the names of related tables are known. A sharded one is collocated, so the same key applies to it.
  const related = (names: readonly string[], written: boolean) =>
    write ? names.flatMap((name) => [unsharded(name, written), sharded(name, written)]) : [];
  if (relation.kind === 'system') return [];
  return [
    (relation.kind === 'sharded' ? sharded : unsharded)(relation.name, write),
    ...related(relation.cascades, true),
    ...related(relation.checks, false),
  ];
}

export function reachWithoutTables(effects: Effects): Reach {
  const opaque = { table: UNSHARDED, key: null, write: (effects & Effect.writes) !== 0 };
  return { pins: [], accesses: effects & Effect.opaque ? [opaque] : [], oneRow: false, effects };
}

/** `pins` has one entry for each sharded table, or none. */
export function reachOf(findings: Findings, pins: readonly Pin[] = [], pointAccess = false): Reach {
  const sharded = findings.ofKind('sharded');
  const listed = [
    ...findings.occurrences.flatMap((occurrence) => {
      const pin = pins.length > 0 ? sharded.indexOf(occurrence) : -1;
      return accessesTo(occurrence.relation, occurrence.written, pin < 0 ? undefined : pin);
    }),
    ...[...findings.views].map((name) => ({ table: UNSHARDED, key: tableId(name), write: false })),
    ...reachWithoutTables(findings.effects).accesses,
  ];
  const accesses = [...new Map(listed.map((access) => [JSON.stringify(access), access])).values()];
  const everything = [{ table: null, key: null, write: findings.has(Effect.writes) }];
  return {
    pins,
    accesses: accesses.length > MAX_ACCESSES ? everything : accesses,
    oneRow: pointAccess && accesses.length === 1,
    effects: findings.effects,
  };
}
