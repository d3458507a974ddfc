import type { ConsumerInfo } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { checker } from "../../../api/check.ts";
import { messageOf } from "../../../api/errors.ts";
import {
  type GroupReport,
  type GroupsReply,
  type GroupsRequest,
  groupsRequestSchema,
  MAX_LISTED,
} from "../../../api/groups.ts";
import type { Refusal } from "../../../api/operations.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { eachInSlices, pacedRun, TimeSlice } from "../../async/index.ts";
import { FairPool } from "../../runtime/fair-pool.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import { ordered } from "../../runtime/work/activity.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import { ID_LENGTH } from "../groups/consumer.ts";
import { metadataOf } from "../groups/metadata.ts";
import { answerRequests } from "../requests/answer.ts";
import { ownWorkspaceLanes, sourceLane } from "../requests/lanes.ts";
import { ADMIN_REQUESTS } from "../requests/limits.ts";
import { listConsumers, workspaceOf } from "../stream/consumer-list.ts";
import { GroupMetrics, type Measure } from "./group-metrics.ts";
import { Inspector } from "./inspector.ts";
import type { LedGroup, LedGroups } from "./led-groups.ts";

const BODY_LIMITS = { bytes: 4_096, depth: 3 };
/** A page ends once it has this many bytes, and no one report has more. */
const PAGE_BYTES = 128 * 1024;
/** It also ends after this time, so that it comes before its requester gives up. */
const PAGE_MS = 2_000;

const checkRequest = checker(groupsRequestSchema);

interface Listing {
  /** By workspace, and with all of this source's under `undefined`. They are in the order of their names. */
  readonly consumers: ReadonlyMap<string | undefined, readonly ConsumerInfo[]>;
  /** By the name of its consumer. */
  readonly led: ReadonlyMap<string | undefined, LedGroup>;
}

/** Tells how one source's groups are doing, to whoever asks and as metrics, for as long as the lease is held. */
export class Reports {
  readonly #link: Link;
  readonly #served: ServedSource;
  readonly #groups: LedGroups;
  readonly #inspector: Inspector;
  readonly #metrics: GroupMetrics;
  readonly #list: () => Promise<Listing>;
  readonly #survey: () => Promise<void>;
  readonly #pool = new FairPool(1);
  readonly #slice = new TimeSlice();
  #toSurvey: readonly ConsumerInfo[] = [];

  constructor(link: Link, served: ServedSource, lease: Lease, groups: LedGroups) {
    const { signal } = lease;
    const { subjects } = link;
    const { telemetry, source } = served;
    this.#link = link;
    this.#served = served;
    this.#groups = groups;
    this.#inspector = new Inspector(link, () => groups.term?.ledger);
    this.#metrics = new GroupMetrics(telemetry, signal);
    this.#list = pacedRun(async () => this.#sort((await listConsumers(link)).consumers), signal);
    this.#survey = pacedRun(() => this.#meter(signal), signal);

    const serve = (subject: string, laneOf: (request: Msg) => string | undefined, isOfSource: boolean): void =>
      answerRequests(link, subject, signal, {
        limits: ADMIN_REQUESTS,
        lease,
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
    const { consumers, led } = await this.#sort(this.#toSurvey);
    const [own, measures] = [consumers.get(undefined) ?? [], [] as Measure[]];
    for (const info of own) {
      if (signal.aborted) return;
      const report = await this.#reportOf("", info, led.get(info.name));
      if (!report) continue;
      const { id, group, topic, lag, oldest, counts } = report;
      const owner = workspaceOf(this.#link, info);
      measures.push({ id, group, topic, owner, lag, ageMs: oldest?.ageMs ?? 0, failing: counts.failing });
    }
    this.#metrics.set(measures);
    this.#inspector.keepOnly(own);
  }

  async #page({ subject, data }: Msg, lane: string, isOfSource: boolean): Promise<GroupsReply> {
    const { after = "", record } = data.length === 0 ? {} : decodeBody(data, BODY_LIMITS, checkRequest);
    const { consumers, led } = await this.#list();
    const most = Math.min(PAGE_BYTES, this.#link.maxPayload / 4);
    const deadline = performance.now() + PAGE_MS;
    const groups: GroupReport[] = [];
    let bytes = 0;
    let last: string | undefined;
    for (const info of consumers.get(isOfSource ? undefined : this.#link.subjects.addressee(subject)) ?? []) {
      const id = info.name.slice(0, ID_LENGTH);
      if (id <= after) continue;
      // The rest of a consumer's name is a secret, so a page ends between ids, unless made-up names would overfill it.
      const isFull = id === last ? bytes >= 2 * most : bytes >= most || performance.now() > deadline;
      if (isFull && last !== undefined) return { groups, next: last };
      last = id;
      const report = await this.#reportOf(lane, info, led.get(info.name), record);
      if (!report) continue;
      const [fitted, size] = shortened(report, most);
      groups.push(fitted);
      bytes += size;
    }
    return { groups };
  }

  /** Lanes take turns, and all of them together yield to the event loop after each time slice. */
  #reportOf(
    lane: string,
    info: ConsumerInfo,
    led: LedGroup | undefined,
    record?: GroupsRequest["record"],
  ): Promise<GroupReport | undefined> {
    return this.#pool.run(lane, async () => {
      if (this.#slice.isOver) await this.#slice.next();
      return this.#inspector.reportOf(info, led, record);
    });
  }

  async #sort(all: readonly ConsumerInfo[]): Promise<Listing> {
    const { source } = this.#served;
    const consumers = new Map<string | undefined, ConsumerInfo[]>();
    await eachInSlices(
      all.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
      (info) => {
        const [metadata, workspace] = [metadataOf(info), workspaceOf(this.#link, info)];
        if (!metadata || !(workspace === undefined ? metadata.source === source.name : source.owns(workspace))) return;
        for (const key of new Set([workspace, undefined]))
          if (!consumers.get(key)?.push(info)) consumers.set(key, [info]);
      },
    );
    return { consumers, led: new Map(Array.from(this.#groups.all(), (led) => [led.place.consumer?.name, led])) };
  }
}

/** Shortens the lists until the report has no more than so many bytes, and gives its size too. */
function shortened(report: GroupReport, most: number): [GroupReport, bytes: number] {
  for (let length = MAX_LISTED; ; length >>= 1) {
    const fitted = ordered(report, length);
    const bytes = Buffer.byteLength(JSON.stringify(fitted));
    if (bytes <= most || length === 0) return [fitted, bytes];
  }
}

function refusalOf(error: string): Refusal {
  return { error };
}
