import { randomBytes } from "node:crypto";
import { errorReply } from "../../../api/commands.ts";
import { CommandError, orUndefined } from "../../../api/errors.ts";
import { lastToken } from "../../../api/subjects.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { Glob } from "../../../api/workspaces.ts";
import { childController, every, onAbort, TimeSlice, Wakeup } from "../../async/index.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric } from "../../runtime/telemetry.ts";
import { hasNews, nextPage, type Offer, pageJson } from "../../runtime/watch/pages.ts";
import { type Question, readQuestion } from "../../runtime/watch/question.ts";
import type { SelectedView } from "../../runtime/watch/selected-view.ts";
import { TopicViews } from "../../runtime/watch/topic-views.ts";
import { Versions } from "../../runtime/watch/versions.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import type { Lease } from "../election/lease.ts";
import type { Term } from "../publish/term.ts";
import { Endpoint, type Reply, type Request, type Service } from "../requests/endpoint.ts";
import { type HeldRequest, HeldRequests } from "../requests/held-requests.ts";
import { ownWorkspaceLanes, sourceLane } from "../requests/lanes.ts";
import { RequestQueue } from "../requests/request-queue.ts";
import type { ScopeFacts } from "./scope.ts";

const WAITING: Metric = { name: "contractbus_watch_waiting", help: "Requests of the watch that are held now." };
const REPLIES: Metric = { name: "contractbus_watch_replies_total", help: "Replies of the watch, by result." };
const BYTES: Metric = { name: "contractbus_watch_sent_bytes_total", help: "Bytes of the watch's replies." };

const SWEEP_MS = 1_000;
const SWEEP_AFTER_BYTES = 16 * 2 ** 20;
/** About what an empty view takes, and what each record adds to a view. */
const VIEW_BYTES = 2_048;
const SLOT_BYTES = 128;
/** A new view looks at records for so long in one turn. */
const LOAD_MS = 1;
const MAX_LATER_TERMS = 1_000;

const newId = (): string => randomBytes(6).toString("base64url");

/** What the watch and its subscribers need of the term that is under way, or that was last. */
type Leader = Pick<Term, "status" | "isRestoring" | "fail"> & ScopeFacts;
type Result = "page" | "reset" | CommandError["code"];

/** Answers the watch for one source, for as long as one lease is held. A repair of the stream does not interrupt it. */
export class WatchService {
  /** The owner sets this at each new term. */
  leader: Leader | undefined;
  readonly #link: Link;
  readonly #served: ServedSource;
  readonly #lease: Lease;
  /** The lease's first term. Later terms under the same lease change nothing for a subscriber. */
  readonly #term: number;
  readonly #origin: string;
  readonly #held: HeldRequests<Question, SelectedView>;
  readonly #sweepNow = new Wakeup();
  /** When a cursor of each later term was first seen. */
  readonly #laterTerms = new Map<number, number>();
  readonly #counters = new Map<Result, () => void>();
  readonly #countBytes: (bytes: number) => void;
  readonly #versions: Versions;
  readonly #topics = new Map<string, TopicViews>();
  /** Ends the following of the source's topics that the last term began. */
  #following: AbortController | undefined;
  #lastViewId = 0;
  #isStreamRead = false;
  #grownBytes = 0;
  /** It changes at a reconnect too, since the replies of that moment may have been lost. */
  #id = newId();

