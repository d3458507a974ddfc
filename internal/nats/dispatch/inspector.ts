import type { ConsumerInfo } from "@nats-io/jetstream";
import { keyOf, splitRecordKey } from "../../../api/addresses.ts";
import { orUndefined } from "../../../api/errors.ts";
import type { GroupReport, GroupSummary, GroupsRequest } from "../../../api/groups.ts";
import { GONE_DIGEST, MOVED_DIGEST } from "../../../api/messages.ts";
import { decodeToken } from "../../../api/subjects.ts";
import { formatOf } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices } from "../../async/index.ts";
import { type Selector, selectsWorkspace } from "../../runtime/feed.ts";
import { Filter } from "../../runtime/filter.ts";
import { selects } from "../../runtime/selection.ts";
import { Activity, older, type Unfinished } from "../../runtime/work/activity.ts";
import type { Job } from "../../runtime/work/work-queue.ts";
import type { Link } from "../connection/link.ts";
import { summaryOf } from "../groups/admin.ts";
import { finishedThrough } from "../groups/consumer.ts";
import type { Ledger, StoredMessage } from "../integrity/ledger.ts";
import { workspaceOf } from "../stream/consumer-list.ts";
import type { LedGroup } from "./led-groups.ts";
import { isAddressed, messagesOf } from "./stored-states.ts";

/** A count that takes a look at every record is used again for this long. */
const COUNT_MS = 1_000;
/** A filter has to parse each record, so it is tried on only so much of the start of a backlog. The rest counts as selected. */
const TESTED = { records: 100, bytes: 256 * 1024 };

type Jobs = ReadonlyMap<string, Readonly<Job>>;
const NO_JOBS: Jobs = new Map();

/** What a look through the ledger found of the records that have no job. */
interface Scan {
  /** By `performance.now()`. */
  readonly at: number;
  /** `first` is the first after this sequence. */
  readonly through: number;
  readonly first: Unfinished | undefined;
  /** Those that have not been delivered. */
  readonly count: number;
}

/** Makes a group's report, from its consumer, the leader's queue and the ledger. */
export class Inspector {
  readonly #link: Link;
  readonly #ledger: () => Ledger | undefined;
  /** By consumer. */
  readonly #scans = new Map<string, Scan>();

  constructor(link: Link, ledger: () => Ledger | undefined) {
    this.#link = link;
    this.#ledger = ledger;
  }

