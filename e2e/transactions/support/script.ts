import type pg from 'pg';

/** Statements in a list are sent as one pipeline of the extended protocol. */
export type Request = string | readonly string[];

const HEARD = ['dataRow', 'commandComplete', 'errorMessage', 'notice', 'readyForQuery'];

interface Message {
  readonly name: string;
  readonly fields?: string[];
  readonly text?: string;
  readonly code?: string;
  readonly status?: string;
}

function sendPipeline(connection: pg.Connection, statements: readonly string[]): void {
  for (const text of statements) {
    connection.parse({ name: '', text, types: [] }, true);
    connection.bind({}, true);
    connection.execute({}, true);
  }
  connection.sync();
}

/** Sends a request, and gives all that came back: rows, tags, SQLSTATEs and the transaction's status. */
export function transcript(client: pg.Client, request: Request): Promise<string> {
  return new Promise((resolve) => {
    const { connection } = client;
    const heard: string[] = [];
    let completed = 0;
    const hear = ({ name, fields, text, code, status }: Message): void => {
      if (name === 'commandComplete') completed++;
      // When the commit at a pipeline's end fails, a router has not sent the last tag, as PostgreSQL has.
      if (name === 'error' && typeof request !== 'string' && completed === request.length) heard.pop();
      heard.push(fields ? `(${fields})` : (text ?? code ?? `[${status}]`));
      if (name !== 'readyForQuery') return;
      for (const event of HEARD) connection.off(event, hear);
      resolve(heard.join(' '));
    };
    const ignore = (): void => {};
    const handlers = ['RowDescription', 'DataRow', 'CommandComplete', 'EmptyQuery', 'Error', 'ReadyForQuery'];
    client.query({
      ...Object.fromEntries(handlers.map((name) => [`handle${name}`, ignore])),
      submit(): void {
        for (const event of HEARD) connection.prependListener(event, hear);
        if (typeof request === 'string') connection.query(request);
        else sendPipeline(connection, request);
      },
    });
  });
}

/** A session's number and its request. With 'waits', the script goes on once the request is waiting for a lock. */
export type Line = readonly [session: number, request: Request, waits?: 'waits'];

export interface Server {
  client(number: number): Promise<pg.Client>;
  lockWaiters(count: number): Promise<void>;
}

/** Plays a script, and gives each line's transcript. */
export async function play(server: Server, lines: readonly Line[]): Promise<string[]> {
  const sessions = new Map<number, { readonly client: pg.Client; last?: Promise<string> }>();
  const answers: Promise<string>[] = [];
  for (const [number, request, waits] of lines) {
    const session = sessions.get(number) ?? { client: await server.client(number) };
    sessions.set(number, session);
    await session.last;
    session.last = transcript(session.client, request).then((heard) => `${number}: ${request} => ${heard}`);
    answers.push(session.last);
    await (waits ? server.lockWaiters(1) : session.last);
  }
  const transcripts = await Promise.all(answers);
  await Promise.all([...sessions.values()].map(({ client }) => client.end()));
  return transcripts;
}
