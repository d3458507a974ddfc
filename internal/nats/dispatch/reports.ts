import type { ConsumerInfo } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { keyOf } from "../../../api/addresses.ts";
import { checker } from "../../../api/check.ts";
import { messageOf } from "../../../api/errors.ts";
import { type GroupReport, type GroupSummary, type GroupsReply, groupsRequestSchema } from "../../../api/groups.ts";
import type { Refusal } from "../../../api/operations.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { decodeToken } from "../../../api/subjects.ts";
import { TOPIC_FORMATS } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices, pacedRun } from "../../async/index.ts";
import { FairPool } from "../../runtime/fair-pool.ts";
import type { Selector } from "../../runtime/feed.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric, Sample } from "../../runtime/telemetry.ts";
import { activityOf } from "../../runtime/work/activity.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import { summaryOf } from "../groups/admin.ts";
import { finishedThrough, ID_LENGTH } from "../groups/consumer.ts";
import { metadataOf } from "../groups/metadata.ts";
import type { StoredMessage } from "../integrity/ledger.ts";
import { answerRequests } from "../requests/answer.ts";
import { ownWorkspaceLanes, sourceLane } from "../requests/lanes.ts";
import { ADMIN_REQUESTS } from "../requests/limits.ts";
import { listConsumers, workspaceOf } from "../stream/consumer-list.ts";
import type { LedGroup, LedGroups } from "./led-groups.ts";
import { firstAfter } from "./stored-states.ts";

const LAG: Metric = { name: "contractbus_group_lag_records", help: "Records that a group has not finished." };
const OLDEST: Metric = {
  name: "contractbus_group_oldest_seconds",
  help: "How long a group's oldest unfinished record has been unfinished.",
};
const FAILING: Metric = {
  name: "contractbus_group_failing_records",
  help: "Records whose last attempt in a group failed.",
};

/** Only so many groups have metrics, those that are furthest behind, so that no tenant can add series without bound. */
export const METERED_GROUPS = 20;
const BODY_LIMITS = { bytes: 4_096, depth: 2 };
const PAGE_BYTES = 128 * 1024;

const checkRequest = checker(groupsRequestSchema);

/** Tells how one source's groups are doing, to whoever asks and as metrics, for as long as the lease is held. */
export class Reports {
  readonly #link: Link;
  readonly #served: ServedSource;
  readonly #groups: LedGroups;
  /** By workspace, and with all of this source's under `undefined`. They are in the order of their names. */
  readonly #list: () => Promise<Map<string | undefined, ConsumerInfo[]>>;
  readonly #survey: () => Promise<void>;
  readonly #pool = new FairPool(1);
  /** By consumer: its first unread message, which is looked for again only once it has been read or replaced. */
  #unread = new Map<string, { readonly stored: StoredMessage; readonly sequence: number }>();
  #toSurvey: readonly ConsumerInfo[] = [];
  #metered: readonly GroupReport[] = [];

