import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { eachInSlices, sharedRun, TimeSlice } from "../../async/index.ts";
import { FairLanes } from "../../runtime/fair-lanes.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { Request } from "./endpoint.ts";

export interface HeldRequest<Question> {
  readonly request: Request;
  readonly lane: string;
  readonly question: Question;
  /** By `performance.now()`. */
  readonly arrivedAt: number;
}

interface Owner<Question> {
  /** Returns the bytes that it has sent, or undefined to be given the request again. */
  takeTurn(request: HeldRequest<Question>): number | undefined;
  hasNews(request: HeldRequest<Question>): boolean;
  /** Settles once the server has all that was sent. */
  confirm(): Promise<unknown>;
}

/**
 * Long polls that have no answer yet. Each waits until it has news or its time is up, and is then due.
 * Workspaces take turns at the due ones, one reply each, so a workspace's crowd delays another's request by one reply.
 */
export class HeldRequests<Question extends { readonly waitMs: number }, Event extends object> {
  readonly #owner: Owner<Question>;
  readonly #signal: AbortSignal;
  readonly #waiting = new Map<
    HeldRequest<Question>,
    { readonly event: Event | undefined; readonly timer: NodeJS.Timeout }
  >();
  readonly #byEvent = new MultiMap<Event | undefined, HeldRequest<Question>>();
  readonly #slice = new TimeSlice();
  #due = new FairLanes<HeldRequest<Question>>();
  #isWorking = false;
  #unconfirmedBytes = 0;

  constructor(owner: Owner<Question>, signal: AbortSignal) {
    this.#owner = owner;
    this.#signal = signal;
  }

  get size(): number {
    return this.#waiting.size + this.#due.size;
  }

  isWaitingOn(event: Event): boolean {
    return this.#byEvent.get(event).size > 0;
  }

  /** Unless it is due, the request waits until its event is given to `wake`, if it has one. */
  add(admitted: Request, question: Question, event: Event | undefined | "due"): void {
    const request = { request: admitted, lane: admitted.lane, question, arrivedAt: performance.now() };
    if (event === "due") {
      this.#makeDue(request);
    } else {
      this.#waiting.set(request, { event, timer: setTimeout(() => this.#makeDue(request), question.waitMs) });
      this.#byEvent.add(event, request);
    }
  }

  wake(event: Event): void {
    for (const request of this.#byEvent.get(event)) this.#makeDue(request);
  }

  /** Makes each waiting request due that has news. All the calls that come during one review share the next. */
  readonly review = sharedRun(async () => {
    await yieldToEventLoop();
    const wakeIfNews = (request: HeldRequest<Question>): void => {
      if (this.#waiting.has(request) && this.#owner.hasNews(request)) this.#makeDue(request);
    };
    await eachInSlices([...this.#waiting.keys()], wakeIfNews, this.#signal);
  });

  takeAll(): HeldRequest<Question>[] {
    for (const request of this.#waiting.keys()) this.#makeDue(request);
    const all = [...this.#due];
    this.#due = new FairLanes();
    return all;
  }

  #makeDue(request: HeldRequest<Question>): void {
    const waiting = this.#waiting.get(request);
    if (waiting) {
      clearTimeout(waiting.timer);
      this.#waiting.delete(request);
      this.#byEvent.delete(waiting.event, request);
    }
    this.#due.push(request);
    if (!this.#isWorking) void this.#work();
  }

  /** The first turn waits for the changes that are being made now, so that they go out in one reply. */
  async #work(): Promise<void> {
    this.#isWorking = true;
    while (this.#due.size > 0 && !this.#signal.aborted) {
      await this.#slice.next();
      while (this.#hasRoom && !this.#slice.isOver && this.#takeNext());
      if (this.#hasRoom) continue;
      await this.#owner.confirm();
      this.#unconfirmedBytes = 0;
    }
    this.#isWorking = false;
  }

  get #hasRoom(): boolean {
    return this.#unconfirmedBytes < WATCH_LIMITS.bytesInFlight;
  }

  /** Returns false if no request is due. */
  #takeNext(): boolean {
    const held = this.#due.shift();
    if (!held) return false;
    const sent = this.#owner.takeTurn(held);
    if (sent === undefined) this.#due.push(held);
    this.#unconfirmedBytes += sent ?? 0;
    return true;
  }
}
