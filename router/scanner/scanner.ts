import {
  blockCommentEnd,
  codeAt,
  continuedStringEnd,
  DOLLAR,
  DOT,
  dollarEnd,
  isDigit,
  isKeyword,
  isSpace,
  isWordStart,
  lineCommentEnd,
  MINUS,
  numberEnd,
  QUOTE,
  quotedIdentifierEnd,
  SLASH,
  STAR,
  stringPartEnd,
  UNTERMINATED,
  wordEnd,
} from './tokens.ts';

export type Literal = {
  /** Digits too many for int8 are a 'decimal', since PostgreSQL types them as numeric. */
  kind: 'integer' | 'decimal' | 'string';
  /** Offsets in the statement's text, in UTF-16 code units. */
  start: number;
  end: number;
  /** A number as typed, without its sign; a string's content, unescaped. */
  value: string;
};

export type ScannedStatement = {
  /** From the first token to the last: without the semicolon, or the comments and space around it. */
  text: string;
  /** The offset of `text` in the query string. */
  start: number;
  /** `text` with a marker for each literal. Statements of one shape parse alike but for those literals' values. */
  shape: string;
  literals: Literal[];
  /** The deepest nesting of `(` and `[`. */
  depth: number;
};

/** What stands for a literal in a shape. The protocol cannot carry a NUL in SQL. */
export const MARKERS = { int4: '\0i', int8: '\0l', numeric: '\0n', string: '\0s' } as const;

/** Splits a query string as PostgreSQL would, dropping empty statements. Malformed input is kept for it to refuse. */
export function scanStatements(sql: string): ScannedStatement[] {
  return new Scanner(sql).scan();
}

const SEMICOLON = 0x3b;
const DOUBLE_QUOTE = 0x22;
const AMPERSAND = 0x26;
const OPEN_PARENTHESIS = 0x28;
const CLOSE_PARENTHESIS = 0x29;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;

/** How much of `CREATE [OR REPLACE] FUNCTION | PROCEDURE` a statement has begun with. */
type Head = 'empty' | 'create' | 'routine' | 'other';

/** The tokens just before this one, where they change its meaning. */
type Previous = 'begin' | 'uescape' | 'float' | 'float(' | 'other';

class Scanner {
  private readonly sql: string;
  private readonly statements: ScannedStatement[] = [];
  private start = -1;
  private end = 0;
  private shape = '';
  private shapedTo = 0;
  private literals: Literal[] = [];
  private depth = 0;
  private deepest = 0;
  private openBodies = 0;
  private head: Head = 'empty';
  private previous: Previous = 'other';

  constructor(sql: string) {
    this.sql = sql;
  }

  scan(): ScannedStatement[] {
    const sql = this.sql;
    let at = 0;
    while (at < sql.length) {
      const code = sql.charCodeAt(at);
      if (isSpace(code)) at++;
      else if (code === MINUS && codeAt(sql, at + 1) === MINUS) at = lineCommentEnd(sql, at);
      else if (code === SLASH && codeAt(sql, at + 1) === STAR) at = this.blockComment(at);
      else if (code === SEMICOLON && this.depth === 0 && this.openBodies === 0) {
        this.finishStatement();
        at++;
      } else {
        this.beginStatement(at);
        at = this.end = isWordStart(code) ? this.word(at) : this.otherToken(at, code);
      }
    }
    this.finishStatement();
    return this.statements;
  }

  private beginStatement(at: number): void {
    if (this.start < 0) this.start = this.shapedTo = at;
  }

  private finishStatement(): void {
    if (this.start < 0) return;
    const text = this.sql.slice(this.start, this.end);
    const shape = this.literals.length === 0 ? text : this.shape + this.sql.slice(this.shapedTo, this.end);
    this.statements.push({ text, start: this.start, shape, literals: this.literals, depth: this.deepest });
    this.start = -1;
    this.shape = '';
    this.literals = [];
    this.deepest = 0;
    this.head = 'empty';
    this.previous = 'other';
  }

  private blockComment(start: number): number {
    const end = blockCommentEnd(this.sql, start);
    if (end !== UNTERMINATED) return end;
    this.beginStatement(start);
    this.end = this.sql.length;
    return this.end;
  }

  private word(start: number): number {
    const sql = this.sql;
    const end = wordEnd(sql, start + 1);
    if (this.head !== 'other') this.followRoutine(start, end);
    if (isKeyword(sql, start, end, 'begin')) this.previous = 'begin';
    else if (isKeyword(sql, start, end, 'float')) this.previous = 'float';
    else if (isKeyword(sql, start, end, 'uescape')) this.previous = 'uescape';
    else this.previous = 'other';
    return end === start + 1 ? this.letterOrPrefixedString(start) : end;
  }

