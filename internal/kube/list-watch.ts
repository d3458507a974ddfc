import { setImmediate as nextTurn } from "node:timers/promises";
import { z } from "zod";
import { checker } from "../../api/check.ts";
import { messageOf } from "../../api/errors.ts";
import type { Query } from "../runtime/source.ts";
import { type ApiClient, MAX_REPLY_LENGTH } from "./api-client.ts";
import { ApiError } from "./api-error.ts";
import { parseReply } from "./json.ts";
import { parseWithoutManagedFields } from "./managed-fields.ts";
import { REPLY_TOO_LARGE, type Reply, readWhole, refusal } from "./transport.ts";

/** As kubectl's. Larger pages outlive more garbage collections while they are read. */
const PAGE_SIZE = 500;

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
  metadata: z.object({ resourceVersion: z.string().optional(), continue: z.string().optional() }),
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
export type WatchEvent = Exclude<z.infer<typeof eventSchema>, { type: "ERROR" }>;

export interface Page {
  /** That of the whole list. Empty if the server gave none. */
  readonly version: string;
  readonly objects: readonly KubeObject[];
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

/** The list and watch requests of one collection. It holds no objects and never retries. */
export class ListWatch {
  readonly #selection: Selection;
  readonly #selectors: Record<string, string>;
  readonly #watchTimeoutMs: number;
  #pageSize = PAGE_SIZE;

  constructor(selection: Selection, watchTimeoutMs: number) {
    const { query, fieldSelector } = selection;
    const { labelSelector } = query;
    this.#selection = selection;
    this.#selectors = { ...(labelSelector && { labelSelector }), ...(fieldSelector && { fieldSelector }) };
    this.#watchTimeoutMs = watchTimeoutMs;
  }

  /** A consistent list. The server prepares each page while the caller handles the one before. */
  async *list(signal: AbortSignal): AsyncIterable<Page> {
    const { group, version, kind } = this.#selection.query.resource;
    const apiVersion = group === "" ? version : `${group}/${version}`;
    let next: Promise<z.infer<typeof pageSchema>> | undefined = this.#page(undefined, signal);
    while (next) {
      const { metadata, items }: z.infer<typeof pageSchema> = await next;
      next = metadata.continue ? this.#page(metadata.continue, signal) : undefined;
      next?.catch(() => {});
      await nextTurn();
      const objects = items ?? [];
      // The items of a built-in kind's list lack these, though its watch events have them.
      for (const object of objects) {
        object.apiVersion ??= apiVersion;
        object.kind ??= kind;
      }
      yield { version: metadata.resourceVersion ?? "", objects };
    }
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

  /** Resolves once the server has accepted the watch. Each item holds the events of one read from the network. */
  async watch(
    version: string,
    signal: AbortSignal,
    timeoutMs = this.#watchTimeoutMs,
  ): Promise<AsyncIterable<WatchEvent[]>> {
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
    const silenceMs = seconds * 1000 + promptReplyMs(timeoutMs) / 2;
    return this.#events(await client.open(path, { query, silenceMs, signal }));
  }

  async #page(token: string | undefined, signal: AbortSignal): Promise<z.infer<typeof pageSchema>> {
    const { client, path } = this.#selection;
    const query = { ...this.#selectors, limit: String(this.#pageSize), ...(token && { continue: token }) };
    const silenceMs = Math.max(this.#watchTimeoutMs, 15_000);
    try {
      const reply = await client.open(path, { query, silenceMs, signal });
      return readAs(checkPage, this.#parse(await readWhole(reply, MAX_REPLY_LENGTH)));
    } catch (error) {
      if (!(error instanceof ApiError && error.reason === REPLY_TOO_LARGE) || this.#pageSize === 1) throw error;
      this.#pageSize = Math.ceil(this.#pageSize / 8);
      return await this.#page(token, signal);
    }
  }

  /** Every event before a bad line or an ERROR is passed on first. */
  async *#events(reply: Reply): AsyncIterable<WatchEvent[]> {
    let unfinished = "";
    for await (const text of reply) {
      const events: WatchEvent[] = [];
      let start = 0;
      try {
        for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", start)) {
          const line = unfinished + text.slice(start, end);
          unfinished = "";
          start = end + 1;
          if (line === "") continue;
          const event = readAs(checkEvent, this.#parse(line));
          if (event.type === "ERROR") throw refusal(event.object);
          events.push(event);
        }
      } finally {
        if (events.length > 0) yield events;
      }
      unfinished += text.slice(start);
      if (unfinished.length > MAX_REPLY_LENGTH) throw new ApiError("a watch event is too large", {});
    }
  }

  #parse(text: string): unknown {
    const { exactIntegers, needsManagedFields } = this.#selection.query;
    return (needsManagedFields ? parseReply : parseWithoutManagedFields)(text, exactIntegers);
  }
}

function readAs<Value>(check: (value: unknown) => Value, reply: unknown): Value {
  try {
    return check(reply);
  } catch (cause) {
    throw new ApiError(`the API server's reply is malformed: ${messageOf(cause)}`, { cause });
  }
}

/** Versions are opaque on some servers; only two that are both numbers can be put in order. */
export function isOlder(version: string, than: string): boolean {
  return /^\d+$/.test(version) && /^\d+$/.test(than) && BigInt(version) < BigInt(than);
}
