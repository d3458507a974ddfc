import { LRUCache } from "lru-cache";
import { CommandError, messageOf, StaleError } from "../../api/errors.ts";
import { type TopicInfo, topicsReplySchema } from "../../api/operations.ts";
import { STALE_ADVICE, type StaleReason } from "../../api/status.ts";
import { type Claim, Glob } from "../../api/workspaces.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { NatsTransport } from "../../internal/nats/subscribe/nats-transport.ts";
import { ANSWER_TIMEOUT_MS, readAnswer } from "../../internal/remote/questions.ts";
import { hasFailedAs, type Reply, type Route, type Transport } from "../../internal/remote/transport.ts";
import { DecodedChange, type Page, readPage } from "../../internal/remote/watch/page.ts";
import { FailureLog } from "../../internal/runtime/telemetry.ts";
import { Refusal } from "./http/refusal.ts";

/** However many callers need one of the leaders' lists, it is asked for once in this time. */
const LISTS = { max: 10_000, ttl: 1_000 };
const EVERY_WORKSPACE = new Glob("**");
const WITHOUT_RECORDS: readonly (StaleReason | undefined)[] = ["not-served", "not-installed"];

interface ListedSource {
  readonly source: string;
  readonly claim: Claim;
}

/** What the gateway asks of the bus, beside the pages of its mirrors. Each call rejects with an error that a caller may read. */
export class Leaders {
  readonly transport: Transport;
  readonly #failureLog: FailureLog;
  readonly #sources: (key: string) => Promise<ListedSource[]>;
  /** The topics of a cluster or kcp workspace. */
  readonly topics = cached((workspace) => this.#topicsOf({ to: "topics", workspace }));
  readonly sourceTopics = cached((source) => this.#topicsOf({ to: "topics", workspace: EVERY_WORKSPACE, source }));
  /** By topic, the workspaces of a source that hold a record. */
  readonly workspacesByTopic = cached((source) => this.#workspacesByTopic(source));

  constructor(link: Link) {
    this.transport = new NatsTransport(link);
    this.#failureLog = new FailureLog(link.log, "asking the bus");
    this.#sources = cached(() => this.#asking(() => new LeaseBucket(link).list()));
  }

  sources(): Promise<ListedSource[]> {
    return this.#sources("all");
  }

  async sourcesOf(glob: Glob): Promise<string[]> {
    return (await this.sources()).filter(({ claim }) => glob.reaches(claim)).map(({ source }) => source);
  }

  async request(route: Route, body: string, timeoutMs = ANSWER_TIMEOUT_MS): Promise<Reply> {
    const { maxPayload } = this.transport;
    if (Buffer.byteLength(body) > maxPayload) throw new Refusal("too-large", `NATS takes at most ${maxPayload} bytes`);
    return this.#asking(() => this.transport.request(route, body, { timeoutMs }));
  }

  /** 503 says that no leader got the request, so that a caller may safely send a write again. */
  async #asking<Answer>(ask: () => Promise<Answer>): Promise<Answer> {
    const reason = "unanswered";
    if (this.transport.outage) throw new Refusal("unavailable", "the gateway cannot reach NATS", { reason });
    try {
      return await ask();
    } catch (error) {
      if (hasFailedAs("unsent", error)) throw new Refusal("unavailable", STALE_ADVICE[reason], { reason });
      if (hasFailedAs("timeout", error))
        throw new Refusal("unavailable", "no leader answered in time", { reason, status: 504 });
      this.#failureLog.report(messageOf(error));
      if (hasFailedAs("denied", error))
        throw new Refusal("forbidden", "NATS does not permit the gateway this; its log says more");
      throw new Refusal("unavailable", "the gateway got no answer; its log says why", { reason, status: 504 });
    }
  }

  async #topicsOf(route: Route): Promise<TopicInfo[]> {
    const reply = await this.request(route, "{}");
    try {
      return readAnswer(reply, topicsReplySchema).topics;
    } catch (error) {
      throw new CommandError("unavailable", messageOf(error));
    }
  }

  async #workspacesByTopic(source: string): Promise<Map<string, string[]>> {
    const byTopic = new Map<string, string[]>();
    for (const { name } of await this.sourceTopics(source)) {
      byTopic.set(name, await this.#workspacesOf(source, name));
    }
    return byTopic;
  }

  /** A source is stale while any one workspace is past its quota, so the names count as long as its leader gives any. */
  async #workspacesOf(source: string, topic: string): Promise<string[]> {
    const route: Route = { to: "watch", workspace: EVERY_WORKSPACE, source, topic };
    const byKey = new Map<string, string>();
    let page: Page | undefined;
    do {
      const body = JSON.stringify({ onePerWorkspace: true, waitMs: 0, cursor: page?.cursor });
      page = readPage((await this.request(route, body)).data);
      if (page.reset) byKey.clear();
      for (const { key, gone, workspace } of page.lines.map((line) => new DecodedChange(topic, line))) {
        if (gone) byKey.delete(key);
        else byKey.set(key, workspace);
      }
    } while (page.state !== "synced" && (page.lines.length > 0 || page.state === "replaying"));
    const { reason = "starting", version } = page;
    if (version !== undefined || WITHOUT_RECORDS.includes(reason)) return [...new Set(byKey.values())];
    throw new StaleError(reason, `cannot list the workspaces (${reason}): ${STALE_ADVICE[reason]}`);
  }
}

function cached<Value extends object>(load: (key: string) => Promise<Value>): (key: string) => Promise<Value> {
  const cache = new LRUCache<string, Value>({ ...LISTS, fetchMethod: load, ignoreFetchAbort: true });
  return (key) => cache.forceFetch(key);
}
