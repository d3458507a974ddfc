/**
 * Wraps an iterator that reads from a subscription, so that `return` calls `close` first. A bare generator would wait
 * for the item that it is blocked on, and would leave the subscription open if it had never been started.
 */
export function derive<Item>(items: AsyncIterator<Item>, close: () => unknown): AsyncIterableIterator<Item> {
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next: () => items.next(),
    async return() {
      await close();
      return items.return?.() ?? { done: true, value: undefined };
    },
  };
}
