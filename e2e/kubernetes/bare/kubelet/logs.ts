// The one part of the kubelet's own API that the suite needs: what `kubectl logs` reads.
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { GATEWAY, KUBELET_PORT } from '../addresses.ts';
import type { ControlPlane } from '../control-plane.ts';
import type { Kubelet } from './node.ts';

export function serveLogs(kubelets: readonly Kubelet[], tls: ControlPlane['tls']): void {
  createServer(tls, (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'https://kubelet');
    const [, route, namespace = '', pod = '', name = ''] = pathname.split('/');
    const container = kubelets.map((kubelet) => kubelet.workerOf(namespace, pod)?.container(name)).find(Boolean);
    const file = container?.logFile(searchParams.get('previous') === 'true');
    if (route !== 'containerLogs') {
      response.writeHead(501).end('this cluster serves logs, but not exec, attach or port-forward');
    } else if (file && existsSync(file)) {
      const lines = readFileSync(file, 'utf8').split(/(?<=\n)/);
      response.end(lines.slice(-Number(searchParams.get('tailLines') ?? lines.length)).join(''));
    } else {
      response.writeHead(400).end(`container "${name}" in pod "${pod}" has no such log`);
    }
  }).listen(KUBELET_PORT, GATEWAY);
}
