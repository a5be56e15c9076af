import type { Reader } from './reader.ts';
import { Writer } from './writer.ts';

/** The types of the messages that a PostgreSQL client sends. */
export const Frontend = {
  bind: 0x42,
  close: 0x43,
  copyData: 0x64,
  copyDone: 0x63,
  copyFail: 0x66,
  describe: 0x44,
  execute: 0x45,
  flush: 0x48,
  functionCall: 0x46,
  parse: 0x50,
  password: 0x70,
  query: 0x51,
  sync: 0x53,
  terminate: 0x58,
} as const;

/** What a Describe or a Close is about. */
export const Target = { statement: 0x53, portal: 0x50 } as const;

/** The first field of a packet that opens a connection. */
export const Opening = { version3: 196608, cancel: 80877102, tls: 80877103, gss: 80877104 } as const;

export const Format = { text: 0, binary: 1 } as const;

/** The part of a Bind after its names. */
export interface Binding {
  readonly formats: readonly number[];
  readonly values: readonly (Buffer | string | null)[];
  readonly resultFormats: readonly number[];
}

/** No formats mean text, and a lone one stands for all. */
export function formatAt(formats: readonly number[], index: number): number {
  return formats[formats.length === 1 ? 0 : index] ?? Format.text;
}

export function readBinding(body: Reader): Binding {
  const formats = body.list((field) => field.uint16());
  const values = body.list((field) => field.sized());
  const resultFormats = body.list((field) => field.uint16());
  body.end();
  return { formats, values, resultFormats };
}

const bindings = new Writer();

export function encodeBinding({ formats, values, resultFormats }: Binding): Buffer {
  bindings.int16(formats.length);
  for (const format of formats) bindings.int16(format);
  bindings.int16(values.length);
  for (const value of values) bindings.sized(value);
  bindings.int16(resultFormats.length);
  for (const format of resultFormats) bindings.int16(format);
  return bindings.take();
}

export function textBinding(values: readonly (string | null)[]): Binding {
  return { formats: [], values, resultFormats: [] };
}

export const NO_PARAMETERS: Binding = textBinding([]);
