import { CommandError } from "../../../api/errors.ts";
import type { LeaderReason } from "../../../api/status.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import type { WorkResult } from "../../../api/work.ts";
import { changeJson } from "../watch/changes.ts";
import type { MemberReport } from "./request.ts";
import { Absentees, covers, type Roster, union } from "./roster.ts";
import { type Attempt, encodeAckId, isSameAttempt } from "./tokens.ts";
import type { Usage } from "./usage.ts";
import { type Holder, WorkQueue } from "./work-queue.ts";

/** Whether the leader can give the group its records, and if not, why. It is `loading` until that is known. */
export interface Condition {
  readonly state: "loading" | "synced" | LeaderReason;
  readonly detail?: string | undefined;
}

type Terms = Omit<MemberReport, "finished" | "holding">;

export interface Member extends Holder {
  readonly id: string;
  /** Its latest request, without the lists, which may be large and count against no limit once it is answered. */
  report: Terms;
  request: WeakRef<MemberReport>;
  heardAt: number;
  timer?: NodeJS.Timeout;
  /** It has sent a cursor of this leader's, so it has named all that it got from any earlier leader. */
  isPresent: boolean;
  /** The stored roster covers it. */
  isListed: boolean;
  /** How many of the records that it still works on have gone to another member. */
  lost: number;
  /** The number of the last reply to it, and the state in that reply. */
  told: { readonly reply: number; readonly state: State };
}

export type State = "replaying" | "synced" | LeaderReason;

export interface Work {
  readonly reset: boolean;
  readonly state: State;
  readonly detail: string | undefined;
  /** As JSON. */
  readonly changes: readonly string[];
}

export interface GroupOwner {
  /** The id in this leader's cursors. */
  readonly leader: string;
  readonly usage: Usage;
  /** Whether there is room for another member. */
  mayJoin(): boolean;
  /** The member's waiting request, if it has one, should be answered. */
  wake(member: Member): void;
  /** The group may need more records, another roster, or nothing any more. */
  changed(): void;
  failed(isTerminal: boolean): void;
}

/** A group on its leader: who its members are, and which of them gets what. No I/O. */
export class Group {
  readonly queue: WorkQueue;
  /** By the wall clock: when the group's consumer was made. What was stored earlier is a replay. */
  madeAt = 0;
  readonly #owner: GroupOwner;
  readonly #members = new Map<string, Member>();
  /** They have left, and wait for a roster without them, so that the next leader does not wait for them. */
  readonly #leavers = new Set<Member>();
  /** They have room and a waiting request. The one that has waited longest comes first. */
  readonly #idle = new Set<Member>();
  readonly #unsynced = new Set<Member>();
  #condition: Condition = { state: "loading" };
  /** Undefined until the last leader's roster has been read. */
  #absentees: Absentees | undefined;
  #hasStartedOver = false;
  /** It rises whenever JetStream has to be read to its end again, before some member may be `synced`. */
  #drainVersion = 0;
  #drainedAt = -1;
  #taken = 0;
  #isWaking = false;
  #isRosterOutdated = false;