  /** Forgets every other consumer. */
  keepOnly(consumers: readonly ConsumerInfo[]): void {
    const names = new Set(consumers.map(({ name }) => name));
    for (const name of this.#scans.keys()) if (!names.has(name)) this.#scans.delete(name);
  }

  /** With `about`, it is undefined for a group that does not follow that record. */
  async reportOf(
    info: ConsumerInfo,
    led: LedGroup | undefined,
    about?: GroupsRequest["record"],
  ): Promise<GroupReport | undefined> {
    const summary = summaryOf(info);
    if (!summary) return undefined;
    const selector = led?.identity.selector ?? this.#selectorOf(info, summary);
    if (about && (about.topic !== selector.topic || !selectsWorkspace(selector, about.workspace))) return undefined;
    const ledger = this.#ledger();
    const { pending, unacknowledged, deliveredSequence: delivered } = summary;
    const [jobs, members] = [led?.group.queue.jobs ?? NO_JOBS, led?.group.members ?? []];
    const ids = about && ledger?.idsNamed(selector.topic, about.name);
    const named = about && latestOf(ledger, selector, about.workspace, ids ?? []);

    const finished = finishedThrough(info);
    const progress = { createdAt: Date.parse(info.created), delivered, finished, unacknowledged };
    const activity = new Activity(progress, about && (named ? keyOf(named) : ""));
    await eachInSlices([...jobs.values()], (job) => {
      const [workspace, id] = splitRecordKey(job.key);
      if (jobs.get(job.key) === job) activity.add(job, latestOf(ledger, selector, workspace, [id]));
    });
    const job = named && jobs.get(keyOf(named));
    const isUnselected = named?.record !== undefined && !job && !selects(selector, named.record);
    const record = named && { ...activity.standingOf(job, named), unselected: isUnselected || undefined };

    // A reader gets what is due before anything new. So while there is one, a message that has no job waits for its time.
    const hasReader = members.length > 0 || summary.idleMembers > 0;
    const through = hasReader || activity.unknown === 0 ? delivered : finished;
    const undelivered = Math.max(0, pending - activity.undelivered);
    const isWorthScan = ledger && (undelivered > 0 || through < delivered);
    const scan = isWorthScan ? await this.#scan(info, ledger, selector, jobs, through) : undefined;
    if (!scan) this.#scans.delete(info.name);
    const unread = { first: scan?.first, count: scan && isNarrowed(selector) ? scan.count : undelivered };
    const idleMembers = summary.idleMembers + (led?.group.idleMembers ?? 0);
    return { ...summary, idleMembers, ...activity.report(members, unread), record };
  }

  /** It goes by the consumer's filter, since whoever makes a consumer can put anything in its description. */
  #selectorOf(info: ConsumerInfo, { workspace, topic, filter, selectors }: GroupSummary): Selector {
    const tokens = filter.split(".").slice(4).map(decodeToken);
    const [category, name] = formatOf(topic).category ? tokens : [undefined, ...tokens];
    return {
      workspace: workspaceOf(this.#link, info) ?? new Glob(workspace),
      topic,
      category,
      name,
      // Long selectors are stored cut short. Every record then counts as selected.
      filter: selectors === undefined ? undefined : orUndefined(() => Filter.parse(topic, JSON.parse(selectors))),
    };
  }

  async #scan(info: ConsumerInfo, ledger: Ledger, selector: Selector, jobs: Jobs, through: number): Promise<Scan> {
    const isUnread = (stored: StoredMessage): boolean =>
      stored.sequence > through && isGiven(selector, stored) && !jobs.has(keyOf(stored));
    const isLeftOut = ({ record }: StoredMessage): boolean => record !== undefined && !selects(selector, record);
    const last = this.#scans.get(info.name);
    // The record may have changed since, and has then waited for longer than its message shows.
    const [workspace, id] = splitRecordKey(last?.first?.key ?? "");
    const lastFirst = last?.through === through ? latestOf(ledger, selector, workspace, [id]) : undefined;
    const known = lastFirst && isUnread(lastFirst) && !isLeftOut(lastFirst) ? last?.first : undefined;
    const isRecent = last?.through === through && performance.now() - last.at < COUNT_MS;
    if (last && (isNarrowed(selector) ? isRecent && (known || !last.first) : known)) return last;

    const isUndelivered = ({ sequence }: StoredMessage): boolean => sequence > info.delivered.stream_seq;
    const bySequence = (a: StoredMessage, b: StoredMessage): number => a.sequence - b.sequence;
    let [earliest, count] = [[] as StoredMessage[], 0];
    await eachInSlices(messagesOf(ledger, selector), (stored) => {
      if (!isUnread(stored)) return;
      if (isUndelivered(stored)) count++;
      if (earliest.push(stored) > 2 * TESTED.records) earliest = earliest.sort(bySequence).slice(0, TESTED.records + 1);
    });
    let first: Unfinished | undefined;
    let bytes = 0;
    for (const [index, stored] of earliest.sort(bySequence).entries()) {
      const isTested = selector.filter !== undefined && index < TESTED.records && bytes < TESTED.bytes;
      bytes += stored.bytes;
      if (isTested && isLeftOut(stored)) count -= Number(isUndelivered(stored));
      else first ??= { key: keyOf(stored), since: stored.storedAt };
    }
    const scan = { at: performance.now(), through, first: older(known, first), count };
    this.#scans.set(info.name, scan);
    return scan;
  }
}

/** Whether the consumer's own count includes messages that are not for the group. */
function isNarrowed({ workspace, filter }: Selector): boolean {
  return workspace instanceof Glob || filter !== undefined;
}

/** Whether the message is of a kind that the group is given. */
function isGiven(selector: Selector, { record, digest }: StoredMessage): boolean {
  return record !== undefined || digest === GONE_DIGEST || (digest === MOVED_DIGEST && selector.category !== undefined);
}

/** A move's gone counts only for a group that follows the category that was left. */
function latestOf(
  ledger: Ledger | undefined,
  selector: Selector,
  workspace: string,
  ids: readonly string[],
): StoredMessage | undefined {
  let latest: StoredMessage | undefined;
  for (const stored of ids.flatMap((id) => ledger?.messages(selector.topic, workspace, id) ?? [])) {
    const counts = isAddressed(selector, stored) && (stored.digest !== MOVED_DIGEST || selector.category !== undefined);
    if (counts && stored.sequence > (latest?.sequence ?? 0)) latest = stored;
  }
  return latest;
}
