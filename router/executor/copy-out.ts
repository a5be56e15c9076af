import { arrayText, quoteLiteral } from '../../common/sql-text.ts';
import { HOME_SHARD } from '../../common/topology.ts';
import { Backend } from '../../common/wire/backend-messages.ts';
import { HEADER_SIZE, messageEnd, Reader } from '../../common/wire/reader.ts';
import { Writer } from '../../common/wire/writer.ts';
import type { CombinePlan, CopyOutPlan, ScanPlan } from '../planner/plan.ts';
import { shardsOf } from '../planner/routing.ts';
import { Relay, type Results } from '../shards/receivers.ts';
import type { Answer, Attempt, Outcome } from './attempt.ts';
import { asRefusal, finalTerms, gatherInputs } from './combine.ts';
import { jobsFor, totalCount } from './scan.ts';
import { readTogether } from './snapshots.ts';

const BINARY_HEADER_SIZE = 19;
const BINARY_TRAILER = Buffer.from([0xff, 0xff]);
const NO_BYTES = Buffer.alloc(0);
const ARRAY_HEADER_SIZE = 20;

/** Joins the shards' COPY streams into one, with one header and one trailer. Each message from a shard is one row. */
class JoinedCopy {
  private readonly answer: Answer;
  private readonly framing: CopyOutPlan['framing'];
  private opened = false;
  private hasHeader = false;
  /** A binary header goes out with the first row, or else with the trailer, as PostgreSQL sends it. */
  private unsent: Buffer = NO_BYTES;

  constructor(answer: Answer, framing: CopyOutPlan['framing']) {
    this.answer = answer;
    this.framing = framing;
  }

  shard(): Results {
    let atStart = this.framing !== 'rows';
    return {
      columns: () => {},
      other: (message) => {
        if (message[0] === Backend.copyDone || (message[0] === Backend.copyOutResponse && this.opened)) return;
        this.opened ||= message[0] === Backend.copyOutResponse;
        this.answer.other(message);
      },
      rows: (buffer, from, to) => {
        const start = atStart ? this.header(buffer, from) : from;
        atStart = false;
        const end = this.framing === 'binary' ? withoutTrailer(buffer, start, to) : to;
        if (start < end) this.answer.rows(buffer, start, end);
      },
    };
  }

  end(): void {
    if (this.framing === 'binary') this.data(BINARY_TRAILER);
    this.answer.other(new Writer(8).begin(Backend.copyDone).end().take());
  }

  /** Handles a shard's first message, which in binary holds the first row as well. */
  private header(buffer: Buffer, from: number): number {
    const end = messageEnd(buffer, from);
    const body = buffer.subarray(from + HEADER_SIZE, end);
    const size = this.framing === 'binary' ? BINARY_HEADER_SIZE : body.length;
    const row = body.subarray(size);
    if (!this.hasHeader) this.unsent = body.subarray(0, size);
    this.hasHeader = true;
    if (!row.equals(BINARY_TRAILER) && row.length + this.unsent.length > 0) this.data(row);
    return end;
  }

  private data(bytes: Buffer): void {
    const message = new Writer(64).begin(Backend.copyData).bytes(this.unsent).bytes(bytes).end().take();
    this.unsent = NO_BYTES;
    this.answer.rows(message, 0, message.length);
  }
}

function withoutTrailer(buffer: Buffer, from: number, to: number): number {
  let last = from;
  while (last < to && messageEnd(buffer, last) < to) last = messageEnd(buffer, last);
  return last < to && buffer.subarray(last + HEADER_SIZE, to).equals(BINARY_TRAILER) ? last : to;
}

async function copyScan(attempt: Attempt, plan: CopyOutPlan, { spread, reach }: ScanPlan): Promise<Outcome> {
  const joined = new JoinedCopy(attempt.answer, plan.framing);
  const { text } = attempt.bound.statement.scanned;
  const jobs = await jobsFor(attempt, shardsOf(spread, attempt.arguments), text, () => joined.shard());
  await readTogether(attempt, jobs, reach, 'copy');
  joined.end();
  return { tag: `COPY ${totalCount(jobs)}` };
}

/** COPY takes no parameters, so the gathered rows go into its text. */
function arrayLiteral(array: Buffer): string {
  const elements: (string | null)[] = [];
  for (const body = new Reader(array, ARRAY_HEADER_SIZE); body.remaining > 0; )
    elements.push(body.sized()?.toString() ?? null);
  return `${quoteLiteral(arrayText(elements))}::pg_catalog.text[]`;
}

async function copyCombined(
  attempt: Attempt,
  [before, after]: CopyOutPlan['around'],
  plan: CombinePlan,
): Promise<Outcome> {
  try {
    const { arrays, sql } = await gatherInputs(attempt, plan);
    const relay = new Relay(attempt.answer);
    const step = attempt.step(before + sql((index) => arrayLiteral(arrays[index] as Buffer)) + after);
    await attempt.enter([]);
    await attempt.one(HOME_SHARD, [step], relay, finalTerms(plan));
    return { tag: relay.tag };
  } catch (error) {
    throw asRefusal(error);
  }
}

export function runCopyOut(attempt: Attempt, plan: CopyOutPlan, query: ScanPlan | CombinePlan): Promise<Outcome> {
  return query.kind === 'scan' ? copyScan(attempt, plan, query) : copyCombined(attempt, plan.around, query);
}