  constructor(owner: GroupOwner) {
    this.#owner = owner;
    this.queue = new WorkQueue(owner.usage, () => this.#wakeNext());
  }

  get members(): readonly Member[] {
    return [...this.#members.values()];
  }

  get idleMembers(): number {
    return this.#idle.size;
  }

  get isEmpty(): boolean {
    return this.#members.size + this.#leavers.size === 0;
  }

  /** How many records have been handed out so far. */
  get taken(): number {
    return this.#taken;
  }

  get drainVersion(): number {
    return this.#drainVersion;
  }

  get isDrained(): boolean {
    return this.#drainedAt === this.#drainVersion;
  }

  get isRosterOutdated(): boolean {
    return this.#isRosterOutdated;
  }

  /** How much longer the members of the last leader are waited for. */
  get absenceMs(): number {
    return this.#absentees?.waitMs ?? 0;
  }

  /** How many records the waiting members would take now, counted no further than `most`. */
  room(most: number): number {
    let room = 0;
    for (const member of this.#idle) {
      room += roomOf(member);
      if (room >= most) return most;
    }
    return room;
  }

  /** Takes in a member's request. Throws a CommandError if it has been overtaken, or there is no room for a new member. */
  hear(id: string, report: MemberReport): Member {
    const member = this.#members.get(id) ?? this.#join(id, report);
    if (report.sequence < member.report.sequence) throw overtaken();
    this.#idle.delete(member);
    this.#owner.wake(member);
    Object.assign(member, keptOf(report));
    member.heardAt = performance.now();
    this.#renew(member);
    for (const [attempt, result] of report.finished) this.#finish(member, attempt, result);
    this.#keepOnly(member, report);
    if (!member.isPresent && (report.isLeaving || report.cursor?.leader === this.#owner.leader)) {
      member.isPresent = true;
      if (this.absenceMs > 0) this.#isRosterOutdated = true;
      this.#absentees?.heardFrom(id);
    }
    if (report.isLeaving && report.holding.length === 0) {
      this.#leavers.add(member);
      this.#remove(member);
    }
    return member;
  }

  /** Returns false if the member's request should be answered at once. Otherwise `wake` is called when it should be. */
  wait(member: Member): boolean {
    const { cursor, waitMs } = member.report;
    const isBehind = !member.isPresent || (cursor?.reply ?? 0) < member.told.reply;
    const hasWork = this.#mayTake(member) && this.queue.peek() !== undefined;
    const hasNews = isBehind || hasWork || this.#isReset(member.report) || this.#stateOf(member) !== member.told.state;
    const waits = waitMs > 0 && (this.#leavers.has(member) || !hasNews);
    if (waits && this.#mayTake(member)) this.#idle.add(member);
    this.#owner.changed();
    return waits;
  }

  /** The answer to a request. One that a later request has replaced gets no records. */
  answer(member: Member, report: MemberReport, reply: number, payloadBytes: number): Work {
    const isLatest = report === member.request.deref();
    if (isLatest) {
      this.#idle.delete(member);
      this.#leavers.delete(member);
    }
    const changes = isLatest && this.#mayTake(member) ? this.#handOut(member, reply, payloadBytes) : [];
    if (changes.length > 0) this.#renew(member);
    const [reset, state] = [this.#isReset(report), this.#stateOf(member)];
    member.told = { reply, state };
    this.#isWaking = false;
    this.#wakeNext();
    this.#owner.changed();
    return { reset, state, detail: this.#condition.detail, changes };
  }

  setCondition(condition: Condition): void {
    const { state, detail } = this.#condition;
    this.#condition = condition;
    if (condition.state === state && condition.detail === detail) return;
    if (condition.state !== "synced") this.#unsync();
    for (const member of this.#members.values())
      if (this.#stateOf(member) !== member.told.state) this.#owner.wake(member);
  }

  /** Gives nothing out until each member on the last leader's roster has been heard, or its time since `since` is up. */
  expect(roster: Roster | undefined, since: number): void {
    this.#absentees = new Absentees(roster, since);
    for (const { id, isPresent } of [...this.#members.values(), ...this.#leavers])
      if (isPresent) this.#absentees.heardFrom(id);
  }

  /** `hasStartedOver` says that the group may have missed deletions, so that even a new member is told. */
  begin(generation: string, hasStartedOver: boolean): void {
    if (generation === this.queue.generation) return;
    this.#hasStartedOver = hasStartedOver;
    this.queue.begin(generation);
    this.#unsync();
    for (const member of this.#members.values()) if (this.#isReset(member.report)) this.#owner.wake(member);
  }

  /** Who should be stored as possibly holding a record. Call `listed` once that is what is stored. */
  roster(): Roster | undefined {
    this.#isRosterOutdated = false;
    const own = this.members.map(({ id, report }) => ({ ids: [id], timeoutMs: report.timeoutMs }));
    return union([...own, this.#absentees?.roster ?? []].flat());
  }

  listed(roster: Roster | undefined): void {
    for (const member of this.#members.values()) {
      const wasAble = this.#idle.has(member);
      member.isListed = covers(roster, { id: member.id, timeoutMs: member.report.timeoutMs });
      if (!wasAble && this.#mayTake(member)) this.#owner.wake(member);
    }
    for (const leaver of this.#leavers) if (!roster?.ids?.includes(leaver.id)) this.#owner.wake(leaver);
  }

  /** A pull that began at this `drainVersion` has found nothing more in JetStream. */
  drained(drainVersion: number): void {
    this.#drainedAt = drainVersion;
    this.#wakeNext();
  }

  drainAgain(): void {
    this.#drainVersion++;
  }

  /** Drops every member and record. JetStream gives the unfinished records to the next leader. */
  close(): void {
    this.#idle.clear();
    for (const member of this.#members.values()) this.#remove(member);
    this.queue.clear();
  }

  #join(id: string, report: MemberReport): Member {
    if (!this.#owner.mayJoin()) throw new CommandError("rate-limited", "the workspace's groups have too many members");
    const member: Member = {
      id,
      name: report.name ?? id,
      holdings: new Map(),
      ...keptOf(report),
      heardAt: 0,
      isPresent: false,
      isListed: false,
      lost: 0,
      told: { reply: 0, state: "replaying" },
    };
    this.#members.set(id, member);
    this.#unsynced.add(member);
    this.#owner.usage.add("members", 1);
    this.#isRosterOutdated = true;
    this.drainAgain();
    return member;
  }

  #renew(member: Member): void {
    clearTimeout(member.timer);
    member.timer = setTimeout(() => this.#remove(member), member.report.timeoutMs);
  }

  #remove(member: Member): void {
    clearTimeout(member.timer);
    member.isListed = false;
    this.#members.delete(member.id);
    this.#idle.delete(member);
    this.#unsynced.delete(member);
    this.#owner.usage.add("members", -1);
    this.#isRosterOutdated = true;
    for (const job of member.holdings.values()) this.queue.release(job);
    this.#owner.changed();
  }

  /** A member repeats a result until it has a reply, so a result counts only once. That a state is done is true at any time. */
  #finish(member: Member, attempt: Attempt, result: WorkResult): void {
    const job = member.holdings.get(attempt.key);
    const isHeld = job !== undefined && isSameAttempt(attempt, job.hold?.attempt);
    const isInherited = attempt.leader !== this.#owner.leader && !job;
    const isDone = result.error === undefined && !((result.requeueAfterMs ?? 0) > 0);
    if (isHeld || isInherited || (isDone && this.queue.jobs.has(attempt.key))) {
      const isNews = this.queue.finish(attempt, result, member.name);
      if (isNews && result.error !== undefined) this.#owner.failed(result.terminal ?? false);
    }
    if (isHeld) this.queue.release(job);
  }

  /** What the member does not name is given back, unless the reply that gave it may still be on its way. */
  #keepOnly(member: Member, { holding, cursor, isLeaving }: MemberReport): void {
    const { leader } = this.#owner;
    const named = new Set(holding.map(({ key }) => key));
    const heard = cursor?.leader === leader ? cursor.reply : 0;
    for (const [key, job] of member.holdings) {
      const isOnItsWay = job.hold?.attempt.leader === leader && job.hold.attempt.reply > heard && !isLeaving;
      if (!named.has(key) && !isOnItsWay) this.queue.release(job);
    }
    for (const attempt of holding) this.queue.claim(member, attempt);
    member.lost = holding.filter(({ key }) => !member.holdings.has(key)).length;
  }

  #mayTake(member: Member): boolean {
    return member.isPresent && member.isListed && roomOf(member) > 0 && this.absenceMs === 0;
  }

  #handOut(member: Member, reply: number, payloadBytes: number): string[] {
    const { queue } = this;
    const changes: string[] = [];
    let left = Math.min(payloadBytes, WATCH_LIMITS.pageBytes);
    for (let state = queue.peek(); state && roomOf(member) > 0; state = queue.peek()) {
      const { key } = state.content;
      const attempt = {
        leader: this.#owner.leader,
        reply,
        generation: queue.generation,
        sequence: state.sequence,
        key,
      };
      const isLive = state.storedAt >= this.madeAt;
      const [change, bytes] = changeJson(state.content, "ackId", encodeAckId(attempt), payloadBytes, isLive);
      if (bytes > left && changes.length > 0) break;
      queue.take(member, attempt);
      changes.push(change);
      left -= bytes;
    }
    this.#taken += changes.length;
    return changes;
  }

  /** Wakes one member at a time, since each takes as much as it has room for. */
  #wakeNext(): void {
    if (this.queue.ready() === 0) {
      if (this.isDrained && this.#condition.state === "synced")
        for (const member of this.#unsynced) if (member.isListed) this.#owner.wake(member);
      return;
    }
    const [member] = this.#idle;
    if (!member || this.#isWaking || !this.queue.peek()) return;
    this.#isWaking = true;
    this.#idle.delete(member);
    this.#owner.wake(member);
  }

  #unsync(): void {
    for (const member of this.#members.values()) this.#unsynced.add(member);
    this.drainAgain();
  }

  #isReset({ cursor }: Terms): boolean {
    const { generation } = this.queue;
    return cursor?.generation ? generation !== "" && cursor.generation !== generation : this.#hasStartedOver;
  }

  /** A member is synced once the group has had nothing waiting, at some moment since it joined or was last stale. */
  #stateOf(member: Member): State {
    const { state } = this.#condition;
    if (state !== "synced") return state === "loading" ? "replaying" : state;
    if (this.isDrained && this.queue.ready() === 0 && member.isListed) {
      this.#unsynced.delete(member);
      this.#hasStartedOver &&= !member.report.cursor?.generation;
    }
    return this.#unsynced.has(member) ? "replaying" : "synced";
  }
}

export function overtaken(): CommandError {
  return new CommandError("conflict", "a later request has come first");
}

function keptOf(request: MemberReport): Pick<Member, "report" | "request"> {
  const { finished, holding, ...report } = request;
  return { report, request: new WeakRef(request) };
}

function roomOf({ report, holdings, lost }: Member): number {
  return report.concurrency - holdings.size - lost;
}
