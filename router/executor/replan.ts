import type { Scope } from '../catalog/scopes.ts';

/** Thrown when a statement must start again: its catalog was out of date, or its snapshot was overtaken. */
export class Replan extends Error {
  /** Some of it has run in the open transaction, which must therefore start again too. */
  readonly leftTraces: boolean;

  constructor(stale: Scope | undefined, leftTraces: boolean) {
    super('the statement must be planned again');
    this.leftTraces = leftTraces;
    if (stale) stale.stale = true;
  }
}
