import { randomBytes } from "node:crypto";
import type { Msg } from "@nats-io/transport-node";
import { errorReply } from "../../../api/commands.ts";
import { CommandError, orUndefined } from "../../../api/errors.ts";
import { lastToken } from "../../../api/subjects.ts";
import type { TopicName } from "../../../api/topics.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { Glob } from "../../../api/workspaces.ts";
import { every, RateLimit } from "../../async/index.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric } from "../../runtime/telemetry.ts";
import { hasNews, nextPage, type Offer, pageJson } from "../../runtime/watch/pages.ts";
import { type Question, readQuestion } from "../../runtime/watch/question.ts";
import type { SelectedView } from "../../runtime/watch/selected-view.ts";
import { GLOBS, TopicViews } from "../../runtime/watch/topic-views.ts";
import { Versions } from "../../runtime/watch/versions.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { isReplySubject, listen } from "../connection/requests.ts";
import type { Lease } from "../election/lease.ts";
import type { Listing, Term } from "../publish/term.ts";
import { type HeldRequest, HeldRequests } from "./held-requests.ts";
import type { ScopeFacts } from "./scope.ts";

const WAITING: Metric = { name: "contractbus_watch_waiting", help: "Requests of the watch that are held now." };
const REPLIES: Metric = { name: "contractbus_watch_replies_total", help: "Replies of the watch, by result." };
const BYTES: Metric = { name: "contractbus_watch_sent_bytes_total", help: "Bytes of the watch's replies." };

