import { Frontend } from '../../common/wire/frontend-messages.ts';
import { HEADER_SIZE, Reader } from '../../common/wire/reader.ts';
import { protocolViolation, SqlError } from '../../common/wire/sql-error.ts';
import type { CopySource } from '../executor/copy-in.ts';
import type { Client } from './client.ts';

/** Reads a client's messages as PostgreSQL does during COPY FROM STDIN. `check` throws if the COPY must stop. */
export function copySourceOf(client: Client, check: () => void): CopySource {
  const take = (): Buffer | null | undefined => {
    let message = client.take();
    while (message?.[0] === Frontend.flush || message?.[0] === Frontend.sync) message = client.take();
    check();
    if (!message && client.ended)
      throw client.failure ?? protocolViolation('unexpected EOF on client connection during COPY');
    if (!message || message[0] === Frontend.copyData) return message?.subarray(HEADER_SIZE);
    if (message[0] === Frontend.copyDone) return null;
    if (message[0] === Frontend.copyFail)
      throw new SqlError('57014', `COPY from stdin failed: ${Reader.body(message).cstring()}`);
    throw protocolViolation(`unexpected message type 0x${message.toString('hex', 0, 1)} during COPY from stdin`);
  };
  return { take, wait: () => client.wait(), wake: () => client.wake() };
}
