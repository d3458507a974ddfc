import Queue from "yocto-queue";

/** Bounds the bytes that are under way. A sender waits while it is full, so the last message may overshoot it. */
export class ByteWindow {
  readonly #limit: number;
  readonly #waiters = new Queue<() => void>();
  #bytes = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get isFull(): boolean {
    return this.#bytes >= this.#limit;
  }

  take(bytes: number): void {
    this.#bytes += bytes;
  }

  release(bytes: number): void {
    this.#bytes -= bytes;
    this.#wakeNext();
  }

  /** Call it only while the window is full, and ask `isFull` again afterwards. Waiters go on in order. */
  room(): Promise<void> {
    return new Promise((resolve) => this.#waiters.enqueue(resolve));
  }

  /** Wakes one at a time, so that each can take its bytes before the next is woken. */
  #wakeNext(): void {
    const waiter = this.isFull ? undefined : this.#waiters.dequeue();
    if (!waiter) return;
    waiter();
    queueMicrotask(() => this.#wakeNext());
  }
}
