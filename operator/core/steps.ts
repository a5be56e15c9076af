import type { Orders } from '../../common/agent-api.ts';
import type { Layout } from './layout.ts';
import type { GroupRecord } from './record.ts';

/** Steps are taken in order, and each is safe to repeat. When a `record` step fails, none after it is taken. */
export type Step =
  | { readonly kind: 'record'; readonly record: GroupRecord; readonly events: readonly GroupEvent[] }
  | { readonly kind: 'deploy'; readonly layout: Layout }
  | { readonly kind: 'order'; readonly orders: Orders };

export interface GroupEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}
