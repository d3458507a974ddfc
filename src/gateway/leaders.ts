import { LRUCache } from "lru-cache";
import type { z } from "zod";
import { CommandError, messageOf, StaleError } from "../../api/errors.ts";
import { type GroupsReply, type GroupsRequest, groupsReplySchema } from "../../api/groups.ts";
import {
  type BriefReport,
  briefReportSchema,
  type ReportRequest,
  type SourceReport,
  sourceReportSchema,
  type TopicInfo,
  topicsReplySchema,
} from "../../api/operations.ts";
import { STALE_ADVICE, type StaleReason } from "../../api/status.ts";
import { type Claim, claimCovers, Glob } from "../../api/workspaces.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { NatsTransport } from "../../internal/nats/subscribe/nats-transport.ts";
import { ANSWER_TIMEOUT_MS, readAnswer } from "../../internal/remote/questions.ts";
import { hasFailedAs, type Reply, type Route } from "../../internal/remote/transport.ts";
import { DecodedChange, type Page, readPage } from "../../internal/remote/watch/page.ts";
import { FailureLog } from "../../internal/runtime/telemetry.ts";
import { Refusal } from "./http/refusal.ts";

/** However many callers need one of the leaders' lists, it is asked for once in this time. */
const LISTS = { max: 10_000, ttl: 1_000 };
/** A leader ends a page of groups after 2 s, and lists the consumers before that. */
const GROUPS_TIMEOUT_MS = 10_000;
export const EVERY_WORKSPACE = new Glob("**");
const WITHOUT_RECORDS: readonly (StaleReason | undefined)[] = ["not-served", "not-installed"];

type Kind = Route["to"] | "sources" | "report" | "groups";

interface ListedSource {
  readonly source: string;
  readonly claim: Claim;
}

/** What the gateway asks of the bus, beside the pages of its mirrors. Each call rejects with an error that a caller may read. */
export class Leaders {
  readonly transport: NatsTransport;
  readonly #link: Link;
  /** NATS may deny one kind of request and take the others, so a success ends the failure of its own kind alone. */
  readonly #failureLogs = new Map<Kind, FailureLog>();
  readonly #sources: (key: string) => Promise<ListedSource[]>;
  /** The topics of a cluster or kcp workspace. */
  readonly topics = cached((workspace) => this.#topicsOf({ to: "topics", workspace }));
  readonly sourceTopics = cached((source) => this.#topicsOf({ to: "topics", workspace: EVERY_WORKSPACE, source }));
  /** By topic, the workspaces of a source that hold a record. */
  readonly workspacesByTopic = cached((source) => this.#workspacesByTopic(source));

  constructor(link: Link) {
    this.transport = new NatsTransport(link);
    this.#link = link;
    this.#sources = cached(() => this.#asking("sources", () => new LeaseBucket(link).list()));
  }

  /** The sources that a workspace is in, or that a glob reaches. */
  async sourcesOf(workspace: string | Glob): Promise<ListedSource[]> {
    return (await this.#sources("all")).filter(({ claim }) =>
      workspace instanceof Glob ? workspace.reaches(claim) : claimCovers(claim, workspace),
    );
  }

  report(source: string, request: ReportRequest): Promise<SourceReport | BriefReport> {
    const schema = request.brief ? briefReportSchema : sourceReportSchema;
    return this.#ask<SourceReport | BriefReport>("report", this.#link.subjects.sourceReport(source), request, schema);
  }

  groups(of: { workspace: string } | { source: string }, request: GroupsRequest): Promise<GroupsReply> {
    const subject =
      "source" in of ? this.#link.subjects.sourceGroups(of.source) : this.#link.subjects.groups(of.workspace);
    return this.#ask("groups", subject, request, groupsReplySchema);
  }

  async request(route: Route, body: string, timeoutMs = ANSWER_TIMEOUT_MS): Promise<Reply> {
    const { maxPayload } = this.transport;
    if (Buffer.byteLength(body) > maxPayload) throw new Refusal("too-large", `NATS takes at most ${maxPayload} bytes`);
    return this.#asking(route.to, () => this.transport.request(route, body, { timeoutMs }));
  }

  /** 503 says that no leader got the request, so that a caller may safely send a write again. */
  async #asking<Answer>(kind: Kind, ask: () => Promise<Answer>): Promise<Answer> {
    const reason = "unanswered";
    if (this.transport.outage) throw new Refusal("unavailable", "the gateway cannot reach NATS", { reason });
    const failures =
      this.#failureLogs.get(kind) ?? new FailureLog(this.transport.log.child({ request: kind }), "asking the bus");
    this.#failureLogs.set(kind, failures);
    try {
      const answer = await ask();
      failures.clear();
      return answer;
    } catch (error) {
      if (hasFailedAs("unsent", error)) throw new Refusal("unavailable", STALE_ADVICE[reason], { reason });
      if (hasFailedAs("timeout", error))
        throw new Refusal("unavailable", "no leader answered in time", { reason, status: 504 });
      // A gateway that stops ends the requests that leaders hold for it, which is no failure.
      if (!this.#link.connection.isClosed()) failures.report(messageOf(error));
      if (hasFailedAs("denied", error))
        throw new Refusal("forbidden", "NATS does not permit the gateway this; its log says more");
      throw new Refusal("unavailable", "the gateway got no answer; its log says why", { reason, status: 504 });
    }
  }

  async #ask<Answer>(kind: Kind, subject: string, body: object, schema: z.ZodType<Answer>): Promise<Answer> {
    const timeoutMs = kind === "groups" ? GROUPS_TIMEOUT_MS : ANSWER_TIMEOUT_MS;
    const reply = await this.#asking(kind, () =>
      this.transport.requestOn(subject, JSON.stringify(body), { timeoutMs }),
    );
    return answerIn(reply, schema);
  }

  async #topicsOf(route: Route): Promise<TopicInfo[]> {
    return answerIn(await this.request(route, "{}"), topicsReplySchema).topics;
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

/** The gateway has checked the request, so one that the leader turns down may work later. */
function answerIn<Answer>(reply: Reply, schema: z.ZodType<Answer>): Answer {
  try {
    return readAnswer(reply, schema);
  } catch (error) {
    throw new CommandError("unavailable", messageOf(error));
  }
}

function cached<Value extends object>(load: (key: string) => Promise<Value>): (key: string) => Promise<Value> {
  const cache = new LRUCache<string, Value>({ ...LISTS, fetchMethod: load, ignoreFetchAbort: true });
  return (key) => cache.forceFetch(key);
}
