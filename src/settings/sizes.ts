export const MIB = 2 ** 20;

const PREFIXES = "kmgtp";
const SIZE = /^\+?(\d+(?:\.\d+)?|\.\d+)\s*(?:([kmgtp])(i)?)?(?:b|bytes?)?$/;

/** Reads `128MiB`, `128Mi`, `1GB`, `1.5 GiB` or a bare number as bytes. With an `i` a unit is a power of 1024, and else of 1000. */
export function parseSize(text: string): number | undefined {
  const [, amount, prefix, binary] = SIZE.exec(text.trim().toLowerCase()) ?? [];
  if (amount === undefined) return undefined;
  const power = prefix === undefined ? 0 : PREFIXES.indexOf(prefix) + 1;
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** power);
}
