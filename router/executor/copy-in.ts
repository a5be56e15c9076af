import type { KeyInput } from '../../common/keys/key-type.ts';
import { ownersOf } from '../../common/slices.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { Backend } from '../../common/wire/backend-messages.ts';
import { Format, textBinding } from '../../common/wire/frontend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import { withoutFields, writeWithFields } from '../copy/filled-fields.ts';
import { LineMap } from '../copy/line-map.ts';
import { CopySplitter } from '../copy/splitter.ts';
import type { CopyFormat, CopySink, RowKey } from '../copy/splitter-types.ts';
import { defaultSql } from '../planner/insert.ts';
import type { CopyInPlan, Destination } from '../planner/plan.ts';
import { keyColumns } from '../planner/reach.ts';
import { footprintOf } from '../planner/routing.ts';
import { eachMessage } from '../shards/receivers.ts';
import type { Attempt, Outcome } from './attempt.ts';
import { CopyStream, earliestFault } from './copy-streams.ts';
import { askPlacement, placeRow } from './row-placement.ts';
import { bind, ownStatement } from './statement.ts';
import { requireExactText } from './types.ts';
import { copyLocks } from './writes.ts';

/** The client's COPY data. */
export interface CopySource {
  /** The next data if it has arrived, null at the end, or undefined. Throws if the client gave up. */
  take(): Buffer | null | undefined;
  /** Resolves when more has arrived, or `wake` is called. */
  wait(): Promise<void>;
  wake(): void;
}

/** Rows that need PostgreSQL wait in batches, since the shard that is asked must pause its COPY meanwhile. */
const WAITING_ROWS = 20_000;
const WAITING_BYTES = 16 * 2 ** 20;
/** A client may send a whole file as one message, which must not get past the bounds on what waits or is in flight. */
const PIECE_SIZE = 64 * 1024;
const EVERY_SHARD = -1;

interface WaitingRow {
  readonly bytes: Buffer;
  readonly key: RowKey;
  readonly line: number;
  readonly span: number;
}

/** Sends each row of one COPY to its shard. */
class CopyRouter implements CopySink {
  readonly streams = new Map<number, CopyStream>();
  private readonly waiting: WaitingRow[] = [];
  private waitingBytes = 0;
  private header: Buffer | undefined;
  private lastLine = 0;
  /** Rows copied by streams that have been finished. */
  private readonly counts = new Map<number, number>();

  constructor(
    private readonly attempt: Attempt,
    private readonly plan: CopyInPlan,
    private readonly shards: readonly number[],
    private readonly source: CopySource,
  ) {}

  get isFull(): boolean {
    return this.waiting.length >= WAITING_ROWS || this.waitingBytes >= WAITING_BYTES;
  }

  get count(): number {
    if (this.plan.destination?.relation.kind !== 'sharded') return this.counts.get(HOME_SHARD) ?? 0;
    return [...this.counts.values()].reduce((sum, count) => sum + count, 0);
  }

  /** Returns the shard's CopyInResponse. */
  async open(shard: number): Promise<Buffer> {
    const { attempt, plan } = this;
    const steps = [...(plan.destination ? copyLocks(plan.destination) : []), attempt.step(plan.sql)];
    const terms = {
      effects: plan.reach.effects,
      footprint: footprintOf(plan.reach),
      verbatim: plan.filled.length === 0,
    };
    const stream = new CopyStream(attempt, shard, steps, terms, () => this.source.wake());
    this.streams.set(shard, stream);
    const response = await stream.opened;
    if (!response) throw await stream.ended;
    if (plan.format) stream.lines = new LineMap(plan.format.kind !== 'binary' && plan.format.header ? 1 : 0);
    if (this.header) stream.out.bytes(this.header);
    return response;
  }

  async finish(shards: readonly number[] = this.shards): Promise<void> {
    await Promise.all(
      shards.map(async (shard) => {
        const stream = this.streams.get(shard) as CopyStream;
        await stream.finish();
        this.counts.set(shard, (this.counts.get(shard) ?? 0) + stream.count);
      }),
    );
  }

