import { SqlError } from '../../common/wire/sql-error.ts';
import type { ClientBackend, Store } from '../../shard-agent/commit/store.ts';
import type { Backend, Database } from './database.ts';
import type { Process } from './process.ts';

export const DATABASE = 'bank';

/** The store of an agent that runs in `process`, over the model in place of SQL. */
export function modelStore(database: Database, process: Process): Store {
  const query = <T>(effect: () => T): Promise<T> => process.receive(database.query(effect));
  const on = ({ pid }: ClientBackend, effect: (backend: Backend) => void): Promise<void> => {
    const backend = database.backends.get(pid ?? 0);
    if (!backend) return Promise.reject(new SqlError('08006', 'the backend is gone'));
    return process.receive(database.on(backend, () => effect(backend)));
  };
  return {
    takeOver: () =>
      query(() => {
        for (const backend of database.backends.values()) database.terminate(backend);
        const prepared = [...database.prepared.keys()].map((gid) => ({ database: DATABASE, gid }));
        return { ceiling: database.ceiling, prepared };
      }),
    raiseCeiling: (ceiling) =>
      query(() => {
        database.ceiling = Math.max(database.ceiling, ceiling);
      }),
    awaitStandby: () => query(() => {}),
    check: (client) => on(client, (backend) => database.check(backend)),
    commit: (client) => on(client, (backend) => database.commit(database.detach(backend))),
    prepare: (client, gid) =>
      on(client, (backend) => database.prepared.set(gid, Object.assign(database.detach(backend), { holder: gid }))),
    decide: (client, _, decision) =>
      on(client, (backend) => {
        database.commit(database.detach(backend));
        database.decisions.set(decision.gid, { ...decision, serial: ++database.serial });
      }),
    rollback: (client) => on(client, (backend) => database.rollback(backend)),
    isRunning: (pid) => query(() => database.backends.has(pid)),
    finish: (_, gid, verb) =>
      query(() => {
        const work = database.prepared.get(gid);
        database.prepared.delete(gid);
        if (work && verb === 'COMMIT') database.commit(work);
        else if (work) database.unlock(work);
      }),
    decidedTime: (_, gid) => query(() => database.decisions.get(gid)?.time),
    databases: () => query(() => [DATABASE]),
    mark: () => query(() => String(database.serial)),
    participants: () => query(() => [...new Set([...database.decisions.values()].flatMap((row) => row.participants))]),
    deleteDecisions: (_, mark, shards, keep) =>
      query(() => {
        for (const { gid, serial, participants } of database.decisions.values()) {
          const finished = participants.every((shard) => shards.includes(shard)) && !keep.includes(gid);
          if (finished && serial <= Number(mark)) database.decisions.delete(gid);
        }
      }),
    lockWaits: () => query(() => database.lockWaits()),
  };
}
