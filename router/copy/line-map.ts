/** An error names a recent row, since only a window of data is ever on its way to a shard. */
const KEPT_ROWS = 1 << 19;

const PLACE = /^(COPY\b.*?), line (\d+)/m;

/** The line that an error's context names. */
export function lineIn(context: string | undefined): number | undefined {
  const line = PLACE.exec(context ?? '')?.[2];
  return line === undefined ? undefined : Number(line);
}

/** Finds the client's line for the line that a shard names in an error. */
export class LineMap {
  private shardLines: number[] = [];
  private clientLines: number[] = [];
  private lastShardLine: number;
  private readonly headerLines: number;
  /** The last of the shard's lines that is no longer kept. */
  private forgotten = 0;

  /** `headerLines` come before the first row on every shard. */
  constructor(headerLines: number) {
    this.headerLines = this.lastShardLine = headerLines;
  }

  /** A quoted line break makes a row span several lines. */
  add(clientLine: number, span: number): void {
    if (this.shardLines.length === 2 * KEPT_ROWS) {
      this.forgotten = this.shardLines[KEPT_ROWS - 1] as number;
      this.shardLines = this.shardLines.slice(KEPT_ROWS);
      this.clientLines = this.clientLines.slice(KEPT_ROWS);
    }
    this.lastShardLine += span;
    this.shardLines.push(this.lastShardLine);
    this.clientLines.push(clientLine);
  }

  /** Rewrites an error's context, such as `COPY t, line 3, column a`. */
  translate(context: string): string {
    return context.replace(PLACE, (whole, copy: string, line: string) => {
      if (Number(line) <= this.headerLines || this.shardLines.length === 0) return whole;
      const index = this.shardLines.findIndex((shardLine) => shardLine >= Number(line));
      const last = this.shardLines[index];
      if (last === undefined || Number(line) <= this.forgotten) return copy;
      return `${copy}, line ${(this.clientLines[index] as number) - (last - Number(line))}`;
    });
  }
}