  passOn(data: Buffer): void {
    for (const stream of this.streams.values()) stream.out.bytes(data);
  }

  everyShard(bytes: Buffer): void {
    const format = this.plan.format as CopyFormat;
    // Binary data may end without its trailer, which rows that are still waiting would otherwise follow.
    if (this.header) return;
    const out = new Writer();
    if (format.kind === 'binary') out.bytes(bytes);
    else
      writeWithFields(
        out,
        format,
        this.plan.filled.map(({ name }) => Buffer.from(name)),
        bytes,
      );
    this.header = out.take();
    this.lastLine = format.kind === 'binary' ? 0 : 1;
    this.passOn(this.header);
  }

  row(buffer: Buffer, start: number, end: number, key: RowKey, line: number): void {
    const span = line - this.lastLine;
    this.lastLine = line;
    const shard = this.plan.filled.length === 0 && this.waiting.length === 0 ? this.shardOf(key) : undefined;
    if (shard !== undefined) {
      const stream = this.streams.get(shard) as CopyStream;
      stream.out.bytes(buffer, start, end);
      stream.lines?.add(line, span);
    } else {
      this.waiting.push({ bytes: buffer.subarray(start, end), key, line, span });
      this.waitingBytes += end - start;
    }
  }

  async sendWaiting(): Promise<void> {
    const rows = this.waiting.splice(0);
    this.waitingBytes = 0;
    if (rows.length === 0) return;
    const { connection } = this.attempt;
    // A default may run on the home shard or on the transaction's first, and a backend does one thing at a time.
    const paused = this.shards.filter((shard) => shard === HOME_SHARD || shard === connection.anyShard);
    await this.finish(paused);
    const fields = await this.defaults(rows.length);
    const keys = rows.map(({ key }, index) => this.wholeKey(key, fields[index] ?? []));
    const shards = keys.map((key) => this.shardOf(key));
    const unsure = keys.filter((_, index) => shards[index] === undefined) as KeyInput[][];
    const destination = this.plan.destination as Destination;
    const asked =
      unsure.length > 0
        ? (await askPlacement(connection, connection.anyShard, destination, unsure)).values()
        : undefined;
    for (const shard of paused) await this.open(shard);
    for (const [index, { bytes, line, span }] of rows.entries()) {
      const shard = shards[index] ?? (asked?.next().value as number);
      for (const stream of shard === EVERY_SHARD ? this.streams.values() : [this.streams.get(shard) as CopyStream]) {
        writeWithFields(stream.out, this.plan.format as CopyFormat, fields[index] ?? [], bytes);
        stream.lines?.add(line, span);
      }
    }
  }

  private shardOf(key: RowKey): number | undefined {
    const destination = this.plan.destination as Destination;
    if (destination.relation.kind !== 'sharded') return EVERY_SHARD;
    // A row that PostgreSQL will refuse goes to any shard, whose error names the cause and the line.
    if (typeof key === 'string') return this.shards[0];
    const shard = placeRow(destination, key);
    const hasFewSpellings = (): boolean =>
      this.plan.format?.kind === 'binary' ||
      keyColumns(destination.relation).every(({ family }) => /^(integer|uuid|text)$/.test(family ?? ''));
    return shard ?? (hasFewSpellings() ? this.shards[0] : undefined);
  }

  private wholeKey(given: RowKey, fields: readonly (Buffer | null)[]): RowKey {
    if (typeof given === 'string') return given;
    const rest = given.values();
    const key = (this.plan.destination as Destination).relation.shardKey.map((column) => {
      const field = fields[this.plan.filled.findIndex(({ name }) => name === column)];
      if (field === undefined) return rest.next().value;
      return field === null
        ? undefined
        : { typeOid: 0, value: this.plan.format?.kind === 'binary' ? field : field.toString() };
    });
    return key.every((input) => input !== undefined) ? key : 'null';
  }

