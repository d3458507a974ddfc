// Sets of stream sequences, at one bit for each.

/** How many of the latest sequences a process remembers, in 128 KiB. Checks come a second apart, so that is ample. */
export const REMEMBERED_SEQUENCES = 2 ** 20;
const RING_BYTES = REMEMBERED_SEQUENCES / 8;

/** A set that forgets a sequence once it holds one that is higher by about `REMEMBERED_SEQUENCES`. */
export class RecentSequences {
  readonly #ring = new Uint8Array(RING_BYTES);
  /** The highest sequence divided by 8. */
  #top = 0;

  add(sequence: number): void {
    const byte = Math.floor(sequence / 8);
    if (byte <= this.#top - RING_BYTES) return;
    for (let stale = Math.max(this.#top, byte - RING_BYTES) + 1; stale <= byte; stale++)
      this.#ring[stale % RING_BYTES] = 0;
    this.#top = Math.max(this.#top, byte);
    setBit(this.#ring, sequence % REMEMBERED_SEQUENCES);
  }

  has(sequence: number): boolean {
    const age = this.#top - Math.floor(sequence / 8);
    return age >= 0 && age < RING_BYTES && hasBit(this.#ring, sequence % REMEMBERED_SEQUENCES);
  }
}

export function setBit(bitmap: Uint8Array, index: number): void {
  bitmap[index >>> 3] = (bitmap[index >>> 3] ?? 0) | (1 << (index & 7));
}

/** False beyond the bitmap's end. */
export function hasBit(bitmap: Uint8Array, index: number): boolean {
  return ((bitmap[index >>> 3] ?? 0) & (1 << (index & 7))) !== 0;
}