  constructor(link: Link, served: ServedSource, lease: Lease, groups: LedGroups) {
    const { signal } = lease;
    const { subjects } = link;
    const { telemetry, source } = served;
    this.#link = link;
    this.#served = served;
    this.#groups = groups;
    this.#list = pacedRun(async () => this.#sort((await listConsumers(link)).consumers), signal);
    this.#survey = pacedRun(() => this.#meter(signal), signal);
    const gauge = (metric: Metric, read: (report: GroupReport) => number): void =>
      telemetry.gauge(metric, () => this.#metered.map((each): Sample => [labelsOf(each), read(each)]), signal);
    gauge(LAG, ({ lag }) => lag);
    gauge(OLDEST, ({ oldest }) => (oldest?.ageMs ?? 0) / 1_000);
    gauge(FAILING, ({ counts }) => counts.failing);

    const serve = (subject: string, laneOf: (request: Msg) => string | undefined, isOfSource: boolean): void =>
      answerRequests(link, subject, signal, {
        limits: ADMIN_REQUESTS,
        laneOf: (request) => (lease.isHeld() ? laneOf(request) : undefined),
        answer: async (request, lane) => ({
          body: await this.#page(request, lane, isOfSource).catch((error) => refusalOf(natsProblem(error))),
        }),
        refusal: (cause) => ({ body: refusalOf(cause) }),
      });
    serve(subjects.groups(), ownWorkspaceLanes(link, served), false);
    serve(subjects.sourceGroups(source.name), sourceLane(source.name), true);
  }

  /** Brings the metrics up to date with a new list of the bus's groups. */
  survey(consumers: readonly ConsumerInfo[]): void {
    this.#toSurvey = consumers;
    this.#survey().catch((error) => this.#link.log.debug({ cause: messageOf(error) }, "could not measure the groups"));
  }

  async #meter(signal: AbortSignal): Promise<void> {
    const own = (await this.#sort(this.#toSurvey)).get(undefined) ?? [];
    const [led, reports] = [this.#led(), [] as GroupReport[]];
    for (const info of own) {
      const report = signal.aborted
        ? undefined
        : await this.#pool.run("", () => this.#reportOf(info, led.get(info.name)));
      if (report) reports.push({ ...report, members: [], held: [], failing: [] });
    }
    const age = ({ oldest }: GroupReport): number => oldest?.ageMs ?? 0;
    this.#metered = reports
      .sort((a, b) => age(b) - age(a) || b.counts.failing - a.counts.failing)
      .slice(0, METERED_GROUPS);
    const names = new Set(own.map(({ name }) => name));
    this.#unread = new Map([...this.#unread].filter(([name]) => names.has(name)));
  }

  async #page({ subject, data }: Msg, lane: string, isOfSource: boolean): Promise<GroupsReply> {
    const { after = "", name } = data.length === 0 ? {} : decodeBody(data, BODY_LIMITS, checkRequest);
    const consumers = (await this.#list()).get(isOfSource ? undefined : this.#link.subjects.addressee(subject)) ?? [];
    const [led, groups] = [this.#led(), [] as GroupReport[]];
    let left = Math.min(PAGE_BYTES, this.#link.maxPayload / 2);
    for (const info of consumers) {
      // The rest of a consumer's name is a secret, so a page ends only between ids.
      const [id, last] = [info.name.slice(0, ID_LENGTH), groups.at(-1)?.id];
      if (id <= after) continue;
      if (left <= 0 && id !== last) return { groups, next: last };
      const report = await this.#pool.run(lane, () => this.#reportOf(info, led.get(info.name), name));
      if (report) groups.push(report);
      left -= JSON.stringify(report ?? "").length;
    }
    return { groups };
  }

  async #sort(consumers: readonly ConsumerInfo[]): Promise<Map<string | undefined, ConsumerInfo[]>> {
    const { source } = this.#served;
    const sorted = new Map<string | undefined, ConsumerInfo[]>();
    await eachInSlices(
      consumers.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
      (info) => {
        const [metadata, workspace] = [metadataOf(info), workspaceOf(this.#link, info)];
        if (!metadata || !(workspace === undefined ? metadata.source === source.name : source.owns(workspace))) return;
        for (const key of new Set([workspace, undefined])) if (!sorted.get(key)?.push(info)) sorted.set(key, [info]);
      },
    );
    return sorted;
  }

  /** By the name of its consumer. */
  #led(): Map<string | undefined, LedGroup> {
    return new Map(Array.from(this.#groups.all(), (led) => [led.place.consumer?.name, led]));
  }

  async #reportOf(info: ConsumerInfo, led: LedGroup | undefined, only?: string): Promise<GroupReport | undefined> {
    const summary = summaryOf(info);
    if (!summary) return undefined;
    const isRead = led?.reader?.signal.aborted === false && led.group.isDrained;
    const unfinished = summary.pending + summary.unacknowledged;
    const through = isRead ? summary.deliveredSequence : finishedThrough(info);
    const first =
      unfinished > 0 ? await this.#firstUnread(info.name, this.#selectorOf(info, summary), through) : undefined;
    const facts = {
      jobs: led?.group.queue.jobs.values() ?? [],
      members: led?.group.members ?? [],
      unfinished,
      unread: first && { key: keyOf(first), storedAt: first.storedAt },
    };
    return { ...summary, idleMembers: summary.idleMembers + (led?.group.idleMembers ?? 0), ...activityOf(facts, only) };
  }

  /** It is made from the consumer's filter, since whoever makes a consumer can put anything in its description. */
  #selectorOf(info: ConsumerInfo, { workspace, topic, filter }: GroupSummary): Selector {
    const tokens = filter.split(".").slice(4).map(decodeToken);
    const [category, name] = TOPIC_FORMATS[topic].category ? tokens : [undefined, ...tokens];
    return { workspace: workspaceOf(this.#link, info) ?? new Glob(workspace), topic, category, name };
  }

  async #firstUnread(consumer: string, selector: Selector, through: number): Promise<StoredMessage | undefined> {
    const ledger = this.#groups.term?.ledger;
    const { stored, sequence = 0 } = this.#unread.get(consumer) ?? {};
    if (stored && sequence > through && ledger?.find(stored)?.sequence === sequence) return stored;
    const first = ledger && (await firstAfter(ledger, selector, through));
    if (first) this.#unread.set(consumer, { stored: first, sequence: first.sequence });
    return first;
  }
}

function labelsOf({ id, group, topic }: GroupReport): Sample[0] {
  return { id, group: group.slice(0, 128), topic };
}

function refusalOf(error: string): Refusal {
  return { error };
}
