/**
 * A place in the order of commits and cuts. Routers do not know each other, so two may choose the same `time`; the
 * commit's or cut's own name breaks the tie.
 */
export interface Timestamp {
  readonly time: number;
  readonly name: string;
}

/** Stands for a timestamp that is not chosen yet and will not be below `time`. */
export function atLeast(time: number): Timestamp {
  return { time, name: '' };
}

export function precedes(a: Timestamp, b: Timestamp): boolean {
  return a.time < b.time || (a.time === b.time && a.name < b.name);
}
