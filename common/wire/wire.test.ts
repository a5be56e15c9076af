import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readColumns, readError, readTextRow, writeColumns, writeError, writeRow } from './backend-messages.ts';
import { Framer } from './framer.ts';
import { encodeBinding, formatAt, readBinding } from './frontend-messages.ts';
import { messageEnd, Reader } from './reader.ts';
import { SqlError } from './sql-error.ts';
import { Writer } from './writer.ts';

const SEEDED = { seed: 1 };
const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const bytes = (maxLength: number) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
const text = fc.string({ unit: 'binary' }).map((value) => value.replaceAll('\0', ''));
const uint = (bits: number) => fc.integer({ min: 0, max: 2 ** bits - 1 });

function written(write: (out: Writer) => unknown) {
  const out = new Writer(16);
  write(out);
  return out.take();
}

function framed(chunks: Buffer[]) {
  const framer = new Framer(1000);
  const messages: Buffer[] = [];
  for (const run of chunks.flatMap((chunk) => framer.push(chunk) ?? [])) {
    for (let at = 0; at < run.length; at = messageEnd(run, at)) messages.push(run.subarray(at, messageEnd(run, at)));
  }
  return messages;
}

describe('Framer', () => {
  const messages = ['53 00000004', '51 00000006 6100', '48 00000004', '64 0000000a 000000040000'].map(hex);
  const stream = Buffer.concat(messages);

  test('gives the same messages wherever the input is split', () => {
    for (let first = 0; first <= stream.length; first++) {
      for (let second = first; second <= stream.length; second++) {
        const chunks = [stream.subarray(0, first), stream.subarray(first, second), stream.subarray(second)];
        expect(framed(chunks)).toEqual(messages);
      }
    }
    expect(framed([...stream].map((byte) => Buffer.of(byte)))).toEqual(messages);
  });

  test('holds an unfinished message back', () => {
    expect(framed([stream.subarray(0, -1)])).toEqual(messages.slice(0, -1));
  });

  test.each([
    ['51 00000003', '08P01'],
    ['51 ffffffff', '08P01'],
    ['51 000003e9', '54000'],
  ])('refuses the header %s without waiting for a body', (header, code) => {
    const fatal = expect.objectContaining({ code, fields: { severity: 'FATAL' } });
    expect(() => framed([hex(header)])).toThrow(fatal);
  });
});

describe('Writer', () => {
  test('writes the bytes that the protocol defines', () => {
    const message = written((out) =>
      out
        .begin(0x42)
        .cstring('é')
        .int16(-2)
        .int32(2 ** 32 - 3)
        .sized(null)
        .sized('a')
        .end(),
    );
    expect(message).toEqual(hex('42 00000016 c3a900 fffe fffffffd ffffffff 00000001 61'));
  });

  test('never writes over what it has handed out, however it grows', () => {
    fc.assert(
      fc.property(fc.array(fc.array(bytes(200), { maxLength: 3 })), (batches) => {
        const out = new Writer(64);
        const taken = batches.map((batch) => {
          for (const body of batch) out.begin(0x64).bytes(body).end();
          return out.take();
        });
        expect(taken.map((batch) => framed([batch]).map((message) => message.subarray(5)))).toEqual(batches);
      }),
      SEEDED,
    );
  });

  test('has room for long text of wide characters', () => {
    for (const length of [16_383, 16_384]) {
      expect(written((out) => out.text('€'.repeat(length))).toString()).toBe('€'.repeat(length));
    }
  });
});

describe('messages', () => {
  test('read back as they were written', () => {
    const [oid, small] = [uint(32), uint(16)];
    const column = { name: text, tableOid: oid, attribute: small, typeOid: oid, typeSize: small, format: small };
    const binding = { formats: fc.array(small), values: fc.array(fc.option(bytes(9))), resultFormats: fc.array(small) };
    fc.assert(
      fc.property(
        fc.array(fc.record({ ...column, typmod: fc.integer() })),
        fc.array(fc.option(text)),
        fc.record(binding),
        (columns, row, bound) => {
          expect(readColumns(Reader.body(written((out) => writeColumns(out, columns))))).toEqual(columns);
          expect(readTextRow(Reader.body(written((out) => writeRow(out, row))))).toEqual(row);
          expect(readBinding(new Reader(encodeBinding(bound)))).toEqual(bound);
        },
      ),
      SEEDED,
    );
  });

  test('an error keeps every field, and a NUL in one cannot start another', () => {
    const fields = { severity: 'FATAL', detail: 'd', hint: 'h', position: '3', where: 'w', others: { n: 'key' } };
    const read = readError(Reader.body(written((out) => writeError(out, new SqlError('23505', 'a\0C00000', fields)))));
    expect([read.code, read.message, read.fields]).toEqual(['23505', 'aC00000', fields]);
  });

  test('one format stands for all, and none means text', () => {
    expect([[], [1], [1, 0], [0, 1]].map((formats) => formatAt(formats, 1))).toEqual([0, 1, 0, 1]);
  });
});

describe('Reader', () => {
  test('refuses invalid UTF-8, but not the replacement character itself', () => {
    expect(new Reader(hex('efbfbd 00')).cstring()).toBe('\ufffd');
    expect(() => new Reader(hex('e9 00')).cstring()).toThrow(expect.objectContaining({ code: '22021' }));
  });

  test('refuses bytes that are left over', () => {
    const body = new Reader(hex('61 00 62 00'));
    body.cstring();
    expect(() => body.end()).toThrow('invalid message format');
  });

  test('meets any bytes with a value or an SqlError, and never looks past its message', () => {
    const outcome = (read: (body: Reader) => unknown, buffer: Buffer, end: number) => {
      try {
        return read(new Reader(buffer, 0, end));
      } catch (error) {
        if (!(error instanceof SqlError)) throw error;
        return 'refused';
      }
    };
    const noise = fc.array(fc.constantFrom(0, 0, 0, 0, 1, 2, 0x61, 0xff), { maxLength: 30, size: 'max' });
    const reads = fc.constantFrom(readBinding, readColumns, readTextRow, readError, (body: Reader) => body.cstring());
    fc.assert(
      fc.property(reads, noise, noise, (read, body, next) => {
        const alone = outcome(read, Buffer.from(body), body.length);
        expect(outcome(read, Buffer.from([...body, ...next]), body.length)).toEqual(alone);
      }),
      { ...SEEDED, numRuns: 5000 },
    );
  });
});
