export const MIB = 2 ** 20;

const PREFIXES = "kmgtp";
const SIZE = /^\+?(\d+(?:\.\d+)?|\.\d+)\s*(?:([kmgtp])(i)?)?(?:b|bytes?)?$/;

/** Reads `128MiB`, `128Mi`, `1.5 GB` or a bare number as bytes. A unit with an `i` counts in 1024s, and others in 1000s. */
export function parseSize(text: string): number | undefined {
  const [, amount, prefix, binary] = SIZE.exec(text.trim().toLowerCase()) ?? [];
  if (amount === undefined) return undefined;
  const power = prefix === undefined ? 0 : PREFIXES.indexOf(prefix) + 1;
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
}
