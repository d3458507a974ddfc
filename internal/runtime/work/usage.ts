export type Counts = Record<"groups" | "members" | "held" | "remembered" | "matched", number>;

export function noCounts(): Counts {
  return { groups: 0, members: 0, held: 0, remembered: 0, matched: 0 };
}

/** What one group takes of its leader's memory. Limits apply to the totals of its lane, which as a rule is its workspace. */
export class Usage {
  readonly #own = noCounts();
  #lane: string;
  #totals: Counts;

  constructor(lane: string, totals: Counts) {
    this.#lane = lane;
    this.#totals = totals;
  }

  get lane(): string {
    return this.#lane;
  }

  get totals(): Readonly<Counts> {
    return this.#totals;
  }

  /** A negative amount gives back. */
  add(kind: keyof Counts, amount: number): void {
    this.#own[kind] += amount;
    this.#totals[kind] += amount;
  }

  /** A workspace has a lane of its own only once it is known to have objects. */
  moveTo(lane: string, totals: Counts): void {
    for (const kind of Object.keys(this.#own) as (keyof Counts)[]) {
      this.#totals[kind] -= this.#own[kind];
      totals[kind] += this.#own[kind];
    }
    this.#lane = lane;
    this.#totals = totals;
  }
}
