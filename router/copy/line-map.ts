/** An error names a recent row, since only a window of data is ever on its way to a shard. */
const KEPT_ROWS = 1 << 19;

/** Finds the client's line for the line that a shard names in an error. */
export class LineMap {
  private shardLines: number[] = [];
  private clientLines: number[] = [];
  private lastShardLine: number;

  /** `headerLines` come before the first row on every shard. */
  constructor(headerLines: number) {
    this.lastShardLine = headerLines;
  }

  /** A quoted line break makes a row span several lines. */
  add(clientLine: number, span: number): void {
    if (this.shardLines.length === 2 * KEPT_ROWS) {
      this.shardLines = this.shardLines.slice(KEPT_ROWS);
      this.clientLines = this.clientLines.slice(KEPT_ROWS);
    }
    this.lastShardLine += span;
    this.shardLines.push(this.lastShardLine);
    this.clientLines.push(clientLine);
  }

  /** Rewrites an error's context, such as `COPY t, line 3, column a`. */
  translate(context: string): string {
    return context.replace(/^(COPY .*?), line (\d+)/m, (whole, copy: string, line: string) => {
      const index = this.shardLines.findIndex((shardLine) => shardLine >= Number(line));
      const last = this.shardLines[index];
      if (last === undefined) return this.shardLines.length === 0 ? whole : copy;
      if (index === 0 && Number(line) === 1 && last > 1) return whole;
      return `${copy}, line ${(this.clientLines[index] as number) - (last - Number(line))}`;
    });
  }
}
