// A leader of the watch on a source that the test drives, and a subscriber that follows the protocol. No I/O.
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { TopicState } from "../../internal/runtime/topic-state.ts";
import { hasNews, nextPage, pageJson } from "../../internal/runtime/watch/pages.ts";
import { readQuestion } from "../../internal/runtime/watch/question.ts";
import { TopicViews } from "../../internal/runtime/watch/topic-views.ts";
import { Versions } from "../../internal/runtime/watch/versions.ts";
import { eventsProjection } from "../../internal/topics/contracts/events.ts";
import { anEvent } from "../support/builders.ts";

export interface ModelEvent {
  workspace: string;
  name: string;
  contract?: string;
  tier?: string;
  /** Rises with each write to any event. */
  revision?: number;
  padding?: number;
}

export class ModelLeader {
  /** The views that a change has woken. */
  readonly woken = new Set();
  readonly views: TopicViews;
  readonly #term: number;
  readonly #sinks = new Map();
  #health: object = { ready: true, listedAt: 0 };
  now = performance.now();

  constructor(term: number, events: Iterable<ModelEvent> = []) {
    const watch = ({ resource }, sink) => {
      this.#sinks.set(resource.kind, sink);
      return { health: () => this.#health };
    };
    const state = new TopicState({ name: "s", owns: () => true, watch }, eventsProjection(), new Telemetry());
    for (const event of events) this.put(event);
    let lastViewId = 0;
    const settings = {
      term,
      versions: new Versions(term, () => {}),
      since: 0,
      nextViewId: () => ++lastViewId,
      isRestoring: () => false,
      isWaitedOn: () => false,
      changed: (view) => view && this.woken.add(view),
    };
    this.#term = term;
    this.views = new TopicViews(state, settings, new AbortController().signal);
  }

  get term(): number {
    return this.#term;
  }

  put({ workspace, name, contract, tier = "", revision = 0, padding = 0 }: ModelEvent): void {
    // The UID carries the revision, since a truncated record has little else.
    const metadata = { uid: String(revision), labels: { tier } };
    const body = anEvent(name, contract, { metadata, spec: { padding: "é".repeat(padding) } });
    this.#sinks.get("ContractEvent").changed([{ workspace, name, uid: metadata.uid, body }]);
  }

  remove({ workspace, name }: ModelEvent): void {
    this.#sinks.get("ContractEvent").changed([{ workspace, name, uid: "uid", body: undefined }]);
  }

  setDown(isDown: boolean): void {
    this.#health = isDown ? { ready: false, reason: "source-down", detail: "" } : { ready: true, listedAt: 0 };
    for (const sink of this.#sinks.values()) sink.healthChanged();
  }

  /** A request with `workspaces` goes to the source, and any other to the workspace `a`. */
  answer(request, { payloadBytes = 2 ** 20, origin = "bus s" } = {}) {
    const addressee = { origin, workspace: request.workspaces ? undefined : "a", topic: "events" };
    const question = readQuestion(addressee, Buffer.from(JSON.stringify(request)));
    const { scope, cursor, maxBytes } = question;
    const offer = this.views.offer(question, this.now);
    offer.view?.load({ isOver: false });
    const text = pageJson(nextPage(cursor, offer, { payloadBytes, maxBytes }), scope, "leader");
    return { ...JSON.parse(text), bytes: Buffer.byteLength(text), hadNews: hasNews(cursor, offer) };
  }
}

export class ModelSubscriber {
  readonly held = new Map();
  readonly #filters: object;
  #missing = new Set<string>();
  cursor: string | null = null;

  constructor(filters = {}) {
    this.#filters = filters;
  }

  get request() {
    return { ...this.#filters, cursor: this.cursor };
  }

  /** Returns the keys that it has dropped. */
  take({ cursor, reset, changes, state }): string[] {
    const before = [...this.held.keys()];
    this.cursor = cursor;
    if (reset) this.#missing = new Set(before);
    for (const change of changes) {
      this.#missing.delete(change.key);
      if (change.gone) this.held.delete(change.key);
      else this.held.set(change.key, change);
    }
    if (state === "synced") for (const key of this.#missing) this.held.delete(key);
    if (state === "synced") this.#missing.clear();
    return before.filter((key) => !this.held.has(key));
  }

  ask(leader: ModelLeader, more = {}) {
    const page = leader.answer({ ...this.request, ...more });
    this.take(page);
    return page;
  }

  /** Returns the pages up to and including the first that is not `replaying`. */
  sync(leader: ModelLeader, more = {}, between = () => {}) {
    const pages = [this.ask(leader, more)];
    while (pages.at(-1).state === "replaying") {
      if (pages.length > 1_000) throw new Error("the replay does not end");
      between();
      pages.push(this.ask(leader, more));
    }
    return pages;
  }
}
