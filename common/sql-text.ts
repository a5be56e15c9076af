export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Sound because every session runs with `standard_conforming_strings` on. */
export function quoteLiteral(value: string | null): string {
  return value === null ? 'NULL' : `'${value.replaceAll("'", "''")}'`;
}

/** The text form of a one-dimensional array. */
export function arrayText(elements: readonly (string | null)[]): string {
  return `{${elements.map((element) => (element === null ? 'NULL' : `"${element.replace(/["\\]/g, '\\$&')}"`)).join()}}`;
}
