import type { Logger } from 'pino';
import { API_VERSION, KIND } from '../../crds/shard-group.ts';
import type { GroupEvent } from '../core/steps.ts';
import { type Api, pathOf } from './controller/api.ts';
import { EVENTS, type GroupResource } from './kinds.ts';

/** Logs an event and records it on the group. Nothing waits for that, and an event that is lost stays lost. */
export function announce(api: Api, group: GroupResource, event: GroupEvent, log: Logger): void {
  const { namespace, name, uid } = group.metadata;
  const now = new Date().toISOString();
  log[event.type === 'Warning' ? 'warn' : 'info']({ reason: event.reason }, event.message);
  api
    .call('POST', pathOf(EVENTS, { namespace }), {
      ...event,
      metadata: { generateName: `${name}-` },
      involvedObject: { apiVersion: API_VERSION, kind: KIND, namespace, name, uid },
      source: { component: 'tranche-operator' },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    })
    .catch((error) => log.warn(`could not record an event: ${error}`));
}
