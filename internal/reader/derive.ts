/**
 * The iterator of a generator that reads from a subscription. Ending it calls `close` first: a bare generator would
 * wait for the item that it is blocked on, and would never close what it had not begun to read.
 */
export function derive<Item>(items: AsyncGenerator<Item, void>, close: () => unknown): AsyncIterableIterator<Item> {
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next: () => items.next(),
    async return() {
      await close();
      return items.return();
    },
  };
}
