import { scanSync } from 'libpg-query';

/**
 * Splits SQL or PL/pgSQL into words, operators and punctuation, folded as SQL folds them. Strings and comments drop
 * out. Returns undefined if the words cannot be told.
 */
export function wordsOf(source: string): string[] | undefined {
  try {
    const tokens = scanSync(source || ' ').tokens.map(({ text }) => text);
    if (tokens.some((text) => /^u&"/i.test(text))) return undefined;
    return tokens.flatMap((text) => {
      if (text.startsWith('"')) return [text.slice(1, -1).replaceAll('""', '"')];
      return /^(--|\/\*|\$|\d|\w?'|u&')/i.test(text) ? [] : [text.replace(/[A-Z]+/g, (upper) => upper.toLowerCase())];
    });
  } catch {
    return undefined;
  }
}
