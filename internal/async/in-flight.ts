/**
 * The requests that are under way, by ids that count up. A Map would do, but a long-lived Map whose keys keep changing
 * makes its new tables in V8's old generation, where only a full collection frees them.
 */
export class InFlight<Request> {
  #requests: (Request | undefined)[] = [];
  /** The id at index 0. */
  #firstId = 0;
  /** The index of the oldest request. */
  #oldest = 0;

  /** Infinity if nothing is under way. */
  get oldestId(): number {
    return this.#oldest < this.#requests.length ? this.#firstId + this.#oldest : Number.POSITIVE_INFINITY;
  }

  /** `id` must be above every id before it. */
  add(id: number, request: Request): void {
    if (this.#requests.length === 0) this.#firstId = id;
    this.#requests[id - this.#firstId] = request;
  }

  /** Removes the request and returns it, unless it has been taken already. */
  take(id: number): Request | undefined {
    const request = this.#requests[id - this.#firstId];
    if (request === undefined) return undefined;
    this.#requests[id - this.#firstId] = undefined;
    while (this.#oldest < this.#requests.length && this.#requests[this.#oldest] === undefined) this.#oldest++;
    if (2 * this.#oldest >= this.#requests.length) {
      this.#requests = this.#requests.slice(this.#oldest);
      this.#firstId += this.#oldest;
      this.#oldest = 0;
    }
    return request;
  }

  /** The oldest first. Requests may be taken meanwhile. */
  *[Symbol.iterator](): Iterator<[id: number, request: Request]> {
    for (let id = this.oldestId; id < this.#firstId + this.#requests.length; id++) {
      const request = this.#requests[id - this.#firstId];
      if (request !== undefined) yield [id, request];
    }
  }
}
