import type { ConsumerInfo } from "@nats-io/jetstream";
import { type Address, keyOf } from "../../../api/addresses.ts";
import { CommandError } from "../../../api/errors.ts";
import { WORK_LIMITS } from "../../../api/work.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices, every } from "../../async/index.ts";
import { FairPool } from "../../runtime/fair-pool.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric } from "../../runtime/telemetry.ts";
import { Group, type Member } from "../../runtime/work/group.ts";
import type { Link } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { GroupIdentity } from "../groups/consumer.ts";
import type { Term } from "../publish/term.ts";
import { workspaceLane } from "../requests/lanes.ts";
import { RESERVE, WORKSPACES_AT_THEIR_LIMIT } from "../requests/shares.ts";
import { workspaceOf } from "../stream/consumer-list.ts";
import { Place } from "./place.ts";
import { Reader } from "./reader.ts";

const MEMBERS: Metric = { name: "contractbus_group_members", help: "Members that ask this leader for work." };
const FAILURES: Metric = {
  name: "contractbus_group_failures_total",
  help: "Failed attempts of groups' members, by kind.",
};

/** Each pull is bounded by about `max_payload`, so this also bounds the bytes on their way to the leader. */
export const JETSTREAM_CALLS = 16;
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
  readonly lane: string;
  readonly usage: LaneUsage;
  reader?: Reader;
  /** When it last had a reader, by `performance.now()`. */
  usedAt: number;
}

interface LaneUsage {
  groups: number;
  members: number;
  held: number;
  remembered: number;
  matched: number;
}

/** The groups of one source, for as long as its lease is held, and the limits on them. */
export class LedGroups {
  readonly #link: Link;
  readonly #served: ServedSource;
  readonly #lease: Lease;
  readonly #owner: { readonly leader: string; wake(member: Member): void };
  readonly #since = performance.now();
  readonly #pools = { jetStream: new FairPool(JETSTREAM_CALLS), scans: new FairPool(SCANS) };
  readonly #byKey = new Map<string, LedGroup>();
  readonly #byWorkspace = new MultiMap<string, LedGroup>();
  readonly #usage = new Map<string, LaneUsage>();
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
    const { workspace } = identity.selector;
    const lane = this.#laneOf(workspace instanceof Glob ? undefined : workspace);
    const usage = this.#usage.get(lane) ?? { groups: 0, members: 0, held: 0, remembered: 0, matched: 0 };
    if (usage.groups >= WORK_LIMITS.groups) throw new CommandError("rate-limited", TOO_MANY_GROUPS);
    this.#usage.set(lane, usage);
    usage.groups++;
    const group = new Group({
      ...this.#owner,
      usage,
      mayJoin: () => this.#admitMember(usage),
      changed: () => this.#review(led),
      failed: (isTerminal) => this.#countFailure[isTerminal ? "terminal" : "retried"](),
    });
    const settings = {
      link: this.#link,
      source: this.#served.source.name,
      since: this.#since,
      hadPredecessor: () => this.#lease.hadPredecessor,
      admit: () => this.#admitStored(lane),
    };
    const led: LedGroup = { identity, group, place: new Place(settings, identity, group), lane, usage, usedAt: 0 };
    this.#byKey.set(key, led);
    this.#byWorkspace.add(indexOf(identity), led);
    return led;
  }

  #laneOf(workspace: string | undefined): string {
    return workspace === undefined ? GLOBS : workspaceLane(this.#served, workspace);
  }

  #admitMember({ members }: LaneUsage): boolean {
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
    this.#members = [...this.#usage.values()].reduce((sum, { members }) => sum + members, 0);
    return this.#members;
  }

  #review(led: LedGroup): void {
    const { group, place, identity, usage, lane } = led;
    const term = this.#term;
    if (led.reader?.signal.aborted === false) led.reader.review();
    else if (term && !term.signal.aborted && !this.#lease.signal.aborted && (!group.isEmpty || place.hasRoster)) {
      const { selector } = identity;
      led.reader = new Reader({ link: this.#link, term, group, place, selector, usage, lane, pools: this.#pools });
    }
  }

  async #sweep(): Promise<void> {
    const now = performance.now();
    this.#countMembers();
    await eachInSlices(this.#byKey, ([key, led]) => {
      const { group, reader, usage } = led;
      if (!group.isEmpty || reader?.signal.aborted === false) led.usedAt = now;
      const isOfUse = group.queue.jobs.size > 0 && usage.groups < WORK_LIMITS.groups / 2;
      if (led.usedAt === now || (isOfUse && now - led.usedAt < KEEP_FAILURES_MS)) return;
      group.close();
      this.#byKey.delete(key);
      this.#byWorkspace.delete(indexOf(led.identity), led);
      if (--usage.groups === 0) this.#usage.delete(led.lane);
    });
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