  private async defaults(count: number): Promise<(Buffer | null)[][]> {
    const { filled, format } = this.plan;
    const rows: (Buffer | null)[][] = [];
    if (filled.length === 0) return rows;
    const sql = `SELECT ${filled.map(defaultSql).join()} FROM pg_catalog.generate_series(1, $1::pg_catalog.int4)`;
    const binding = {
      ...textBinding([String(count)]),
      resultFormats: format?.kind === 'binary' ? [Format.binary] : [],
    };
    await this.attempt.executor.evaluate(bind(ownStatement(sql), binding), this.attempt.answer, (buffer, from, to) =>
      eachMessage(buffer, from, to, (start) => rows.push(Reader.body(buffer, start).list((field) => field.sized()))),
    );
    return rows;
  }
}

function shardsFor({ destination }: CopyInPlan, all: readonly number[]): readonly number[] {
  if (destination?.relation.kind === 'sharded') return ownersOf(destination.relation.slices);
  return destination?.relation.kind === 'reference' ? all : [HOME_SHARD];
}

/** The shard's response counts the columns that the router fills, which the client does not send. */
function responseWithout(response: Buffer, filled: number): Buffer {
  const body = Reader.body(response);
  const format = body.byte();
  const columns = body.uint16() - filled;
  const out = new Writer(64).begin(Backend.copyInResponse).byte(format).int16(columns);
  return out
    .bytes(body.bytes(2 * columns))
    .end()
    .take();
}

async function pump(router: CopyRouter, source: CopySource, splitter: CopySplitter | undefined): Promise<void> {
  for (let data = source.take(); data !== null; data = source.take()) {
    if (data === undefined) await source.wait();
    let at = 0;
    do {
      const piece = data && data.length > PIECE_SIZE ? data.subarray(at, at + PIECE_SIZE) : data;
      if (piece && splitter) splitter.push(piece);
      else if (piece) router.passOn(piece);
      if (router.isFull) await router.sendWaiting();
      for (const stream of router.streams.values()) {
        if (stream.isOver) throw await stream.ended;
        stream.sendBatch();
        if (stream.channel.copyBackedUp) await stream.drained();
      }
      at += PIECE_SIZE;
    } while (at < (data?.length ?? 0));
  }
  splitter?.end();
  await router.sendWaiting();
  await router.finish();
}

export async function runCopyIn(attempt: Attempt, plan: CopyInPlan, source: CopySource): Promise<Outcome> {
  const { connection, answer } = attempt;
  const { format, destination, columns, filled } = plan;
  const shards = shardsFor(plan, attempt.prepared.scope.catalog.shards);
  if (format?.kind !== 'binary')
    requireExactText(
      connection.settings,
      filled.map(({ baseType }) => baseType),
    );
  connection.begin(true);
  await attempt.enter(shards);
  const router = new CopyRouter(attempt, plan, shards, source);
  try {
    const [first, ...others] = shards;
    const response = await router.open(first as number);
    await Promise.all(others.map((shard) => router.open(shard)));
    answer.other(responseWithout(response, filled.length));
    const keyFields = (destination?.relation.shardKey ?? [])
      .map((key) => columns.findIndex(({ name }) => name === key))
      .filter((position) => position >= 0);
    await pump(router, source, format && new CopySplitter(format, keyFields, router));
    return { tag: `COPY ${router.count}` };
  } catch (first) {
    const streams = [...router.streams.values()];
    const error = destination?.relation.kind === 'sharded' ? await earliestFault(streams, first) : first;
    await Promise.all(streams.map((stream) => stream.abort()));
    if (!(error instanceof SqlError) || !error.fields.where || !format) throw error;
    if (!error.fields.where.startsWith('COPY, '))
      throw filled.length > 0 ? withoutFields(error, format, filled.length) : error;
    throw error.with({ where: `COPY ${destination?.relation.name}${error.fields.where.slice('COPY'.length)}` });
  }
}
