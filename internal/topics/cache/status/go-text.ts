// Text as inference-cache's controller, which is written in Go, spells and orders it. With the same spelling,
// either writer can take over from the other without rewriting a status.

/** A quarter of the smallest float32 is 2^-151, so in units of 10^-151 every bound below is a whole number. */
const DECIMALS = 151;
const FIVES = 5n ** BigInt(DECIMALS);

/** The shortest decimal that reads back as the same float32, with no exponent: `strconv.FormatFloat(x, 'f', -1, 32)`. */
export function formatFloat32(value: number): string {
  const bits = new Uint32Array(Float32Array.of(value).buffer)[0] ?? 0;
  const digits = shortestDecimal((bits >>> 23) & 0xff, bits & 0x7fffff)
    .toString()
    .padStart(DECIMALS + 1, "0");
  const fraction = digits.slice(-DECIMALS).replace(/0+$/, "");
  return `${bits >>> 31 ? "-" : ""}${digits.slice(0, -DECIMALS)}${fraction && `.${fraction}`}`;
}

/** Uses exact integers, since `toPrecision` rounds each tie up, and reading its result back as a float32 rounds twice. */
function shortestDecimal(exponent: number, fraction: number): bigint {
  if (exponent === 0 && fraction === 0) return 0n;
  const quarterGap = FIVES << BigInt(Math.max(exponent, 1) - 1);
  const exact = 4n * quarterGap * BigInt(exponent === 0 ? fraction : fraction + 2 ** 23);
  // The float below a power of two is half as far away as the one above.
  const isPowerOfTwo = fraction === 0 && exponent > 1;
  // A decimal halfway between two floats reads back as the even one.
  const inset = BigInt(fraction % 2);
  const lowest = exact - (isPowerOfTwo ? 1n : 2n) * quarterGap + inset;
  const highest = exact + 2n * quarterGap - inset;

  for (let step = 10n ** BigInt(exact.toString().length); ; step /= 10n) {
    const below = exact - (exact % step);
    const above = below + step;
    if (below < lowest && above > highest) continue;
    if (below < lowest) return above;
    if (above > highest) return below;
    if (exact - below !== above - exact) return exact - below < above - exact ? below : above;
    return (below / step) % 2n === 0n && !isPowerOfTwo ? below : above;
  }
}

const ESCAPE_LETTERS: Readonly<Record<string, string>> = {
  "\x07": "a",
  "\b": "b",
  "\f": "f",
  "\n": "n",
  "\r": "r",
  "\t": "t",
  "\v": "v",
  '"': '"',
  "\\": "\\",
};

/** Quotes as Go's `%q` does: in double quotes, with each unprintable character escaped. */
export function quote(text: string): string {
  return `"${text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => `\\${escapeOf(character)}`)}"`;
}

function escapeOf(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  const [letter, width] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
  return ESCAPE_LETTERS[character] ?? letter + code.toString(16).padStart(width, "0");
}

/** Compares by UTF-8 bytes, as Go does. JavaScript's `<` compares by UTF-16 units. */
export function compareText(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** Formats as `metav1.Time` does: in UTC and whole seconds. Such times sort as text. */
export function formatTime(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, "Z");
}
