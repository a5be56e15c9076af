import { parseArgs } from 'node:util';
import pg from 'pg';
import { type Peer, startPgBouncer, startPlain, startTranche } from './peers.ts';
import { type Load, median, pgbench } from './pgbench.ts';
import { SCHEMA, SUM, TRANSFER, WORKLOADS } from './workloads.ts';

const CLIENTS = 32;
const SHARDS = 2;
const READER = 'reader';

const { values, positionals } = parseArgs({
  options: { seconds: { type: 'string', default: '5' }, rounds: { type: 'string', default: '3' } },
  allowPositionals: true,
});
const seconds = Number(values.seconds);
const rounds = Number(values.rounds);
const known = [...Object.keys(WORKLOADS), READER];
const chosen = positionals.length > 0 ? positionals : known;
const unknown = chosen.find((name) => !known.includes(name));
if (unknown) throw new Error(`there is no workload "${unknown}": choose from ${known.join(', ')}`);

async function load({ url }: Peer): Promise<void> {
  const client = new pg.Client(url);
  await client.connect();
  for (const sql of SCHEMA) await client.query(sql);
  await client.end();
}

/** Takes the measurements in turn, so that a noisy moment does not fall on one of them alone. */
async function medians(measurements: readonly (() => Promise<number>)[]): Promise<number[]> {
  const results = measurements.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, measure] of measurements.entries()) results[index]?.push(await measure());
  }
  return results.map(median);
}

function printRow(cells: readonly (string | number)[]): void {
  console.log(
    `| ${cells.map((cell) => (typeof cell === 'number' ? Math.round(cell).toLocaleString('en') : cell)).join(' | ')} |`,
  );
}

async function compare(name: string, script: string, plain: Peer, bouncer: Peer, tranche: Peer): Promise<void> {
  const on =
    ({ url }: Peer, mode: Load['mode'], time = seconds) =>
    (): Promise<number> =>
      pgbench({ url, script, mode, clients: CLIENTS, seconds: time });
  // Node compiles a path only after it has run for a while.
  for (const mode of ['simple', 'prepared'] as const) await on(tranche, mode, 2)();
  const rates = await medians([
    on(plain, 'prepared'),
    on(bouncer, 'simple'),
    on(tranche, 'simple'),
    on(tranche, 'prepared'),
  ]);
  const [, baseline = 0, ...own] = rates;
  printRow([name, ...rates, own.map((rate) => (rate / baseline).toFixed(2)).join(', ')]);
}

/**
 * What a reader that sums without pause costs transfers, beyond the CPU that it uses. The control sums as often, but
 * each shard by itself, which takes no cut and so holds no commit back.
 */
async function measureReader({ url }: Peer): Promise<void> {
  const base = { url, mode: 'prepared', seconds } as const;
  const transfers = (): Promise<number> => pgbench({ ...base, script: TRANSFER, clients: CLIENTS });
  let sums = 0;
  const withReader = async (): Promise<number> => {
    const [written, read] = await Promise.all([transfers(), pgbench({ ...base, script: SUM, clients: 1 })]);
    sums = read;
    return written;
  };
  const withControl = async (): Promise<number> => {
    const readers = Array.from({ length: SHARDS }, (_, shard) =>
      pgbench({ ...base, script: SUM, clients: 1, rate: sums, options: `-c tranche.shard=${shard}` }),
    );
    return (await Promise.all([transfers(), ...readers]))[0] as number;
  };
  const [alone = 0, read = 0, control = 0] = await medians([transfers, withReader, withControl]);
  console.log(
    '\n| transfers alone | with the reader | with the control | sums a second | cost beyond CPU |\n|---|---|---|---|---|',
  );
  printRow([alone, read, control, sums.toFixed(1), `${(100 * (1 - read / control)).toFixed(0)}%`]);
}

const peers: Peer[] = [];
try {
  const started = (peer: Peer): Peer => peers[peers.push(peer) - 1] as Peer;
  const plain = started(await startPlain());
  const bouncer = started(await startPgBouncer(plain, CLIENTS));
  const tranche = started(await startTranche(SHARDS));
  await load(plain);
  await load(tranche);
  console.log(
    '| work | PostgreSQL, prepared | PgBouncer, simple | Tranche, simple | Tranche, prepared | ÷ PgBouncer |',
  );
  console.log('|---|---|---|---|---|---|');
  for (const [name, script] of Object.entries(WORKLOADS)) {
    if (chosen.includes(name)) await compare(name, script, plain, bouncer, tranche);
  }
  if (chosen.includes(READER)) await measureReader(tranche);
} finally {
  for (const peer of peers.reverse()) await peer.stop();
}
