import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1HTTPGetAction, V1LifecycleHandler, V1Probe } from '@kubernetes/client-node';
import type { ContainerProcess } from './sandbox.ts';

async function answers(action: V1HTTPGetAction, target: ContainerProcess, signal: AbortSignal): Promise<boolean> {
  const request = (action.scheme === 'HTTPS' ? https : http).get({
    host: target.address,
    port: target.port(action.port),
    path: action.path,
    headers: Object.fromEntries(action.httpHeaders?.map(({ name, value }) => [name, value]) ?? []),
    // The kubelet verifies no certificate either.
    rejectUnauthorized: false,
    agent: false,
    signal,
  });
  const [response] = await once(
    request.on('error', () => {}),
    'response',
  );
  response.destroy();
  return response.statusCode >= 200 && response.statusCode < 400;
}

/** Runs a probe's or a hook's action, and tells whether it succeeded in time. */
export async function perform(
  action: V1LifecycleHandler,
  target: ContainerProcess,
  timeoutSeconds: number,
): Promise<boolean> {
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  try {
    if (action.httpGet) return await answers(action.httpGet, target, signal);
    if (action.exec) await target.exec(action.exec.command ?? [], signal);
    else if (action.sleep) await sleep(action.sleep.seconds * 1000);
    else if (action.tcpSocket) {
      const socket = connect({ host: target.address, port: target.port(action.tcpSocket.port) });
      await once(socket, 'connect', { signal }).finally(() => socket.destroy());
    } else return false;
    return true;
  } catch {
    return false;
  }
}

/** Yields whenever a probe reaches its success or failure threshold, for as long as the process lives. */
export async function* verdicts(probe: V1Probe, target: ContainerProcess): AsyncGenerator<boolean> {
  const {
    initialDelaySeconds = 0,
    periodSeconds = 10,
    timeoutSeconds = 1,
    successThreshold = 1,
    failureThreshold = 3,
  } = probe;
  let last: boolean | undefined;
  let streak = 0;
  await sleep(initialDelaySeconds * 1000);
  while (target.isAlive()) {
    const period = sleep(periodSeconds * 1000);
    const passes = await perform(probe, target, timeoutSeconds);
    streak = passes === last ? streak + 1 : 1;
    last = passes;
    if (target.isAlive() && streak === (passes ? successThreshold : failureThreshold)) yield passes;
    await period;
  }
}