  private letterOrPrefixedString(start: number): number {
    const sql = this.sql;
    const isUnicode = isKeyword(sql, start, start + 1, 'u') && codeAt(sql, start + 1) === AMPERSAND;
    const quoteAt = isUnicode ? start + 2 : start + 1;
    if (codeAt(sql, quoteAt) !== QUOTE) return start + 1;
    if (!isUnicode && !'bBeEnNxX'.includes(sql.charAt(start))) return start + 1;
    const backslashEscapes = isKeyword(sql, start, start + 1, 'e');
    return continuedStringEnd(sql, stringPartEnd(sql, quoteAt, backslashEscapes), backslashEscapes);
  }

  /** A BEGIN ATOMIC body closes at an END that stands where a statement would start, so CASE needs no counting. */
  private followRoutine(start: number, end: number): void {
    const sql = this.sql;
    if (this.head === 'empty') {
      if (this.openBodies > 0 && isKeyword(sql, start, end, 'end')) this.openBodies--;
      this.head = isKeyword(sql, start, end, 'create') ? 'create' : 'other';
    } else if (this.head === 'create') {
      if (isKeyword(sql, start, end, 'or') || isKeyword(sql, start, end, 'replace')) return;
      const isRoutine = isKeyword(sql, start, end, 'function') || isKeyword(sql, start, end, 'procedure');
      this.head = isRoutine ? 'routine' : 'other';
    } else if (this.previous === 'begin' && this.depth === 0 && isKeyword(sql, start, end, 'atomic')) {
      this.openBodies++;
      this.head = 'empty';
    }
  }

  private otherToken(start: number, code: number): number {
    const sql = this.sql;
    const previous = this.previous;
    this.previous = 'other';
    if (this.head !== 'routine') this.head = 'other';
    // The precision in float(p) picks the type, and UESCAPE's character decodes the token before it: neither is a value.
    if (isDigit(code)) return this.number(start, previous !== 'float(');
    switch (code) {
      case QUOTE:
        return this.string(start, previous !== 'uescape');
      case DOT:
        if (isDigit(codeAt(sql, start + 1))) return this.number(start, true);
        return codeAt(sql, start + 1) === DOT ? start + 2 : start + 1;
      case DOUBLE_QUOTE:
        return quotedIdentifierEnd(sql, start);
      case DOLLAR:
        return dollarEnd(sql, start);
      case OPEN_PARENTHESIS:
      case OPEN_BRACKET:
        if (previous === 'float' && code === OPEN_PARENTHESIS) this.previous = 'float(';
        if (++this.depth > this.deepest) this.deepest = this.depth;
        break;
      case CLOSE_PARENTHESIS:
      case CLOSE_BRACKET:
        if (this.depth > 0) this.depth--;
        break;
      case SEMICOLON:
        if (this.depth === 0) this.head = 'empty';
    }
    return start + 1;
  }

  private number(start: number, isValue: boolean): number {
    const end = numberEnd(this.sql, start);
    if (isWordStart(codeAt(this.sql, end))) return wordEnd(this.sql, end);
    const value = this.sql.slice(start, end);
    const marker = numberMarker(value);
    if (isValue && marker !== undefined) {
      this.addLiteral(marker === MARKERS.numeric ? 'decimal' : 'integer', start, end, value, marker);
    }
    return end;
  }

  private string(start: number, isValue: boolean): number {
    const partEnd = stringPartEnd(this.sql, start, false);
    const end = continuedStringEnd(this.sql, partEnd, false);
    if (isValue && end === partEnd) {
      const content = this.sql.slice(start + 1, end - 1);
      const value = content.includes("'") ? content.replaceAll("''", "'") : content;
      this.addLiteral('string', start, end, value, MARKERS.string);
    }
    return end;
  }

  private addLiteral(kind: Literal['kind'], start: number, end: number, value: string, marker: string): void {
    this.literals.push({ kind, start: start - this.start, end: end - this.start, value });
    this.shape += this.sql.slice(this.shapedTo, start) + marker;
    this.shapedTo = end;
  }
}

/** Undefined for a number with underscores, which PostgreSQL 15 does not read. */
function numberMarker(number: string): string | undefined {
  let leadingZeros = 0;
  for (let at = 0; at < number.length; at++) {
    const code = number.charCodeAt(at);
    if (!isDigit(code)) return number.includes('_') ? undefined : MARKERS.numeric;
    if (code === 0x30 && leadingZeros === at) leadingZeros++;
  }
  if (isAtMost(number, leadingZeros, '2147483647')) return MARKERS.int4;
  return isAtMost(number, leadingZeros, '9223372036854775807') ? MARKERS.int8 : MARKERS.numeric;
}

function isAtMost(digits: string, from: number, limit: string): boolean {
  const length = digits.length - from;
  return length < limit.length || (length === limit.length && digits.slice(from) <= limit);
}
