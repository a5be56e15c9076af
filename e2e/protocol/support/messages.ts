// Written apart from common/wire, so that a fault there cannot hide itself.

type Part = Buffer | string;

export const int16 = (value: number): Buffer => Buffer.from([value >> 8, value]);
export const int32 = (value: number): Buffer => Buffer.from([value >> 24, value >> 16, value >> 8, value]);
export const join = (...parts: Part[]): Buffer => Buffer.concat(parts.map((part) => Buffer.from(part)));
export const sized = (value: Part | null): Buffer =>
  value === null ? int32(-1) : join(int32(Buffer.byteLength(value)), value);
const list = (items: Buffer[]): Buffer => join(int16(items.length), ...items);

export function packet(...parts: Part[]): Buffer {
  const body = join(...parts);
  return join(int32(body.length + 4), body);
}

export const message = (type: string, ...parts: Part[]): Buffer => join(type, packet(...parts));

export function startup(parameters: Record<string, string>, version = 0x30000): Buffer {
  return packet(int32(version), ...Object.entries(parameters).map(([name, value]) => `${name}\0${value}\0`), '\0');
}

export const TLS_REQUEST = packet(int32(80877103));
export const GSS_REQUEST = packet(int32(80877104));
export const cancelRequest = (key: Buffer): Buffer => packet(int32(80877102), key);

export interface BindOptions {
  readonly statement?: string;
  readonly portal?: string;
  /** By default, buffers are binary and strings are text. */
  readonly formats?: number[];
  readonly results?: number[];
}

export function bind(values: (Part | null)[] = [], options: BindOptions = {}): Buffer {
  const { statement = '', portal = '', results = [] } = options;
  const formats = options.formats ?? values.map((value) => Number(Buffer.isBuffer(value)));
  const lists = [formats.map(int16), values.map(sized), results.map(int16)].map(list);
  return message('B', `${portal}\0${statement}\0`, ...lists);
}

export const query = (sql: string): Buffer => message('Q', `${sql}\0`);
export const parse = (sql: string, name = '', types: number[] = []): Buffer =>
  message('P', `${name}\0${sql}\0`, list(types.map(int32)));
export const describeStatement = (name = ''): Buffer => message('D', `S${name}\0`);
export const describePortal = (name = ''): Buffer => message('D', `P${name}\0`);
export const execute = (portal = '', limit = 0): Buffer => message('E', `${portal}\0`, int32(limit));
export const closeStatement = (name = ''): Buffer => message('C', `S${name}\0`);
export const closePortal = (name = ''): Buffer => message('C', `P${name}\0`);
export const copyData = (data: Part): Buffer => message('d', data);
export const copyFail = (reason: string): Buffer => message('f', `${reason}\0`);
export const COPY_DONE = message('c');
export const FLUSH = message('H');
export const SYNC = message('S');
export const TERMINATE = message('X');

/** One statement as libpq sends it, without the Sync. */
export const extended = (sql: string, values: (Part | null)[] = [], results: number[] = []): Buffer =>
  join(parse(sql), bind(values, { results }), describePortal(), execute());

const FIRST_USER_OID = 16384;
const SHOWN_ERROR_FIELDS = 'VCMDHPWstcn';

const showOid = (oid: number): string => (oid >= FIRST_USER_OID ? 'own' : String(oid));

export function showBytes(bytes: Buffer): string {
  const text = bytes.toString();
  return /[^\t\n\r -\ufffc]/.test(text) ? `0x${bytes.toString('hex')}` : text;
}

function showRow(body: Buffer): string {
  const values: string[] = [];
  for (let at = 2; at < body.length; ) {
    const length = body.readInt32BE(at);
    at += 4 + Math.max(length, 0);
    values.push(length < 0 ? 'NULL' : showBytes(body.subarray(at - length, at)));
  }
  return values.join('|');
}

function showColumns(body: Buffer): string {
  const columns: string[] = [];
  for (let at = 2; at < body.length; at += 18) {
    const name = body.toString('utf8', at, body.indexOf(0, at));
    at = body.indexOf(0, at) + 1;
    const [table, type] = [0, 6].map((offset) => showOid(body.readUInt32BE(at + offset)));
    const [attribute, size, format] = [4, 10, 16].map((offset) => body.readInt16BE(at + offset));
    columns.push([name, table, attribute, type, size, body.readInt32BE(at + 12), format].join(':'));
  }
  return columns.join(' ');
}

function showBody(type: string, body: Buffer): string {
  switch (type) {
    case 'D':
      return showRow(body);
    case 'T':
      return showColumns(body);
    case 't':
      return Array.from({ length: body.readUInt16BE() }, (_, at) => showOid(body.readUInt32BE(2 + 4 * at))).join();
    case 'E':
    case 'N': {
      const fields = body.toString().split('\0');
      // The one routine that drivers look for.
      const routine = fields.includes('RRevalidateCachedQuery') ? 'R' : '';
      return [...(SHOWN_ERROR_FIELDS + routine)]
        .flatMap((code) => fields.filter((field) => field[0] === code))
        .map((field) => ('VCM'.includes(field[0] as string) ? field.slice(1) : `[${field[0]}: ${field.slice(1)}]`))
        .join(' ');
    }
    case 'A':
      return showBody('S', body.subarray(4));
    case 'C':
    case 'S':
      return body.toString().slice(0, -1).replace('\0', '=');
    default:
      return showBytes(body);
  }
}

/** A server's message as one line, less what differs between any two servers: OIDs, process ids and source lines. */
export function show(type: string, body: Buffer): string {
  return body.length === 0 ? type : `${type} ${showBody(type, body)}`;
}
