// The suite is only as strict as the stand-ins: these show that they enforce what a real node does.
import { expect, test } from 'vitest';
import { conditionOf } from '../support/group.ts';
import { client, eventually, useNamespace } from '../support/kubectl.ts';

const namespace = useNamespace('stand-in', 'baseline');

/** Answers each request with the output of the shell command that is its query string. */
const SERVER = `
  process.on('SIGTERM', () => { fs.writeFileSync('/data/farewell', 'SIGTERM'); process.exit(); });
  http.createServer((request, response) => {
    const command = decodeURIComponent(request.url.split('?')[1] ?? 'test ! -e /scratch/unready');
    child_process.exec(command, (error, out, err) => response.writeHead(error ? 500 : 200).end(out + err));
  }).listen(8080);`;

const object = (kind: string, name: string, rest: object) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, labels: { app: 'web' } },
  ...rest,
});

const pod = object('Pod', 'web-0', {
  spec: {
    hostname: 'web-0',
    subdomain: 'members',
    securityContext: { runAsUser: 1234, fsGroup: 4321 },
    volumes: [
      { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
      { name: 'scratch', emptyDir: {} },
      { name: 'secret', secret: { secretName: 'word', defaultMode: 0o400 } },
    ],
    containers: [
      {
        name: 'web',
        image: 'tranche:any',
        command: ['node', '-e', SERVER],
        env: [
          { name: 'ADDRESS', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
          { name: 'WORD', valueFrom: { secretKeyRef: { name: 'word', key: 'word' } } },
          { name: 'BOTH', value: '$(WORD) at $(ADDRESS)' },
        ],
        ports: [{ name: 'http', containerPort: 8080 }],
        readinessProbe: { httpGet: { port: 'http' }, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1 },
        livenessProbe: {
          exec: { command: ['sh', '-c', '! rm /scratch/dead'] },
          periodSeconds: 1,
          timeoutSeconds: 30,
          failureThreshold: 1,
        },
        resources: { requests: { cpu: '100m' } },
        securityContext: { readOnlyRootFilesystem: true },
        volumeMounts: ['data', 'scratch', 'secret'].map((name) => ({ name, mountPath: `/${name}` })),
      },
    ],
  },
});

const FETCH = 'fetch(process.argv[1], { signal: AbortSignal.timeout(20000) }).then((r) => r.text()).then(console.log)';
const inPod = async (command: string, host = 'web-0.members.stand-in:8080') =>
  (await client(process.execPath, '-e', FETCH, `http://${host}/?${encodeURIComponent(command)}`)).trim();
const current = () => namespace.get('pod/web-0');

test("a pod runs as its spec says, and sees nothing of the machine's own", async () => {
  const ports = [{ port: 80, targetPort: 'http' }];
  await namespace.apply([
    object('Secret', 'word', { stringData: { word: 'first' } }),
    object('PersistentVolumeClaim', 'data', {
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    }),
    object('Service', 'web', { spec: { selector: { app: 'web' }, ports } }),
    object('Service', 'members', {
      spec: { selector: { app: 'web' }, ports, clusterIP: 'None', publishNotReadyAddresses: true },
    }),
  ]);
  await eventually(() => namespace.apply(pod));
  await namespace.wait('condition=Ready', 'pod/web-0');
  const { status } = await current();
  expect(await eventually(() => inPod('echo $BOTH; id -u; id -G; cat /proc/1/comm'))).toMatch(
    new RegExp(`^first at ${status.podIP}\n1234\n0 4321\n(node|MainThread)`),
  );
  expect(await inPod('stat -Lc "%a %g" /secret/word /data')).toBe('440 4321\n2775 4321');
  expect(await inPod('touch /tmp/file /secret/file')).toMatch(/(Read-only file system.*){2}/s);
  expect(await inPod(`ls ${process.cwd()}/package.json`)).toContain('No such file');
});

test('a mounted Secret follows its source', async () => {
  await namespace.patch('secret/word', { stringData: { word: 'second' } });
  await eventually(async () => expect(await inPod('cat /secret/word')).toBe('second'));
});

test('a Service leads only to ready pods, from inside them too', async () => {
  expect(await inPod(`node -e '${FETCH}' http://web/?hostname`, 'web.stand-in')).toBe('web-0');
  await inPod('touch /scratch/unready');
  await eventually(() => expect(inPod('true', 'web.stand-in')).rejects.toThrow('ECONNREFUSED'));
  await inPod('rm /scratch/unready');
});

test('a resize keeps the process, and a failed liveness probe restarts it', async () => {
  const resources = { requests: { cpu: '200m' } };
  const resize = JSON.stringify({ spec: { containers: [{ name: 'web', resources }] } });
  await namespace.kubectl('patch', 'pod/web-0', '--subresource=resize', '--patch', resize);
  await eventually(async () =>
    expect((await current()).status.containerStatuses).toMatchObject([{ resources, restartCount: 0 }]),
  );
  await inPod('touch /scratch/dead');
  await eventually(async () =>
    expect((await current()).status.containerStatuses).toMatchObject([{ restartCount: 1, ready: true }]),
  );
});

test('deletion is graceful, and the next pod finds the volume in its zone', async () => {
  const before = await current();
  expect(await inPod('rm /data/farewell')).toBe('');
  await namespace.kubectl('delete', 'pod/web-0');
  await namespace.apply(pod);
  expect(await eventually(() => inPod('cat /data/farewell'))).toBe('SIGTERM');
  const after = await current();
  expect(after.spec.nodeName).toBe(before.spec.nodeName);
  expect(after.status.podIP).not.toBe(before.status.podIP);
});

test('a node can be cut off, and switched off', async () => {
  const node = `node/${(await current()).spec.nodeName}`;
  const reachApi = `node -e "net.connect(443, 'kubernetes.default').on('connect', () => process.exit()).setTimeout(2000, () => process.exit(1))"; echo $?`;
  expect(await inPod(reachApi)).toBe('0');
  try {
    await namespace.kubectl('annotate', node, 'test.tranche.dev/fault=cut');
    await eventually(async () => expect(await inPod(reachApi)).toBe('1'));
    await namespace.kubectl('annotate', '--overwrite', node, 'test.tranche.dev/fault=off');
    await eventually(() => expect(inPod('true')).rejects.toThrow('ECONNREFUSED'));
  } finally {
    await namespace.kubectl('annotate', node, 'test.tranche.dev/fault-');
  }
  await eventually(async () => {
    const found = await current();
    expect(found.status.containerStatuses).toMatchObject([
      { restartCount: 1, lastState: { terminated: { exitCode: 137 } } },
    ]);
    expect(conditionOf(found, 'Ready').status).toBe('True');
  });
});
