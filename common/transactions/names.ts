/** Names a transaction on every shard: when it began by its router's clock, then that router's name. */
export type TransactionId = string;
/** A cut is named as a transaction is. */
export type CutId = string;
/** Names a commit on several shards. It is what `pg_prepared_xacts` shows. */
export type Gid = string;

export interface GidParts {
  readonly lead: number;
  /** When the commit began, by its router's clock. */
  readonly time: number;
  readonly transaction: TransactionId;
}

export const GID_PREFIX = 'tranche:';
const GID = /^tranche:1:(\d+):(\d+):([\w.-]+)$/;

export function formatId(time: number, router: string): string {
  return `${time}.${router}`;
}

export function isYounger(a: TransactionId, b: TransactionId): boolean {
  const difference = Number.parseInt(a, 10) - Number.parseInt(b, 10);
  return difference === 0 ? a > b : difference > 0;
}

export function formatGid({ lead, time, transaction }: GidParts): Gid {
  return `${GID_PREFIX}1:${lead}:${time}:${transaction}`;
}

export function parseGid(gid: Gid): GidParts {
  const [, lead, time, transaction] = GID.exec(gid) ?? [];
  if (!transaction) throw new Error(`prepared transaction "${gid}" is not named as this version of Tranche names them`);
  return { lead: Number(lead), time: Number(time), transaction };
}
