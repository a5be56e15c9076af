import { HOME_SHARD } from '../../common/topology.ts';
import { SqlError, unsupported } from '../../common/wire/sql-error.ts';
import { Effect } from '../planner/effects.ts';
import type { CatalogPlan, RoutePlan } from '../planner/plan.ts';
import { effectsOf } from '../planner/planner.ts';
import { footprintOf } from '../planner/routing.ts';
import { leavingCopiesAlike } from './agreement.ts';
import type { Attempt, Outcome } from './attempt.ts';
import { runCombine } from './combine.ts';
import { runCopyIn } from './copy-in.ts';
import { runCopyOut } from './copy-out.ts';
import { runEvaluatedInsert } from './evaluated-insert.ts';
import { onlyReads, runRoute, targetOf } from './route.ts';
import { runScan } from './scan.ts';
import { runOnEveryShard, runSchema } from './schema.ts';
import { runSetConfig } from './setting-statements.ts';
import { SIZES, STATEMENT_TIME, type Supply, TIME } from './stand-ins.ts';
import { runReferenceWrite, runScatter, runSplitInsert } from './writes.ts';

/** The running statement; or what it must be supplied with first; or undefined, to ask for the next mode's plan. */
export type Dispatched = Promise<Outcome> | Supply | undefined;

export function dispatch(attempt: Attempt): Dispatched {
  const { connection, prepared } = attempt;
  const { plan, scope } = prepared;
  const fixedShard = connection.settings.get('tranche.shard');
  if (fixedShard) return runOnFixedShard(attempt, Number(fixedShard));
  const route = plan.kind === 'copy-out' ? plan.query : plan;
  const target = route.kind === 'route' ? targetOf(attempt, route) : undefined;
  if (route.kind === 'route' && !target) return undefined;

  const effects = effectsOf(plan);
  if (effects & Effect.sizes && scope.catalog.distributed) return SIZES;
  if (effects & (Effect.time | Effect.hiddenTime)) {
    const onlyShard = staysHome(plan) ? HOME_SHARD : target?.shard;
    const hasOwnTime = onlyShard !== undefined && onlyShard === (connection.transaction?.firstShard ?? onlyShard);
    if (!hasOwnTime) return effects & Effect.hiddenTime ? withHiddenTime(attempt) : TIME;
  }
  if (route.kind === 'route' && target) return runRoute(attempt, route, target);
  if (effects & Effect.statementTime) return STATEMENT_TIME;
  const running = runOnSeveral(attempt, plan);
  return running && 'destination' in plan ? leavingCopiesAlike(attempt, plan.destination, running) : running;
}

function staysHome(plan: CatalogPlan): boolean {
  return plan.kind === 'set-config' || (plan.kind === 'copy-in' && !plan.destination);
}

/** The router can compute the defaults of an INSERT or a COPY itself, but cannot reach into a view or a policy. */
function withHiddenTime(attempt: Attempt): Dispatched {
  const { plan } = attempt.prepared;
  if (plan.kind === 'route' ? plan.isInsert : plan.kind === 'copy-in' && !plan.destination) return undefined;
  // The view may have been replaced since the plan was made.
  return attempt.confirm().then(() => {
    throw unsupported(
      'a view, policy or default that uses the current time is not supported in a transaction on several shards',
      'Each shard has its own clock. Write now() in the statement itself.',
    );
  });
}

function runOnSeveral(attempt: Attempt, plan: CatalogPlan): Promise<Outcome> | undefined {
  switch (plan.kind) {
    case 'route':
      return undefined;
    case 'scan':
      return runScan(attempt, plan);
    case 'combine':
      return runCombine(attempt, plan);
    case 'scatter':
      return runScatter(attempt, plan);
    case 'split-insert':
      return runSplitInsert(attempt, plan);
    case 'evaluated-insert':
      return runEvaluatedInsert(attempt, plan);
    case 'reference-write':
      return runReferenceWrite(attempt, plan);
    case 'copy-in':
      return runCopyIn(attempt, plan, attempt.executor.client.copySource);
    case 'copy-out':
      return plan.query.kind === 'route' ? undefined : runCopyOut(attempt, plan, plan.query);
    case 'schema':
      return runSchema(attempt, plan);
    case 'every-shard':
      return runOnEveryShard(attempt, plan);
    case 'set-config':
      return runSetConfig(attempt, plan);
  }
}

/** With `SET tranche.shard`, a SELECT shows what one shard holds. */
function runOnFixedShard(attempt: Attempt, shard: number): Promise<Outcome> {
  const { plan } = attempt.prepared;
  const isSelect = plan.kind === 'scan' || plan.kind === 'combine' || (plan.kind === 'route' && plan.isSelect);
  if (!isSelect || !onlyReads(plan.reach.effects)) {
    throw new SqlError('25006', 'only SELECT can run while tranche.shard is set', { hint: 'Use RESET tranche.shard.' });
  }
  const route: RoutePlan = { kind: 'route', to: 'any', reach: plan.reach, isSelect, isPointAccess: false };
  return runRoute(attempt, route, { shard, footprint: footprintOf(plan.reach) });
}
