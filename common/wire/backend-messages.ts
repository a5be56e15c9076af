import { Reader } from './reader.ts';
import { SqlError } from './sql-error.ts';
import type { Writer } from './writer.ts';

/** The types of the messages that a PostgreSQL server sends. */
export const Backend = {
  authentication: 0x52,
  backendKeyData: 0x4b,
  bindComplete: 0x32,
  closeComplete: 0x33,
  commandComplete: 0x43,
  copyData: 0x64,
  copyDone: 0x63,
  copyInResponse: 0x47,
  copyOutResponse: 0x48,
  dataRow: 0x44,
  emptyQuery: 0x49,
  error: 0x45,
  negotiateProtocolVersion: 0x76,
  noData: 0x6e,
  notice: 0x4e,
  notification: 0x41,
  parameterDescription: 0x74,
  parameterStatus: 0x53,
  parseComplete: 0x31,
  portalSuspended: 0x73,
  readyForQuery: 0x5a,
  rowDescription: 0x54,
} as const;

export const TransactionStatus = { idle: 0x49, open: 0x54, failed: 0x45 } as const;

export interface Column {
  readonly name: string;
  readonly tableOid: number;
  readonly attribute: number;
  readonly typeOid: number;
  readonly typeSize: number;
  readonly typmod: number;
  readonly format: number;
}

export type TextRow = (string | null)[];

export function readColumns(body: Reader): Column[] {
  return body.list((field) => ({
    name: field.cstring(),
    tableOid: field.uint32(),
    attribute: field.uint16(),
    typeOid: field.uint32(),
    typeSize: field.uint16(),
    typmod: field.int32(),
    format: field.uint16(),
  }));
}

export function writeColumns(out: Writer, columns: readonly Column[]): void {
  out.begin(Backend.rowDescription).int16(columns.length);
  for (const column of columns) {
    out.cstring(column.name).int32(column.tableOid).int16(column.attribute).int32(column.typeOid);
    out.int16(column.typeSize).int32(column.typmod).int16(column.format);
  }
  out.end();
}

export function readTextRow(body: Reader): TextRow {
  return body.list((field) => field.sized()?.toString() ?? null);
}

export function writeRow(out: Writer, values: readonly (Buffer | string | null)[]): void {
  out.begin(Backend.dataRow).int16(values.length);
  for (const value of values) out.sized(value);
  out.end();
}

/** Reads an ErrorResponse or a NoticeResponse. */
export function readError(body: Reader): SqlError {
  const fields: Record<string, string> = {};
  for (let code = body.byte(); code !== 0; code = body.byte()) {
    // An error may quote the very bytes that were invalid, so they are decoded leniently.
    const length = body.buffer.indexOf(0, body.position) - body.position;
    fields[String.fromCharCode(code)] = body.bytes(length).toString();
    body.advance(1);
  }
  const { S, V, C, M, D, H, P, W, ...others } = fields;
  return new SqlError(C ?? 'XX000', M ?? '', { severity: V ?? S, detail: D, hint: H, position: P, where: W, others });
}

export function writeError(out: Writer, error: SqlError, type: number = Backend.error): void {
  const { severity = 'ERROR', detail, hint, position, where, others } = error.fields;
  const fields = { S: severity, V: severity, C: error.code, M: error.message, D: detail, H: hint, P: position };
  out.begin(type);
  for (const [code, value] of Object.entries({ ...fields, W: where, ...others })) {
    if (value !== undefined) out.text(code).cstring(value.replaceAll('\0', ''));
  }
  out.byte(0).end();
}

export function readCommandTag(buffer: Buffer, start: number): string {
  return Reader.body(buffer, start).cstring();
}
