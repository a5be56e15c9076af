import { Duplex } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Reader } from '../wire/reader.ts';
import { SqlError } from '../wire/sql-error.ts';
import { Writer } from '../wire/writer.ts';
import { Frame, readRun, writeRun } from './frames.ts';
import { Link, type LinkEnd } from './link.ts';

test('a run is read as it was written', () => {
  const text = fc.string({ unit: 'grapheme' }).map((value) => value.replaceAll('\0', ''));
  const id = fc.option(fc.integer(), { nil: null });
  const access = fc.record({ table: id, key: id, write: fc.boolean() });
  const step = fc.record({
    actions: fc.nat(127),
    sql: text,
    types: fc.array(fc.nat(2 ** 32 - 1)),
    binding: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    portal: text,
    maxRows: fc.nat(),
  });
  const footprint = fc.option(fc.record({ accesses: fc.array(access), oneRow: fc.boolean() }), { nil: undefined });
  const run = fc.record({
    flags: fc.nat(0xffff),
    version: fc.nat(),
    since: fc.nat(),
    begins: text,
    footprint,
    steps: fc.array(step),
  });
  const property = fc.property(run, (written) => {
    const out = new Writer();
    writeRun(out, written);
    expect(readRun(new Reader(out.take()))).toEqual(written);
  });
  fc.assert(property, { seed: 1 });
});

/** Two links joined back to back, and the writes that the first has made. */
function joined(far: Partial<LinkEnd>, near: Partial<LinkEnd> = {}) {
  const writes: Buffer[] = [];
  const socket = (peer: () => Duplex, log?: Buffer[]) =>
    new Duplex({
      read() {},
      write(chunk, _encoding, done) {
        log?.push(chunk);
        peer().push(chunk);
        done();
      },
    });
  const a = socket(() => b, writes);
  const b = socket(() => a);
  const idle = { patienceMs: 60_000, reading: () => 0, heard() {}, frame() {}, answer: async () => null, closed() {} };
  const links = [new Link(a, { ...idle, ...near }), new Link(b, { ...idle, ...far })];
  const close = () => {
    for (const link of links) link.close(new Error('done'));
  };
  return { link: links[0], writes, close };
}

test("one turn's frames go in one write, behind the clock as it stands at the end of the turn", async () => {
  const seen: unknown[] = [];
  let clock = 1;
  const far = {
    heard: (reading) => seen.push(reading),
    frame: (_type, channel, body) => seen.push([channel, body.int32()]),
  };
  const { link, writes, close } = joined(far, { reading: () => clock });
  link.frame(Frame.credit, 7).int32(70).end();
  link.frame(Frame.credit, 8).int32(80).end();
  const answered = link.call(0, 'last');
  clock = 2;
  await answered;
  close();
  expect(writes).toHaveLength(1);
  expect(seen).toEqual([2, [7, 70], [8, 80]]);
});

test('a call gets its reply, its error, or the loss of the link', async () => {
  const answer = (_channel, request) => {
    if (request === 'fail') return Promise.reject(new SqlError('22012', 'division by zero'));
    return request === 'hang' ? new Promise(() => {}) : Promise.resolve({ echo: request });
  };
  const { link, close } = joined({ answer });
  const hanging = link.call(0, 'hang');
  expect(await link.call(0, 'é')).toEqual({ echo: 'é' });
  await expect(link.call(0, 'fail')).rejects.toMatchObject({ code: '22012', message: 'division by zero' });
  close();
  await expect(hanging).rejects.toThrow(/lost/);
});
