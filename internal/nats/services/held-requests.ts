import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { FairLanes } from "../../runtime/fair-lanes.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { Question } from "../../runtime/watch/question.ts";
import type { View } from "../../runtime/watch/view.ts";
import { isFromOtherAccount } from "../connection/requests.ts";

/** Turns are taken for this long at a time, so that the lease and the publisher are not held up. */
const TIME_SLICE_MS = 5;

export interface HeldRequest {
  readonly reply: string;
  /** Its workspace. */
  readonly lane: string;
  readonly question: Question;
  /** By `performance.now()`. */
  readonly arrivedAt: number;
}

/**
 * The requests of the watch that have no answer yet. Each waits until it has news or its time is up, and is then due.
 * Workspaces take turns at the due ones, one page each, so a workspace's crowd delays another's request by one page.
 */
export class HeldRequests {
  readonly #takeTurn: (request: HeldRequest) => number | undefined;
  readonly #confirm: () => Promise<unknown>;
  readonly #signal: AbortSignal;
  readonly #waiting = new Map<HeldRequest, { readonly view: View | undefined; readonly timer: NodeJS.Timeout }>();
  readonly #byView = new MultiMap<View | undefined, HeldRequest>();
  /** The requests from other accounts whose reply subjects still lead to them. */
  readonly #byReply = new Map<string, HeldRequest>();
  readonly #sizes = new Map<string, number>();
  #due = new FairLanes<HeldRequest>();
  #isWorking = false;
  #review: NodeJS.Immediate | undefined;
  #unconfirmedBytes = 0;

  /**
   * `takeTurn` returns the bytes that it has sent, or undefined to be given the request again. `confirm` settles once
   * the server has all that was sent.
   */
  constructor(
    takeTurn: (request: HeldRequest) => number | undefined,
    confirm: () => Promise<unknown>,
    signal: AbortSignal,
  ) {
    this.#takeTurn = takeTurn;
    this.#confirm = confirm;
    this.#signal = signal;
  }

  get size(): number {
    return this.#waiting.size + this.#due.size;
  }

  sizeOf(lane: string): number {
    return this.#sizes.get(lane) ?? 0;
  }

  isWaitingOn(view: View): boolean {
    return this.#byView.get(view).size > 0;
  }

  /** Unless it is due, the request waits for a change of the view, if it has one. */
  add({ reply, lane, question }: Omit<HeldRequest, "arrivedAt">, view: View | undefined | "due"): void {
    const request = { reply, lane, question, arrivedAt: performance.now() };
    this.#sizes.set(lane, this.sizeOf(lane) + 1);
    if (isFromOtherAccount(reply)) this.#byReply.set(reply, request);
    if (view === "due") {
      this.#makeDue(request);
    } else {
      this.#waiting.set(request, { view, timer: setTimeout(() => this.#makeDue(request), question.waitMs) });
      this.#byView.add(view, request);
    }
  }

  /**
   * Call this with the reply subject of each request that is heard, whoever it is for. NATS draws the reply subject of a
   * request from another account out of 62^6, and does not check that it is free. If it is not, it now leads to the new
   * requester, who may be another tenant, so the earlier request gets no answer.
   */
  reassign(reply: string): void {
    this.#byReply.delete(reply);
  }

  wake(view: View): void {
    for (const request of this.#byView.get(view)) this.#makeDue(request);
  }

  /** Asks `hasNews` about each waiting request, once for all the calls in this pass of the event loop. */
  wakeSoon(hasNews: (request: HeldRequest) => boolean): void {
    this.#review ??= setImmediate(() => {
      this.#review = undefined;
      for (const request of this.#waiting.keys()) if (hasNews(request)) this.#makeDue(request);
    });
  }

  takeAll(): HeldRequest[] {
    for (const request of this.#waiting.keys()) this.#makeDue(request);
    const all = [...this.#due].filter((request) => this.#isAnswerable(request));
    this.#due = new FairLanes();
    this.#sizes.clear();
    this.#byReply.clear();
    return all;
  }

  #isAnswerable(request: HeldRequest): boolean {
    return !isFromOtherAccount(request.reply) || this.#byReply.get(request.reply) === request;
  }

  #makeDue(request: HeldRequest): void {
    const waiting = this.#waiting.get(request);
    if (waiting) {
      clearTimeout(waiting.timer);
      this.#waiting.delete(request);
      this.#byView.delete(waiting.view, request);
    }
    this.#due.push(request);
    if (!this.#isWorking) void this.#work();
  }

  /** The first turn waits for the changes that are being made now, so that they go out in one page. */
  async #work(): Promise<void> {
    this.#isWorking = true;
    while (this.#due.size > 0 && !this.#signal.aborted) {
      await yieldToEventLoop();
      const sliceEndsAt = performance.now() + TIME_SLICE_MS;
      while (this.#hasRoom && performance.now() < sliceEndsAt && this.#takeNext());
      if (this.#hasRoom) continue;
      await this.#confirm().catch(() => {});
      this.#unconfirmedBytes = 0;
    }
    this.#isWorking = false;
  }

  get #hasRoom(): boolean {
    return this.#unconfirmedBytes < WATCH_LIMITS.bytesInFlight;
  }

  /** Returns false if no request is due. */
  #takeNext(): boolean {
    const request = this.#due.shift();
    if (!request) return false;
    const isAnswerable = this.#isAnswerable(request);
    const sent = isAnswerable ? this.#takeTurn(request) : 0;
    if (isAnswerable && sent !== undefined) this.#byReply.delete(request.reply);
    if (sent === undefined) this.#due.push(request);
    else if (this.sizeOf(request.lane) > 1) this.#sizes.set(request.lane, this.sizeOf(request.lane) - 1);
    else this.#sizes.delete(request.lane);
    this.#unconfirmedBytes += sent ?? 0;
    return true;
  }
}
