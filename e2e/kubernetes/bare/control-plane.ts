import { spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { API_PORT, GATEWAY, SERVICE_RANGE } from './addresses.ts';

export interface ControlPlane {
  readonly kubeconfig: string;
  /** The API server's own, which the nodes' log server borrows. */
  readonly tls: { readonly cert: Buffer; readonly key: Buffer };
}

const SERVER = `https://${GATEWAY}:${API_PORT}`;
const ETCD = 'http://127.0.0.1:2379';

/** Starts a program that the cluster cannot outlive. */
function startDaemon(directory: string, program: string, flags: Record<string, string | number | boolean>): void {
  const logFile = join(directory, `${program}.log`);
  const log = openSync(logFile, 'a');
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const env = { ...process.env, ETCD_UNSUPPORTED_ARCH: process.arch };
  spawn(program, args, { env, stdio: ['ignore', log, log] }).on('exit', (code, signal) => {
    throw new Error(`${program} ended with ${signal ?? code}:\n${readFileSync(logFile, 'utf8').slice(-4000)}`);
  });
}

function isReady(certFile: string): Promise<boolean> {
  if (!existsSync(certFile)) return Promise.resolve(false);
  return new Promise((resolve) => {
    get(`${SERVER}/readyz`, { ca: readFileSync(certFile) }, (response) => {
      resolve(response.resume().statusCode === 200);
    }).on('error', () => resolve(false));
  });
}

function kubeconfigFor(certFile: string, token: string): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'bare', cluster: { server: SERVER, 'certificate-authority': certFile } }],
    users: [{ name: 'admin', user: { token } }],
    contexts: [{ name: 'bare', context: { cluster: 'bare', user: 'admin' } }],
    'current-context': 'bare',
  });
}

export async function startControlPlane(directory: string, kubeconfig: string): Promise<ControlPlane> {
  mkdirSync(directory);
  const file = (name: string): string => join(directory, name);
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(file('accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(file('tokens.csv'), `${token},admin,admin,system:masters\n`);
  writeFileSync(kubeconfig, kubeconfigFor(file('apiserver.crt'), token), { mode: 0o600 });

  startDaemon(directory, 'etcd', {
    'data-dir': file('etcd'),
    'listen-client-urls': ETCD,
    'advertise-client-urls': ETCD,
  });
  startDaemon(directory, 'kube-apiserver', {
    'etcd-servers': ETCD,
    'advertise-address': GATEWAY,
    'secure-port': API_PORT,
    'cert-dir': directory,
    'service-cluster-ip-range': SERVICE_RANGE,
    'token-auth-file': file('tokens.csv'),
    'authorization-mode': 'RBAC',
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-account-key-file': file('accounts.key'),
    'service-account-signing-key-file': file('accounts.key'),
    'kubelet-preferred-address-types': 'InternalIP',
  });
  while (!(await isReady(file('apiserver.crt')))) await sleep(250);

  const alone = { kubeconfig, 'leader-elect': false, 'secure-port': 0 };
  startDaemon(directory, 'kube-scheduler', alone);
  startDaemon(directory, 'kube-controller-manager', {
    ...alone,
    'root-ca-file': file('apiserver.crt'),
    'service-account-private-key-file': file('accounts.key'),
    'flex-volume-plugin-dir': file('volume-plugins'),
  });
  return { kubeconfig, tls: { cert: readFileSync(file('apiserver.crt')), key: readFileSync(file('apiserver.key')) } };
}