const SWEEP_MS = 1_000;
/** A new view looks at this many records in one turn, which is a few milliseconds' work. */
const RECORDS_PER_TURN = 500;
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
  readonly #held: HeldRequests;
  readonly #rate = new RateLimit(WATCH_LIMITS);
  /** When a cursor of each later term was first seen. */
  readonly #laterTerms = new Map<number, number>();
  readonly #counters = new Map<Result, () => void>();
  readonly #countBytes: (bytes: number) => void;
  readonly #versions: Versions;
  readonly #topics = new Map<TopicName, TopicViews>();
  #isStreamRead = false;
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
    this.#held = new HeldRequests(
      (request) => this.#takeTurn(request),
      () => link.connection.flush(),
      signal,
    );
    this.#countBytes = telemetry.counter(BYTES);
    telemetry.gauge(WAITING, () => this.#held.size, signal);

    const receiveIfOwn = (message: Msg): void => {
      this.#held.reassign(message.reply ?? "");
      const workspace = link.subjects.addressee(message.subject);
      if (workspace !== undefined && source.owns(workspace)) this.#receive(message, workspace);
    };
    // A leader that cannot be asked is of no use to any subscriber.
    const refused = (refusal: Error): void => this.leader?.fail(refusal);
    listen(link, link.subjects.watch(), signal, receiveIfOwn, refused);
    listen(
      link,
      link.subjects.sourceWatch(source.name),
      signal,
      (message) => this.#receive(message, undefined),
      refused,
    );
    link.onConnectivity(() => (this.#id = newId()), signal);
    void every(SWEEP_MS, () => this.#sweep(), { signal, waitFirst: true });
    signal.addEventListener("abort", () => {
      const offer = { term: this.#term, state: "starting", view: undefined } as const;
      for (const request of this.#held.takeAll()) this.#answer(request, offer);
    });
  }

  /** Begins to give the records of each topic that it does not give yet. The stream has been read. */
  serve(listing: Listing): void {
    this.#isStreamRead = true;
    this.#serve(listing);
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
    const states = [...this.#served.hold(this.#lease.signal)].filter(([topic]) => topics.includes(topic));
    this.#serve({ states: new Map(states), since });
    return true;
  }

  #serve({ states, since }: Listing): void {
    const { signal } = this.#lease;
    const shared = {
      term: this.#term,
      versions: this.#versions,
      since,
      isWaitedOn: (view: SelectedView) => this.#held.isWaitingOn(view),
      changed: (view?: SelectedView) => (view ? this.#held.wake(view) : this.#review()),
    };
    if (this.#topics.size === 0) this.#served.keep(signal);
    for (const [topic, state] of states) {
      const isRestoring = (workspace: string): boolean =>
        this.#isStreamRead
          ? (this.leader?.isRestoring(topic, workspace) ?? false)
          : (state.workspace(workspace)?.unreadable ?? 0) > 0;
      if (!this.#topics.has(topic)) this.#topics.set(topic, new TopicViews(state, { ...shared, isRestoring }, signal));
    }
  }

  #receive(message: Msg, workspace: string | undefined): void {
    const { reply } = message;
    if (!isReplySubject(reply) || !this.#lease.isHeld()) return;
    const lane = workspace ?? GLOBS;
    try {
      const { burst, perSecond, waiting } = WATCH_LIMITS;
      if (!this.#rate.admits(lane)) {
        throw new CommandError(
          "rate-limited",
          `a workspace may ask ${burst} times at once, then ${perSecond} a second`,
        );
      }
      if (this.#held.sizeOf(lane) >= waiting) {
        throw new CommandError("rate-limited", `a workspace may have ${waiting} requests waiting`);
      }
      const question = readQuestion(
        { origin: this.#origin, workspace, topic: lastToken(message.subject) },
        message.data,
      );
      if (this.#mayBeReplaced(question)) return;
      const offer = this.#offer(question);
      const isDue = question.waitMs === 0 || hasNews(question.cursor, offer);
      this.#held.add({ reply, lane, question }, isDue ? "due" : offer.view);
    } catch (error) {
      this.#refuse(reply, error);
    }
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
  #takeTurn(request: HeldRequest): number | undefined {
    if (!this.#lease.isHeld()) return this.#answer(request, { term: this.#term, state: "starting", view: undefined });
    try {
      const { question, arrivedAt, reply } = request;
      const offer = this.#offer(question);
      offer.view?.load(RECORDS_PER_TURN);
      const isLate = performance.now() > arrivedAt + question.waitMs + WATCH_LIMITS.turnMs;
      if (isLate && offer.view && (offer.view.isLoading || hasNews(question.cursor, offer))) {
        const message = "the workspace's subscribers are asking for more than can be sent at once; ask again";
        return this.#refuse(reply, new CommandError("rate-limited", message));
      }
      return offer.view?.isLoading ? undefined : this.#answer(request, offer);
    } catch (error) {
      return this.#refuse(request.reply, error);
    }
  }

  #answer({ reply, question: { cursor, scope, maxBytes } }: HeldRequest, offer: Offer): number {
    const page = nextPage(cursor, offer, { maxBytes, payloadBytes: this.#link.maxPayload });
    return this.#send(reply, pageJson(page, scope, this.#id), page.reset ? "reset" : "page");
  }

  #refuse(reply: string, thrown: unknown): number {
    if (thrown instanceof CommandError) return this.#send(reply, JSON.stringify(errorReply(thrown)), thrown.code);
    this.#served.telemetry.log.error({ cause: natsProblem(thrown) }, "could not make a page of the watch");
    return this.#refuse(reply, new CommandError("unavailable", "the bus failed"));
  }

  #send(reply: string, json: string, result: Result): number {
    const bytes = Buffer.from(json);
    try {
      this.#link.connection.publish(reply, bytes);
    } catch (error) {
      this.#link.log.debug({ cause: natsProblem(error) }, "could not answer a request");
    }
    if (!this.#counters.has(result)) this.#counters.set(result, this.#served.telemetry.counter(REPLIES, { result }));
    this.#counters.get(result)?.();
    this.#countBytes(bytes.length);
    return bytes.length;
  }

  /** A request that cannot be given an offer is woken too, and is refused in its turn. */
  #review(): void {
    this.#held.wakeSoon(({ question }) => orUndefined(() => hasNews(question.cursor, this.#offer(question))) ?? true);
  }

  async #sweep(): Promise<void> {
    if (this.#topics.size < this.#served.topics.length) this.#review();
    for (const views of this.#topics.values()) await views.sweep(performance.now());
  }
}
