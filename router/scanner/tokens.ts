// Where each of PostgreSQL's tokens ends. An unterminated one runs to the end of the input.

export const QUOTE = 0x27;
export const DOT = 0x2e;
export const DOLLAR = 0x24;
export const MINUS = 0x2d;
export const SLASH = 0x2f;
export const STAR = 0x2a;
const PLUS = 0x2b;
const BACKSLASH = 0x5c;
const UNDERSCORE = 0x5f;
const LOWER_E = 0x65;

/** Stands for the end of a string or comment that is never closed. */
export const UNTERMINATED = -1;

/** The code at an offset, or 0 past the end: V8 deoptimises a `charCodeAt` that is out of range. */
export function codeAt(sql: string, at: number): number {
  return at < sql.length ? sql.charCodeAt(at) : 0;
}

export function isSpace(code: number): boolean {
  return code === 0x20 || (code >= 0x09 && code <= 0x0d);
}

export function isDigit(code: number): boolean {
  return code >= 0x30 && code <= 0x39;
}

export function isWordStart(code: number): boolean {
  const lower = code | 0x20;
  return (lower >= 0x61 && lower <= 0x7a) || code === UNDERSCORE || code >= 0x80;
}

function isNewline(code: number): boolean {
  return code === 0x0a || code === 0x0d;
}

/** Whether `sql[start, end)` is the keyword, which is given in lower case. */
export function isKeyword(sql: string, start: number, end: number, keyword: string): boolean {
  if (end - start !== keyword.length) return false;
  for (let i = 0; i < keyword.length; i++) {
    if ((sql.charCodeAt(start + i) | 0x20) !== keyword.charCodeAt(i)) return false;
  }
  return true;
}

export function wordEnd(sql: string, from: number): number {
  for (let at = from; ; at++) {
    const code = codeAt(sql, at);
    if (!isWordStart(code) && !isDigit(code) && code !== DOLLAR) return at;
  }
}

export function lineCommentEnd(sql: string, start: number): number {
  let at = start + 2;
  while (at < sql.length && !isNewline(sql.charCodeAt(at))) at++;
  return at;
}

export function blockCommentEnd(sql: string, start: number): number {
  let open = 1;
  for (let at = start + 2; at + 1 < sql.length; at++) {
    const code = sql.charCodeAt(at);
    if (code === SLASH && sql.charCodeAt(at + 1) === STAR) {
      open++;
      at++;
    } else if (code === STAR && sql.charCodeAt(at + 1) === SLASH) {
      if (--open === 0) return at + 2;
      at++;
    }
  }
  return UNTERMINATED;
}

/** A doubled quote inside the identifier reads as two identifiers side by side, which cover the same text. */
export function quotedIdentifierEnd(sql: string, start: number): number {
  return sql.indexOf('"', start + 1) + 1 || sql.length;
}

/** The end of one quoted part of a string, or UNTERMINATED. */
export function stringPartEnd(sql: string, quoteAt: number, backslashEscapes: boolean): number {
  for (let at = quoteAt + 1; at < sql.length; at++) {
    const code = sql.charCodeAt(at);
    if (code === QUOTE) {
      if (codeAt(sql, at + 1) !== QUOTE) return at + 1;
      at++;
    } else if (code === BACKSLASH && backslashEscapes) at++;
  }
  return UNTERMINATED;
}

/** The end of a string whose first part ends at `partEnd`: parts with a newline between them are one string. */
export function continuedStringEnd(sql: string, partEnd: number, backslashEscapes: boolean): number {
  let end = partEnd;
  while (end !== UNTERMINATED) {
    let at = end;
    let sawNewline = false;
    for (;;) {
      const code = codeAt(sql, at);
      if (isSpace(code)) {
        sawNewline ||= isNewline(code);
        at++;
      } else if (code === MINUS && codeAt(sql, at + 1) === MINUS) at = lineCommentEnd(sql, at);
      else break;
    }
    if (!sawNewline || codeAt(sql, at) !== QUOTE) return end;
    end = stringPartEnd(sql, at, backslashEscapes);
  }
  return sql.length;
}

/** The end of the parameter, dollar-quoted string or lone `$` at `start`. */
export function dollarEnd(sql: string, start: number): number {
  let at = start + 1;
  if (isDigit(codeAt(sql, at))) return groupedDigitsEnd(sql, at);
  while (isWordStart(codeAt(sql, at)) || isDigit(codeAt(sql, at))) at++;
  if (codeAt(sql, at) !== DOLLAR) return start + 1;
  const delimiter = sql.slice(start, at + 1);
  const close = sql.indexOf(delimiter, at + 1);
  return close < 0 ? sql.length : close + delimiter.length;
}

function groupedDigitsEnd(sql: string, from: number): number {
  let at = from;
  while (isDigit(codeAt(sql, at)) || codeAt(sql, at) === UNDERSCORE) at++;
  return at;
}

/** The end of the decimal number at `start`, underscores included. */
export function numberEnd(sql: string, start: number): number {
  let at = groupedDigitsEnd(sql, start);
  const pointFollows = codeAt(sql, at) === DOT;
  if (pointFollows && codeAt(sql, at + 1) === DOT) return at;
  if (pointFollows) at = groupedDigitsEnd(sql, at + 1);
  if ((codeAt(sql, at) | 0x20) !== LOWER_E) return at;
  const sign = codeAt(sql, at + 1);
  const exponent = sign === PLUS || sign === MINUS ? at + 2 : at + 1;
  return isDigit(codeAt(sql, exponent)) ? groupedDigitsEnd(sql, exponent) : at;
}
