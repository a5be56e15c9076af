import { Backend, type Column, readColumns, writeColumns } from '../../common/wire/backend-messages.ts';
import { Reader } from '../../common/wire/reader.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { Writer } from '../../common/wire/writer.ts';
import type { Prepared } from '../catalog/scopes.ts';
import type { Answer } from '../executor/attempt.ts';
import { FIRST_USER_OID } from '../executor/types.ts';
import { Effect } from '../planner/effects.ts';
import type { Client } from './client.ts';

const RECORD_OID = 2249;
const MAX_TRANSLATIONS = 16;

type Translation = Prepared['translations'][number];

/** What a client that decodes rows relies on. */
export function signatureOf(columns: readonly Column[]): string {
  return columns.map(({ typeOid }) => typeOid).join();
}

function writes(prepared: Prepared | undefined): boolean {
  return prepared !== undefined && 'reach' in prepared.plan && (prepared.plan.reach.effects & Effect.writes) !== 0;
}

/** Drivers know this error by the routine that PostgreSQL raises it in, and then prepare and run the statement again. */
function resultChanged(mayRunAgain: boolean): SqlError {
  const others = mayRunAgain ? { R: 'RevalidateCachedQuery' } : undefined;
  return new SqlError('0A000', 'cached plan must not change result type', { others });
}

/** A shard's own OIDs mean nothing to the client, which sees the home shard's catalogs. */
function translate(from: Buffer, prepared: Prepared | undefined, rewritten: boolean): Translation {
  const own = readColumns(Reader.body(from));
  const home = prepared?.description?.columns;
  const columns = own.map((column, index): Column => {
    // The two differ if the statement waited for an ALTER TABLE.
    const twin = rewritten || home?.[index]?.name === column.name ? home?.[index] : undefined;
    if (!twin) return home ? { ...column, tableOid: 0, attribute: 0 } : column;
    // The row of a gathered table has lost its table's type.
    const isTwinsType = column.typeOid >= FIRST_USER_OID || (rewritten && column.typeOid === RECORD_OID);
    const typeOid = isTwinsType && twin.typeOid >= FIRST_USER_OID ? twin.typeOid : column.typeOid;
    const typmod = rewritten && typeOid === twin.typeOid ? twin.typmod : column.typmod;
    return { ...column, name: twin.name, tableOid: twin.tableOid, attribute: twin.attribute, typeOid, typmod };
  });
  const out = new Writer(from.length);
  writeColumns(out, columns);
  return { from: Buffer.from(from), to: out.take(), signature: signatureOf(columns) };
}

/** Sends one statement's answer to the client. */
export class ClientAnswer implements Answer {
  hasRows = false;
  /** The signature of the rows that the client has been told of. */
  signature: string | undefined;
  private readonly client: Client;
  private owesColumns: boolean;
  private prepared: Prepared | undefined;
  private rewritten = false;

  constructor(client: Client, sendsColumns: boolean, signature?: string) {
    this.client = client;
    this.owesColumns = sendsColumns;
    this.signature = sendsColumns ? undefined : signature;
  }

  get wantsColumns(): boolean {
    return this.owesColumns || this.signature !== undefined;
  }

  expect(prepared: Prepared | undefined, rewritten: boolean): void {
    this.prepared = prepared;
    this.rewritten = rewritten;
    // By the time that a shard describes a write's rows, it may have committed them.
    const columns = this.signature !== undefined && writes(prepared) ? prepared?.description?.columns : undefined;
    if (columns && signatureOf(columns) !== this.signature) throw resultChanged(true);
  }

  columns(message: Buffer): void {
    if (!this.wantsColumns) return;
    const { to, signature } = this.translation(message);
    if (signature !== (this.signature ?? signature)) throw resultChanged(!writes(this.prepared));
    if (this.owesColumns) this.client.out.bytes(to);
    this.owesColumns = false;
    this.signature = signature;
  }

  rows(buffer: Buffer, from: number, to: number): void {
    this.hasRows = true;
    this.client.pass(buffer, from, to);
  }

  other(message: Buffer): void {
    if (message[0] !== Backend.notice) this.hasRows = true;
    this.client.out.bytes(message);
    this.client.flush();
  }

  private translation(message: Buffer): Translation {
    const known = this.prepared?.translations;
    for (const translation of known ?? []) if (translation.from.equals(message)) return translation;
    const translation = translate(message, this.prepared, this.rewritten);
    if (known && known.push(translation) > MAX_TRANSLATIONS) known.shift();
    return translation;
  }
}
