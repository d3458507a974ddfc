/** First in, first out. An item that is added again keeps its place. */
export class UniqueQueue<Item> {
  readonly #items = new Set<Item>();
  /** A new iterator would step over every item that was taken before, so this one is kept. */
  #cursor: Iterator<Item, undefined> | undefined;

  get size(): number {
    return this.#items.size;
  }

  has(item: Item): boolean {
    return this.#items.has(item);
  }

  add(item: Item): void {
    this.#items.add(item);
  }

  shift(): Item | undefined {
    this.#cursor ??= this.#items.values();
    const { value, done } = this.#cursor.next();
    if (!done) this.#items.delete(value);
    if (this.#items.size === 0) this.#cursor = undefined;
    return value;
  }

  removeIf(isUnwanted: (item: Item) => boolean): void {
    this.#cursor = undefined;
    for (const item of this.#items) if (isUnwanted(item)) this.#items.delete(item);
  }
}
