interface Link<Item> {
  readonly item: Item;
  next: Link<Item> | undefined;
}

class Fifo<Item> {
  #head: Link<Item> | undefined;
  #tail: Link<Item> | undefined;

  get first(): Item | undefined {
    return this.#head?.item;
  }

  push(item: Item): void {
    const link = { item, next: undefined };
    if (this.#head && this.#tail) this.#tail.next = link;
    else this.#head = link;
    this.#tail = link;
  }

  shift(): Item | undefined {
    const head = this.#head;
    this.#head = head?.next;
    if (!this.#head) this.#tail = undefined;
    return head?.item;
  }

  *[Symbol.iterator](): Iterator<Item> {
    for (let link = this.#head; link; link = link.next) yield link.item;
  }
}

/** First in, first out within a lane, and round robin between lanes. Pushing and shifting cost the same at any size. */
export class FairLanes<Item extends { readonly lane: string }> {
  readonly #lanes = new Map<string, Fifo<Item>>();
  readonly #rotation = new Fifo<Fifo<Item>>();
  readonly #quantum: number;
  #taken = 0;
  #size = 0;

  /** A lane gives up to `quantum` items before the next lane is served. */
  constructor(quantum = 1) {
    this.#quantum = quantum;
  }

  get size(): number {
    return this.#size;
  }

  push(item: Item): void {
    let lane = this.#lanes.get(item.lane);
    if (!lane) {
      lane = new Fifo();
      this.#lanes.set(item.lane, lane);
      this.#rotation.push(lane);
    }
    lane.push(item);
    this.#size++;
  }

  shift(): Item | undefined {
    const lane = this.#rotation.first;
    const item = lane?.shift();
    if (!lane || !item) return undefined;
    this.#size--;
    if (lane.first && ++this.#taken < this.#quantum) return item;
    this.#taken = 0;
    this.#rotation.shift();
    if (lane.first) this.#rotation.push(lane);
    else this.#lanes.delete(item.lane);
    return item;
  }

  *[Symbol.iterator](): Iterator<Item> {
    for (const lane of this.#rotation) yield* lane;
  }
}
