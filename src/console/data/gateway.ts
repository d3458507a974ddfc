import type * as z from "zod";
import { readJson } from "../../../api/check.ts";
import { messageOf, StaleError } from "../../../api/errors.ts";
import {
  type CallerReply,
  callerRefusalSchema,
  callerSchema,
  gatewayErrorSchema,
  namesSchema,
  type SignIn,
} from "../../../api/gateway.ts";
import { type GroupReport, groupsReplySchema, type NamedRecord } from "../../../api/groups.ts";
import {
  type BriefReport,
  briefReportSchema,
  type Explanation,
  explanationSchema,
  type TopicInfo,
  topicsReplySchema,
} from "../../../api/operations.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { Glob } from "../../../api/workspaces.ts";
import { childController } from "../../../internal/async/index.ts";
import { gatewayAt, networkFailure, readBody } from "../../../internal/remote/http/exchange.ts";
import { HttpTransport } from "../../../internal/remote/http/http-transport.ts";
import { authorization } from "../../../internal/remote/http/token.ts";
import { pathOf, sourcesPath } from "../../../internal/remote/http/urls.ts";
import { textOf } from "../../../internal/remote/watch/page.ts";
import { watchFeed } from "../../../internal/remote/watch/watch-feed.ts";
import type { Feed } from "../../../internal/runtime/feed.ts";
import { mergeTopics } from "../../../internal/runtime/merge-topics.ts";
import { Telemetry } from "../../../internal/runtime/telemetry.ts";
import { TWO_CONNECTIONS } from "./http.ts";
import type { Login } from "./login.ts";

/** The gateway that served this page, with any prefix of a proxy, and no slash at its end. */
export const GATEWAY_URL = new URL(".", location.href).href.slice(0, -1);

/** The gateway gives a leader 3 s, and may have to review the token first. */
const TIMEOUT_MS = 8_000;

export type Identity =
  | { readonly type: "known"; readonly caller: CallerReply; readonly feed: Feed }
  | { readonly type: "unknown"; readonly signIn: SignIn };

/** What the console asks of the gateway, under one login. A call that fails rejects with an error for the user to read. */
export class Gateway {
  readonly login: Login | undefined;
  #feed: Feed | undefined;

  constructor(login: Login | undefined) {
    this.login = login;
  }

  async identify(signal?: AbortSignal): Promise<Identity> {
    const reply = await this.#send(`/v1/caller${this.#clusterQuery}`, undefined, signal);
    const signIn = [400, 401, 403].includes(reply.status) && readJson(callerRefusalSchema, reply.text);
    if (signIn && signIn.auth !== "none") return { type: "unknown", signIn };
    const caller = answerOf(reply, callerSchema);
    this.#feed ??= watchFeed(
      await HttpTransport.open([GATEWAY_URL], this.login?.token, TWO_CONNECTIONS, new Telemetry().log),
    );
    return { type: "known", caller, feed: this.#feed };
  }

  async workspaces(signal: AbortSignal): Promise<string[]> {
    return (await this.#ask(`/v1/workspaces${this.#clusterQuery}`, undefined, namesSchema, signal)).items;
  }

  async topics(workspace: string | Glob, signal: AbortSignal): Promise<TopicInfo[]> {
    const sources =
      workspace instanceof Glob
        ? (await this.#ask(sourcesPath(workspace), undefined, namesSchema, signal)).items
        : [undefined];
    // One source without a leader must not hide the topics of the others.
    const replies = await Promise.allSettled(
      sources.map((source) => this.#ask(pathOf({ to: "topics", workspace, source }), {}, topicsReplySchema, signal)),
    );
    const topics = replies.flatMap((reply) => (reply.status === "fulfilled" ? reply.value.topics : []));
    if (topics.length > 0) return mergeTopics(topics);
    throw replies.find((reply) => reply.status === "rejected")?.reason ?? unanswered(STALE_ADVICE.unanswered);
  }

  explain({ workspace, topic, name }: NamedRecord, signal: AbortSignal): Promise<Explanation> {
    return this.#ask(pathOf({ to: "explain", workspace, topic }), { name }, explanationSchema, signal);
  }

  report(source: string, signal: AbortSignal): Promise<BriefReport> {
    return this.#ask(`/v1/sources/${encodeURIComponent(source)}/report`, { brief: true }, briefReportSchema, signal);
  }

  async groups(
    of: { source: string } | { workspace: string },
    signal: AbortSignal,
    record?: NamedRecord,
  ): Promise<GroupReport[]> {
    const path =
      "source" in of
        ? `/v1/sources/${encodeURIComponent(of.source)}/groups`
        : `/v1/groups/${encodeURIComponent(of.workspace)}`;
    const groups: GroupReport[] = [];
    let after: string | undefined;
    do {
      const page = await this.#ask(path, { after, record }, groupsReplySchema, signal);
      groups.push(...page.groups);
      after = page.next;
    } while (after !== undefined);
    return groups;
  }

  get #clusterQuery(): string {
    return this.login?.cluster ? `?cluster=${encodeURIComponent(this.login.cluster)}` : "";
  }

  async #ask<Answer>(path: string, body: object | undefined, schema: z.ZodType<Answer>, signal: AbortSignal) {
    return answerOf(await this.#send(path, body, signal), schema);
  }

  async #send(path: string, body: object | undefined, until: AbortSignal | undefined): Promise<Reply> {
    const headers = {
      ...(await authorization(this.login?.token)),
      ...(body && { "content-type": "application/json" }),
    };
    const exchange = childController(until);
    const { signal } = exchange;
    const giveUp = (): void => exchange.abort(unanswered(gatewayAt(GATEWAY_URL, "did not answer in time")));
    const timer = setTimeout(giveUp, TIMEOUT_MS);
    try {
      const request = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal } as const;
      const response = await TWO_CONNECTIONS.send(GATEWAY_URL + path, request);
      return { status: response.status, text: textOf(await readBody(response, giveUp)) };
    } catch (error) {
      throw signal.aborted ? signal.reason : unanswered(messageOf(networkFailure(GATEWAY_URL, error)));
    } finally {
      clearTimeout(timer);
      exchange.abort();
    }
  }
}

interface Reply {
  readonly status: number;
  readonly text: string;
}

function answerOf<Answer>({ status, text }: Reply, schema: z.ZodType<Answer>): Answer {
  const answer = status === 200 ? readJson(schema, text) : undefined;
  if (answer) return answer;
  const refusal = readJson(gatewayErrorSchema, text)?.error;
  if (refusal) {
    throw new StaleError(
      refusal.reason ?? (refusal.code === "forbidden" ? "forbidden" : "unanswered"),
      refusal.message,
    );
  }
  const problem = status < 400 ? "gave an answer that this page cannot read: reload it" : `answered ${status}`;
  throw unanswered(gatewayAt(GATEWAY_URL, problem));
}

function unanswered(message: string): StaleError {
  return new StaleError("unanswered", message);
}
