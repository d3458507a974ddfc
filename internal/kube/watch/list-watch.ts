import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { z } from "zod";
import { checker } from "../../../api/check.ts";
import { messageOf } from "../../../api/errors.ts";
import { apiVersionOf } from "../../../api/kubernetes.ts";
import { deferred, settledWithin } from "../../async/index.ts";
import type { Query } from "../../runtime/source.ts";
import { ApiError, statusOf } from "../api-error.ts";
import { type ApiClient, MAX_REPLY_LENGTH } from "../http/api-client.ts";
import { isFailureStatus, refusal } from "../http/refusals.ts";
import { REPLY_TOO_LARGE, ReplyBuffer } from "../http/reply-buffer.ts";
import type { Reply } from "../http/transport.ts";
import { parseObjects } from "./object-texts.ts";

/** kubectl uses the same size. Larger pages outlive more garbage collections while they are read. */
const PAGE_SIZE = 500;
const MAX_PAGE_SIZE = 2_048_000;
const LINE_BREAK = 0x0a;
/** A server refuses a watch well within this time. It is also the shortest watch that can be asked for. */
const BRIEF_WATCH_MS = 1_000;

/** The bus warns if a watch counts as open and its headers then take longer than this to arrive. */
export const HELD_WATCH_MS = 2_000;
export const HELD_WATCH_WARNING =
  "a watch's reply is held back, so changes may come as late as --watch-timeout; " +
  "turn buffering off in any proxy in between, as with `proxy_buffering off` in nginx";

const metadataSchema = z.object({
  name: z.string(),
  uid: z.string(),
  resourceVersion: z.string(),
  namespace: z.string().optional(),
});
const objectSchema = z.object({
  apiVersion: z.string().optional(),
  kind: z.string().optional(),
  metadata: metadataSchema,
});
const pageSchema = z.object({
  metadata: z.object({
    resourceVersion: z.string().optional(),
    continue: z.string().optional(),
    remainingItemCount: z.number().nullish(),
  }),
  items: z.array(objectSchema).nullable(),
});
const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["ADDED", "MODIFIED", "DELETED"]), object: objectSchema }),
  z.object({ type: z.literal("BOOKMARK"), object: z.object({ metadata: z.object({ resourceVersion: z.string() }) }) }),
  z.object({ type: z.literal("ERROR"), object: z.unknown() }),
]);
const checkPage = checker(pageSchema);
const checkEvent = checker(eventSchema);

export type Metadata = z.infer<typeof metadataSchema> & { readonly annotations?: Readonly<Record<string, string>> };
export type KubeObject = z.infer<typeof objectSchema>;
export type WatchEvent = Exclude<z.infer<typeof eventSchema>, { type: "ERROR" }> & {
  readonly text: string | undefined;
};

/** Each item holds the events of one read from the network. */
export type Batches = AsyncIterable<WatchEvent[]>;
type PageReply = z.infer<typeof pageSchema> & Pick<Page, "texts">;

/** Runs a request, and perhaps runs it again. */
export type Retry = <Value>(request: () => Promise<Value>) => Promise<Value>;

export interface Page {
  /** The resourceVersion of the whole list. It is empty if the server gave none. */
  readonly version: string;
  readonly objects: readonly KubeObject[];
  /** What each object was parsed from. It is empty unless the query `wantsText`. */
  readonly texts: readonly string[];
}

/** Which objects to read, and from where. */
export interface Selection {
  readonly client: ApiClient;
  readonly path: string;
  readonly query: Query;
  readonly fieldSelector?: string;
}

/** How long a server that is up may take over a trivial request. */
export function promptReplyMs(watchTimeoutMs: number): number {
  return Math.min(Math.max(watchTimeoutMs, 3_000), 10_000);
}

/** The list and watch requests of one collection. It holds no objects, and leaves retries to its caller. */
export class ListWatch {
  readonly #selection: Selection;
  readonly #selectors: Record<string, string>;
  readonly #watchTimeoutMs: number;
  #pageSize = PAGE_SIZE;
  #didWatchFailToOpen = false;

  constructor(selection: Selection, watchTimeoutMs: number) {
    const { query, fieldSelector } = selection;
    const { labelSelector } = query;
    this.#selection = selection;
    this.#selectors = { ...(labelSelector && { labelSelector }), ...(fieldSelector && { fieldSelector }) };
    this.#watchTimeoutMs = watchTimeoutMs;
  }

  /** A consistent list. The server prepares each page while the caller handles the one before. */
  async *list(signal: AbortSignal, retry: Retry = (request) => request()): AsyncIterable<Page> {
    const { resource } = this.#selection.query;
    const [apiVersion, kind] = [apiVersionOf(resource), resource.kind];
    const tokens = new Set<string>();
    const buffer = new ReplyBuffer();
    let token: string | undefined;
    let ahead: Promise<PageReply> | undefined;
    const takePage = (): Promise<PageReply> => {
      const page = ahead ?? this.#page(token, buffer, signal);
      ahead = undefined;
      return page;
    };
    do {
      const { metadata, items, texts } = await retry(takePage);
      token = metadata.continue;
      if (token ? tokens.has(token) : metadata.remainingItemCount) throw brokenPaging();
      if (token) {
        tokens.add(token);
        ahead = this.#page(token, buffer, signal);
        ahead.catch(() => {});
      }
      await yieldToEventLoop();
      const objects = items ?? [];
      // The items of a built-in kind's list lack these, though its watch events have them.
      for (const object of objects) {
        object.apiVersion ??= apiVersion;
        object.kind ??= kind;
      }
      yield { version: metadata.resourceVersion ?? "", objects, texts };
    } while (token);
  }