  constructor(link: Link, served: ServedSource, lease: Lease) {
    const { source, telemetry } = served;
    const { signal } = lease;
    this.#link = link;
    this.#served = served;
    this.#lease = lease;
    this.#term = lease.record.term;
    this.#versions = new Versions(this.#term, (term) => lease.reach(term));
    this.#origin = `${link.subjects.bus} ${source.name}`;
    this.#held = new HeldRequests<Question, SelectedView>(
      {
        takeTurn: (request) => this.#takeTurn(request),
        // A request that cannot be given an offer is woken too, and is refused in its turn.
        hasNews: ({ question }) => orUndefined(() => hasNews(question.cursor, this.#offer(question))) ?? true,
        confirm: RequestQueue.of(link).confirmUnder(lease),
      },
      signal,
    );
    this.#countBytes = telemetry.counter(BYTES);
    telemetry.gauge(WAITING, () => this.#held.size, signal);

    const serve = (
      subject: string,
      laneOf: Service["laneOf"],
      workspaceOf?: (subject: string) => string | undefined,
    ): void => {
      const endpoint = new Endpoint(link, {
        limits: WATCH_LIMITS,
        lease,
        laneOf: (message) => (lease.isHeld() ? laneOf(message) : undefined),
        handle: (request) => this.#receive(request, workspaceOf?.(request.message.subject)),
        refusal: (message) => this.#reply(JSON.stringify({ error: { code: "rate-limited", message } }), "rate-limited"),
      });
      // A leader that cannot be asked is of no use to any subscriber.
      listen(link, subject, signal, endpoint.hear, (refusal) => this.leader?.fail(refusal));
    };
    serve(link.subjects.watch(), ownWorkspaceLanes(link, served), (subject) => link.subjects.addressee(subject));
    serve(link.subjects.sourceWatch(source.name), sourceLane(source.name));
    link.onConnectivity(() => (this.#id = newId()), signal);
    void every(SWEEP_MS, () => this.#sweep(), { signal, wakeup: this.#sweepNow, waitFirst: true });
    signal.addEventListener("abort", () => {
      for (const request of this.#held.takeAll()) this.#answer(request, this.#farewell);
    });
  }

  /** Begins to give the records of each topic that it does not give yet. The stream has been read. */
  serve(since: number): void {
    this.#isStreamRead = true;
    this.#serve(since, () => true);
  }

  /**
   * Begins to give what is known without the stream, and returns whether there is any such topic. That leaves out a
   * source that has to know its stored workspaces, and a topic that takes its stored records back.
   */
  serveWithoutStream(): boolean {
    const { source, projections } = this.#served;
    const topics = source.takeOver ? [] : projections.filter(({ restores }) => !restores).map(({ topic }) => topic);
    if (topics.length === 0) return false;
    const since = performance.now();
    this.#served.hold(this.#lease.signal);
    this.#serve(since, (topic) => topics.includes(topic));
    return true;
  }

  #serve(since: number, isKnown: (topic: string) => boolean): void {
    const { signal } = this.#lease;
    const shared = {
      term: this.#term,
      versions: this.#versions,
      since,
      nextViewId: () => ++this.#lastViewId,
      isWaitedOn: (view: SelectedView) => this.#held.isWaitingOn(view),
      changed: (view?: SelectedView) => (view ? this.#held.wake(view) : void this.#held.review()),
    };
    if (this.#topics.size === 0) this.#served.keep(signal);
    this.#following?.abort();
    this.#following = childController(signal);
    this.#served.eachTopic(this.#following.signal, (state) => {
      const { topic } = state;
      if (this.#topics.has(topic) || !isKnown(topic)) return;
      const isRestoring = (workspace: string): boolean =>
        this.#isStreamRead
          ? (this.leader?.isRestoring(topic, workspace) ?? false)
          : (state.workspace(workspace)?.unreadable ?? 0) > 0;
      this.#topics.set(topic, new TopicViews(state, { ...shared, isRestoring }, signal));
      onAbort(state.signal, () => this.#drop(topic), signal);
    });
  }

  #drop(topic: string): void {
    this.#topics.delete(topic);
    void this.#held.review();
  }

  #receive(request: Request, workspace: string | undefined): void {
    const { subject, data } = request.message;
    try {
      const question = readQuestion({ origin: this.#origin, workspace, topic: lastToken(subject) }, data);
      if (this.#mayBeReplaced(question)) request.end();
      else if (this.#lease.isHeld()) this.#hold(request, question);
      else this.#answer({ request, question }, this.#farewell);
    } catch (error) {
      this.#refuse(request, error);
    }
  }

  #hold(request: Request, question: Question): void {
    this.#grow(VIEW_BYTES + 2 * request.message.data.length);
    const offer = this.#offer(question);
    const isDue = question.waitMs === 0 || hasNews(question.cursor, offer);
    this.#held.add(request, question, isDue ? "due" : offer.view);
  }

  /** What the requests in hand are told once the lease has ended, so that they ask the next leader. */
  get #farewell(): Offer {
    return { term: this.#term, state: "starting", view: undefined };
  }

  /** Notes memory that views may have taken. Under a flood, a sweep each second would come too late. */
  #grow(bytes: number): void {
    this.#grownBytes += bytes;
    if (this.#grownBytes > SWEEP_AFTER_BYTES) this.#sweepNow.fire();
  }

  /**
   * A cursor of a later term suggests that another process leads by now. A renewal of the lease disproves that: the
   * terms began again lower, after the lease bucket was lost and a clock went back. The cursor then gets a reset.
   */
  #mayBeReplaced({ cursor: { term } }: Question): boolean {
    if (term <= this.#term) return false;
    if (this.#laterTerms.size > MAX_LATER_TERMS) this.#laterTerms.clear();
    const seenAt = this.#laterTerms.get(term) ?? performance.now();
    this.#laterTerms.set(term, seenAt);
    return this.#lease.renewedAt <= seenAt;
  }

  #offer(question: Question): Offer & { readonly view: SelectedView | undefined } {
    const { topic, workspace } = question.selector;
    const views = this.#topics.get(topic);
    if (views) return views.offer(question, performance.now());
    const state = this.leader?.status(topic, workspace instanceof Glob ? undefined : workspace).state ?? "starting";
    return { term: this.#term, state: state === "synced" ? "starting" : state, view: undefined };
  }

  /** Returns the bytes that it has sent, or undefined if the request needs another turn. */
  #takeTurn(held: HeldRequest<Question>): number | undefined {
    if (!this.#lease.isHeld()) return this.#answer(held, this.#farewell);
    const { request, question, arrivedAt } = held;
    try {
      const offer = this.#offer(question);
      if (offer.view?.isLoading) this.#grow(SLOT_BYTES * offer.view.load(new TimeSlice(LOAD_MS)));
      const isLate = performance.now() > arrivedAt + question.waitMs + WATCH_LIMITS.turnMs;
      if (isLate && offer.view && (offer.view.isLoading || hasNews(question.cursor, offer))) {
        const message = "the workspace's subscribers are asking for more than can be sent at once; ask again";
        return this.#refuse(request, new CommandError("rate-limited", message));
      }
      return offer.view?.isLoading ? undefined : this.#answer(held, offer);
    } catch (error) {
      return this.#refuse(request, error);
    }
  }

  #answer({ request, question }: Pick<HeldRequest<Question>, "request" | "question">, offer: Offer): number {
    const { cursor, scope, maxBytes } = question;
    const page = nextPage(cursor, offer, { maxBytes, payloadBytes: this.#link.maxPayload });
    return this.#send(request, pageJson(page, scope, this.#id), page.reset ? "reset" : "page");
  }

  #refuse(request: Request, thrown: unknown): number {
    if (thrown instanceof CommandError) return this.#send(request, JSON.stringify(errorReply(thrown)), thrown.code);
    this.#served.telemetry.log.error({ cause: natsProblem(thrown) }, "could not make a page of the watch");
    return this.#refuse(request, new CommandError("unavailable", "the bus failed"));
  }

  #send(request: Request, json: string, result: Result): number {
    const reply = this.#reply(json, result);
    request.end(reply);
    return reply.data.length;
  }

  /** Counts the reply as sent. */
  #reply(json: string, result: Result): Reply {
    const data = Buffer.from(json);
    if (!this.#counters.has(result)) this.#counters.set(result, this.#served.telemetry.counter(REPLIES, { result }));
    this.#counters.get(result)?.();
    this.#countBytes(data.length);
    return { data };
  }

  async #sweep(): Promise<void> {
    this.#grownBytes = 0;
    if (this.#topics.size < this.#served.topics.length) void this.#held.review();
    for (const views of this.#topics.values()) await views.sweep(performance.now());
  }
}
