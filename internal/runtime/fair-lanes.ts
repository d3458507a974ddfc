import Queue from "yocto-queue";

/** First in, first out within a lane, and round robin between lanes. Pushing and shifting cost the same at any size. */
export class FairLanes<Item extends { readonly lane: string }> {
  readonly #lanes = new Map<string, Queue<Item>>();
  readonly #rotation = new Queue<Queue<Item>>();
  readonly #quantum: number;
  /** The lane whose turn is under way, and how many items it has given. */
  #turn = { lane: "", taken: 0 };
  #size = 0;

  /** A lane gives up to `quantum` items before the next lane is served, counting those pushed during its turn. */
  constructor(quantum = 1) {
    this.#quantum = quantum;
  }

  get size(): number {
    return this.#size;
  }

  push(item: Item): void {
    let lane = this.#lanes.get(item.lane);
    if (!lane) {
      lane = new Queue();
      this.#lanes.set(item.lane, lane);
      this.#rotation.enqueue(lane);
    }
    lane.enqueue(item);
    this.#size++;
  }

  /** The item that `shift` would give. */
  peek(): Item | undefined {
    return this.#nextLane()?.peek();
  }

  /** With `endsTurn`, the next item is another lane's, whatever the quantum. */
  shift(endsTurn = false): Item | undefined {
    const item = this.#nextLane()?.dequeue();
    if (!item) return undefined;
    this.#size--;
    this.#turn.lane = item.lane;
    if (endsTurn || ++this.#turn.taken >= this.#quantum) this.#endTurn();
    return item;
  }

  /** The oldest item of each lane. */
  heads(): Item[] {
    return Array.from(this.#rotation).flatMap((lane) => lane.peek() ?? []);
  }

  *[Symbol.iterator](): Iterator<Item> {
    for (const lane of this.#rotation) yield* lane;
  }

  #nextLane(): Queue<Item> | undefined {
    if (this.#rotation.peek()?.size === 0) this.#endTurn();
    return this.#rotation.peek();
  }

  #endTurn(): void {
    const lane = this.#rotation.dequeue();
    if (lane?.size) this.#rotation.enqueue(lane);
    else this.#lanes.delete(this.#turn.lane);
    this.#turn.taken = 0;
  }
}
