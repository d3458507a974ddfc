import type { ConsumerInfo } from "@nats-io/jetstream";
import { type Address, keyOf } from "../../../api/addresses.ts";
import { CommandError } from "../../../api/errors.ts";
import { MEMBER_TIMEOUT, WORK_LIMITS } from "../../../api/work.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices, every, type Rate, RateLimit } from "../../async/index.ts";
import type { GroupIdentity } from "../../remote/work/work-request.ts";
import { FairPool } from "../../runtime/fair-pool.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric } from "../../runtime/telemetry.ts";
import { Group, type Member } from "../../runtime/work/group.ts";
import { type Counts, noCounts, Usage } from "../../runtime/work/usage.ts";
import type { Link } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { Term } from "../publish/term.ts";
import { workspaceLane } from "../requests/lanes.ts";
import { RESERVE, WORKSPACES_AT_THEIR_LIMIT } from "../requests/shares.ts";
import { workspaceOf } from "../stream/consumer-list.ts";
import { Place, type PlaceSettings } from "./place.ts";
import { Reader } from "./reader.ts";

const MEMBERS: Metric = { name: "contractbus_group_members", help: "Members that ask this leader for work." };
const FAILURES: Metric = {
  name: "contractbus_group_failures_total",
  help: "Failed attempts of groups' members, by kind.",
};

/** Each pull is bounded by about `max_payload`, so this also bounds the bytes on their way to the leader. */
export const JETSTREAM_CALLS = 16;
/**
 * How often all groups together may ask about consumers that seem sound. On nats-server 2.9 each answer takes a scan of
 * the stream, during which the leader's writes wait.
 */
export const ROUTINE_CHECKS: Rate = { burst: 40, perSecond: 10 };
/** NATS may make the leader's writes wait while it creates a consumer. */
export const CREATIONS = 1;
const SCANS = 2;
const SWEEP_MS = 1_000;
/** A group with no member is kept this long, for the failures that it can tell of. */
const KEEP_FAILURES_MS = 3_600_000;
/** Stands for all globs where groups are kept by workspace. No workspace has this name. */
const GLOBS = "";

/** A group that this leader has in memory. */
export interface LedGroup {
  readonly identity: GroupIdentity;
  readonly group: Group;
  readonly place: Place;
  readonly usage: Usage;
  reader?: Reader;
  /** When it last had a reader, by `performance.now()`. */
  usedAt: number;
}

/** The groups of one source, for as long as its lease is held, and the limits on them. */
export class LedGroups {
  readonly #link: Link;
  readonly #served: ServedSource;
  readonly #lease: Lease;
  readonly #owner: { readonly leader: string; wake(member: Member): void };
  readonly #lastEpoch: string | undefined;
  readonly #since = performance.now();
  readonly #pools = { jetStream: new FairPool(JETSTREAM_CALLS), scans: new FairPool(SCANS) };
  readonly #creations = new FairPool(CREATIONS);
  readonly #routineChecks = new RateLimit(ROUTINE_CHECKS);
  readonly #byKey = new Map<string, LedGroup>();
  readonly #byWorkspace = new MultiMap<string, LedGroup>();
  readonly #totals = new Map<string, Counts>();
  readonly #countFailure: Record<"retried" | "terminal", () => void>;
  /** By lane: the groups that JetStream had at the last list, and those made since. */
  #stored = new Map<string, number>();
  /** As of the last sweep, and those who have joined since. */
  #members = 0;
  #term: Term | undefined;

