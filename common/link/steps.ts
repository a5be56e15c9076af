import { encodeBinding, NO_PARAMETERS, textBinding } from '../wire/frontend-messages.ts';
import { Action, type Step } from './frames.ts';

export const EMPTY_BINDING = Buffer.from(encodeBinding(NO_PARAMETERS));
export const NO_TYPES: readonly number[] = [];
export const RUN_ACTIONS = Action.parse | Action.bind | Action.execute;

/** A statement of Tranche's own, whose rows come back as text. */
export function queryStep(sql: string, values: readonly (string | null)[] = [], extraActions = 0): Step {
  const binding = values.length === 0 ? EMPTY_BINDING : encodeBinding(textBinding(values));
  return { actions: RUN_ACTIONS | extraActions, sql, types: NO_TYPES, binding, portal: '', maxRows: 0 };
}

export function silentStep(sql: string, values: readonly (string | null)[] = []): Step {
  return queryStep(sql, values, Action.silent);
}

export function portalStep(actions: number, portal: string, maxRows = 0): Step {
  return { actions, sql: '', types: NO_TYPES, binding: EMPTY_BINDING, portal, maxRows };
}

/** Takes the statement's table locks and describes it, without running it. */
export function describeStep(sql: string, types: readonly number[]): Step {
  return { actions: Action.parse | Action.describe, sql, types, binding: EMPTY_BINDING, portal: '', maxRows: 0 };
}

export const COMMIT_STEP = silentStep('COMMIT');
export const ROLLBACK_STEP = silentStep('ROLLBACK');

/** The SQLSTATE of the notice by which a write says that it has its snapshot. */
export const STARTED_SIGNAL = 'TR001';
