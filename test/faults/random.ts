import { hash } from "node:crypto";

/** The same seed gives the same numbers. */
export class Random {
  readonly #seed: string;
  #drawn = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  /** From `low` up to, but not including, `high`. */
  between(low: number, high: number): number {
    return low + (hash("sha256", `${this.#seed} ${this.#drawn++}`, "buffer").readUInt32BE() % (high - low));
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length)];
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const left = [...items];
    return items.map(() => left.splice(this.between(0, left.length), 1)[0]);
  }

  /** For concurrent work, whose timing must not change what others draw. */
  fork(): Random {
    return new Random(`${this.#seed}/${this.#drawn++}`);
  }
}