  constructor(link: Link, served: ServedSource, lease: Lease, owner: { leader: string; wake(member: Member): void }) {
    const { telemetry } = served;
    const { signal } = lease;
    this.#link = link;
    this.#served = served;
    this.#lease = lease;
    this.#lastEpoch = lease.record.rosterEpoch;
    this.#owner = owner;
    this.#countFailure = {
      retried: telemetry.counter(FAILURES, { kind: "retried" }),
      terminal: telemetry.counter(FAILURES, { kind: "terminal" }),
    };
    telemetry.gauge(MEMBERS, () => this.#countMembers(), signal);
    void every(SWEEP_MS, () => this.#sweep(), { signal, waitFirst: true });
    signal.addEventListener("abort", () => {
      for (const { group } of this.#byKey.values()) group.close();
    });
  }

  /** The term that is under way, or that was last. */
  get term(): Term | undefined {
    return this.#term;
  }

  all(): Iterable<LedGroup> {
    return this.#byKey.values();
  }

  begin(term: Term): void {
    this.#term = term;
    for (const led of this.#byKey.values()) this.#review(led);
  }

  stored(address: Address): void {
    if (this.#byKey.size === 0) return;
    const key = keyOf(address);
    for (const workspace of [address.workspace, GLOBS])
      for (const { reader } of this.#byWorkspace.get(`${address.topic} ${workspace}`)) reader?.stored(address, key);
  }

  /** Counts the groups that JetStream has. */
  listed(consumers: readonly ConsumerInfo[]): void {
    this.#stored = new Map();
    for (const info of consumers) this.#countStored(this.#laneOf(workspaceOf(this.#link, info)));
  }

  /** Throws a CommandError if the group is not in memory, and there is no room for it. */
  open(identity: GroupIdentity): LedGroup {
    const key = keyOfGroup(identity);
    const known = this.#byKey.get(key);
    if (known) return known;
    const usage = new Usage(...this.#laneAndTotalsOf(identity));
    if (usage.totals.groups >= WORK_LIMITS.groups) throw new CommandError("rate-limited", TOO_MANY_GROUPS);
    usage.add("groups", 1);
    const group = new Group({
      ...this.#owner,
      usage,
      mayJoin: () => this.#admitMember(usage.totals),
      changed: () => this.#review(led),
      failed: (isTerminal) => this.#countFailure[isTerminal ? "terminal" : "retried"](),
    });
    const settings: PlaceSettings = {
      link: this.#link,
      source: this.#served.source.name,
      since: this.#since,
      lastEpoch: this.#lastEpoch,
      admit: () => this.#admitStored(usage.lane),
      inTurn: (make) => this.#creations.run(usage.lane, make),
    };
    const led: LedGroup = { identity, group, place: new Place(settings, identity, group), usage, usedAt: 0 };
    this.#byKey.set(key, led);
    this.#byWorkspace.add(indexOf(identity), led);
    return led;
  }

  #laneAndTotalsOf({ selector: { workspace } }: GroupIdentity): [string, Counts] {
    const lane = this.#laneOf(workspace instanceof Glob ? undefined : workspace);
    const totals = this.#totals.get(lane) ?? noCounts();
    this.#totals.set(lane, totals);
    return [lane, totals];
  }

  #laneOf(workspace: string | undefined): string {
    return workspace === undefined ? GLOBS : workspaceLane(this.#served, workspace);
  }

  #admitMember({ members }: Counts): boolean {
    const most = WORK_LIMITS.members;
    const hasRoom = members < most && (this.#members < most * WORKSPACES_AT_THEIR_LIMIT || members < most * RESERVE);
    if (hasRoom) this.#members++;
    return hasRoom;
  }

  #admitStored(lane: string): void {
    if ((this.#stored.get(lane) ?? 0) >= WORK_LIMITS.groups) throw new CommandError("forbidden", TOO_MANY_GROUPS);
    this.#countStored(lane);
  }

  #countStored(lane: string): void {
    this.#stored.set(lane, (this.#stored.get(lane) ?? 0) + 1);
  }

  #countMembers(): number {
    this.#members = [...this.#totals.values()].reduce((sum, { members }) => sum + members, 0);
    return this.#members;
  }

  #review(led: LedGroup): void {
    const { group, place, identity, usage } = led;
    const term = this.#term;
    if (led.reader?.signal.aborted === false) led.reader.review();
    else if (term && !term.signal.aborted && !this.#lease.signal.aborted && (!group.isEmpty || place.hasRoster)) {
      const { selector } = identity;
      const mayAsk = (): boolean => this.#routineChecks.admits("");
      led.reader = new Reader({ link: this.#link, term, group, place, selector, usage, pools: this.#pools, mayAsk });
    }
  }

  async #sweep(): Promise<void> {
    const now = performance.now();
    this.#countMembers();
    await eachInSlices(this.#byKey, ([key, led]) => {
      const { group, reader, usage } = led;
      usage.moveTo(...this.#laneAndTotalsOf(led.identity));
      if (!group.isEmpty || reader?.signal.aborted === false) led.usedAt = now;
      const isOfUse = group.queue.jobs.size > 0 && usage.totals.groups < WORK_LIMITS.groups / 2;
      if (led.usedAt === now || (isOfUse && now - led.usedAt < KEEP_FAILURES_MS)) return;
      group.close();
      this.#byKey.delete(key);
      this.#byWorkspace.delete(indexOf(led.identity), led);
      usage.add("groups", -1);
    });
    for (const [lane, { groups }] of this.#totals) if (groups === 0) this.#totals.delete(lane);
    this.#noteEpoch();
  }

  /** Tells the next leader, through the lease, once every member that may hold a record is on a roster in this stream. */
  #noteEpoch(): void {
    const epoch = this.#term?.audit?.stream.epoch;
    if (epoch === undefined || epoch === this.#lease.record.rosterEpoch) return;
    const isWaiting = this.#lastEpoch !== undefined && performance.now() < this.#since + MEMBER_TIMEOUT.defaultMs;
    if (!isWaiting && [...this.all()].every(({ place }) => place.isStoredIn(epoch))) this.#lease.noteRosterEpoch(epoch);
  }
}

const TOO_MANY_GROUPS = `a workspace may have ${WORK_LIMITS.groups} groups: remove some with \`contractbus groups --remove\``;

function keyOfGroup({ group, groupKey = "", selector }: GroupIdentity): string {
  const { workspace, topic, category, name, filter } = selector;
  const where = workspace instanceof Glob ? [workspace.pattern] : workspace;
  return JSON.stringify([group, groupKey, where, topic, category, name, filter?.options]);
}

function indexOf({ selector: { topic, workspace } }: GroupIdentity): string {
  return `${topic} ${workspace instanceof Glob ? GLOBS : workspace}`;
}