  /**
   * The version that a consistent list would have now. The field selector stays, since RBAC may grant one name alone.
   * The label selector goes, since the server might read the whole collection to find one match.
   */
  async currentVersion(signal: AbortSignal): Promise<string> {
    const { client, path, fieldSelector } = this.#selection;
    const query = { ...(fieldSelector && { fieldSelector }), limit: "1" };
    const request = { query, silenceMs: promptReplyMs(this.#watchTimeoutMs), signal };
    return readAs(checkPage, await client.request(path, request)).metadata.resourceVersion ?? "";
  }

  /**
   * Starts a watch, and resolves once it can be taken to be open. A buffering proxy holds a watch's headers back until
   * its first event, but passes a refusal on at once, so a second without a refusal counts as acceptance. After a watch
   * has failed to open, the next watch must be answered, so it is made brief enough to wait for.
   */
  async start(version: string, signal: AbortSignal): Promise<{ readonly accepted: Promise<Batches> }> {
    const needsProof = this.#didWatchFailToOpen;
    const sent = deferred<void>();
    const accepted = this.watch(version, signal, needsProof ? BRIEF_WATCH_MS : this.#watchTimeoutMs, sent.resolve);
    accepted.then(
      () => {
        this.#didWatchFailToOpen = false;
      },
      () => {
        this.#didWatchFailToOpen ||= !signal.aborted;
      },
    );
    await Promise.race([sent.promise, accepted]);
    if (needsProof || (await settledWithin(BRIEF_WATCH_MS, accepted))) await accepted;
    return { accepted };
  }

  /** Resolves once the server has accepted the watch. */
  async watch(version: string, signal: AbortSignal, timeoutMs: number, onSent?: () => void): Promise<Batches> {
    const { client, path } = this.#selection;
    const seconds = Math.ceil(timeoutMs / 1000);
    const query = {
      ...this.#selectors,
      ...(version && { resourceVersion: version }),
      watch: "true",
      allowWatchBookmarks: "true",
      timeoutSeconds: String(seconds),
    };
    // The server ends even a quiet watch on time, so a longer silence means a dead connection.
    const silenceMs = seconds * 1000 + promptReplyMs(this.#watchTimeoutMs) / 2;
    return this.#events(await client.open(path, { query, silenceMs, onSent, signal }));
  }

  async #page(token: string | undefined, buffer: ReplyBuffer, signal: AbortSignal): Promise<PageReply> {
    const { client, path } = this.#selection;
    const query = { ...this.#selectors, limit: String(this.#pageSize), ...(token && { continue: token }) };
    const silenceMs = Math.max(this.#watchTimeoutMs, 15_000);
    try {
      const reply = await client.open(path, { query, silenceMs, compressed: true, signal });
      const parsed = parseObjects(await buffer.read(reply, MAX_REPLY_LENGTH), "items", this.#selection.query);
      return { ...readAs(checkPage, parsed.reply), texts: parsed.texts };
    } catch (error) {
      // The list took longer than the server keeps its history, so the next list uses larger pages.
      if (token && statusOf(error) === 410) this.#pageSize = Math.min(this.#pageSize * 8, MAX_PAGE_SIZE);
      if (!(error instanceof ApiError && error.reason === REPLY_TOO_LARGE) || this.#pageSize === 1) throw error;
      this.#pageSize = Math.ceil(this.#pageSize / 8);
      return await this.#page(token, buffer, signal);
    }
  }

  /** Every event before a bad line or an ERROR is passed on first. */
  async *#events(reply: Reply): Batches {
    let unfinished: Buffer[] = [];
    let unfinishedBytes = 0;
    for await (const chunk of reply) {
      const events: WatchEvent[] = [];
      let start = 0;
      try {
        for (let end = chunk.indexOf(LINE_BREAK); end >= 0; end = chunk.indexOf(LINE_BREAK, start)) {
          let line = chunk.subarray(start, end);
          start = end + 1;
          if (unfinishedBytes > 0) [line, unfinished, unfinishedBytes] = [Buffer.concat([...unfinished, line]), [], 0];
          if (line.length > 0) events.push(this.#eventOf(line));
        }
      } finally {
        if (events.length > 0) yield events;
      }
      if (start < chunk.length) unfinished.push(chunk.subarray(start));
      unfinishedBytes += chunk.length - start;
      if (unfinishedBytes > MAX_REPLY_LENGTH) throw new ApiError("a watch event is too large", {});
    }
    // A last line may lack its line break. If it is not a whole event, this throws.
    if (unfinishedBytes > 0) yield [this.#eventOf(Buffer.concat(unfinished))];
  }

  #eventOf(line: Buffer): WatchEvent {
    const { reply, texts } = parseObjects(line, "object", this.#selection.query);
    const event = readAs(checkEvent, reply);
    if (event.type === "ERROR") throw refusal(event.object);
    return Object.assign(event, { text: texts[0] });
  }
}

function readAs<Value>(check: (value: unknown) => Value, reply: unknown): Value {
  try {
    return check(reply);
  } catch (cause) {
    if (isFailureStatus(reply)) throw refusal(reply);
    const remedy = "check the server's address, and any proxy in between";
    throw new ApiError(`the API server's reply is malformed: ${messageOf(cause)}`, { remedy, cause });
  }
}

function brokenPaging(): ApiError {
  const remedy = "let any proxy in between pass `continue` on, in the query and in the reply, and cache nothing";
  return new ApiError("a page of the list does not lead on to the rest", { remedy });
}

/** Versions are opaque on some servers, so two versions are compared only if both are numbers. */
export function isOlder(version: string, than: string): boolean {
  return /^\d+$/.test(version) && /^\d+$/.test(than) && BigInt(version) < BigInt(than);
}
