import { Action, RunFlag, type Step } from '../../common/link/frames.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import type { Footprint } from '../../common/transactions/footprint.ts';
import { encodeBinding } from '../../common/wire/frontend-messages.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Effect, type Effects } from '../planner/effects.ts';
import type { RoutePlan, Template } from '../planner/plan.ts';
import { footprintOf, routeOf } from '../planner/routing.ts';
import { Relay } from '../shards/receivers.ts';
import type { Attempt, Outcome, Terms } from './attempt.ts';
import { newPortalName, opening, ShardPortals } from './cursors.ts';
import { hasUserTypes } from './types.ts';

/** Constants that PostgreSQL works out when it parses, and that a kept statement would therefore freeze. */
const RELATIVE_TIME = /now|today|tomorrow|yesterday/i;

const CHANGES_ANYTHING = Effect.writes | Effect.locksRows | Effect.opaque | Effect.pins | Effect.soils;

export function onlyReads(effects: Effects): boolean {
  return (effects & CHANGES_ANYTHING) === 0;
}

export interface Target {
  readonly shard: number;
  readonly footprint: Footprint | undefined;
}

/** Undefined if the statement's keys do not lead to one shard. */
export function targetOf(attempt: Attempt, { to, reach }: RoutePlan): Target | undefined {
  if (to === 'home') return { shard: HOME_SHARD, footprint: footprintOf(reach) };
  const route = routeOf(reach, attempt.arguments);
  return route && { shard: route.shard ?? attempt.connection.anyShard, footprint: route.footprint };
}

function templateStep(attempt: Attempt, { sql, types }: Template): Step {
  const { statement, binding } = attempt.bound;
  const values = statement.scanned.literals.map(({ value }) => value);
  return attempt.step(sql, types, encodeBinding({ formats: [], values, resultFormats: binding.resultFormats }));
}

/** An error in a literal that was sent as a parameter is reported as PostgreSQL would report it for the literal. */
function asLiteralError(error: unknown, attempt: Attempt): unknown {
  if (!(error instanceof SqlError)) return error;
  const { text, literals } = attempt.bound.statement.scanned;
  const literal = literals[Number(/portal.* parameter \$(\d+)/.exec(error.fields.where ?? '')?.[1]) - 1];
  return literal
    ? error.with({ where: undefined, position: String([...text.slice(0, literal.start)].length + 1) })
    : error;
}

export async function runRoute(attempt: Attempt, plan: RoutePlan, { shard, footprint }: Target): Promise<Outcome> {
  const { connection, answer, limit } = attempt;
  const { statement } = attempt.bound;
  const { template, reach } = plan;
  const { effects } = reach;
  if (limit !== 0 && plan.isSelect) connection.begin(true);
  const entering = attempt.enter(footprint ? [shard] : []);
  if (entering) await entering;

  const types = hasUserTypes(statement.types) ? await attempt.typesOn(shard, statement.types) : statement.types;
  const usesTemplate = template !== undefined && attempt.bound.binding.values.length === 0;
  let step = usesTemplate ? templateStep(attempt, template) : attempt.step(statement.scanned.text, types);
  const isRepeated = usesTemplate || statement.named || (plan.isPointAccess && statement.scanned.literals.length === 0);
  if (
    isRepeated &&
    attempt.prepared.description &&
    !connection.settings.overlaid &&
    !(step.sql.includes("'") && RELATIVE_TIME.test(step.sql))
  ) {
    step = { ...step, actions: step.actions | Action.keep };
  }
  const isPure = plan.isSelect && onlyReads(effects);
  // A read that may take long tells the gate as soon as it has its snapshot.
  const flags = isPure ? RunFlag.repeatable | (footprint && !footprint.oneRow ? RunFlag.snapshotAtBind : 0) : 0;
  const terms: Terms = { effects, footprint, flags, verbatim: !usesTemplate };

  answer.expect(attempt.prepared, false);
  const relay = new Relay(answer);
  const portal = limit !== 0 && plan.isSelect ? newPortalName() : undefined;
  const done = await attempt.start(shard, [portal ? opening(step, portal) : step], relay, terms);
  try {
    attempt.check(done, terms);
  } catch (error) {
    throw usesTemplate ? asLiteralError(error, attempt) : error;
  }
  if (portal) return new ShardPortals(connection, attempt.prepared, portal, [shard]).fetch(limit, answer);
  if (plan.declares) connection.transaction?.cursors.set(plan.declares.cursor, { shard, query: plan.declares.query });
  return { tag: relay.tag };
}
