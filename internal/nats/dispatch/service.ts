import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Address } from "../../../api/addresses.ts";
import { errorReply } from "../../../api/commands.ts";
import { CommandError } from "../../../api/errors.ts";
import { lastToken } from "../../../api/subjects.ts";
import { WORK_LIMITS } from "../../../api/work.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import { linesJson } from "../../runtime/watch/changes.ts";
import { selectorOf } from "../../runtime/watch/question.ts";
import { type Member, overtaken, type Work } from "../../runtime/work/group.ts";
import { type MemberReport, readWorkRequest, reportOf } from "../../runtime/work/request.ts";
import { encodeCursor, type MemberCursor } from "../../runtime/work/tokens.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import type { Lease } from "../election/lease.ts";
import type { GroupKeeper } from "../groups/keeper.ts";
import type { Term } from "../publish/term.ts";
import { Endpoint, type Reply, type Request, type Service } from "../requests/endpoint.ts";
import { type HeldRequest, HeldRequests } from "../requests/held-requests.ts";
import { ownWorkspaceLanes, sourceLane } from "../requests/lanes.ts";
import { RequestQueue } from "../requests/request-queue.ts";
import { type LedGroup, LedGroups } from "./led-groups.ts";
import { Reports } from "./reports.ts";

/** More than a reply takes without its changes. */
const HEAD_BYTES = 2_048;
const MAX_DETAIL_LENGTH = 500;
const NO_WORK: Work = { reset: false, state: "replaying", detail: undefined, changes: [] };
/** It is an error, since any other reply lets the member keep its records for longer. */
const FAREWELL = new CommandError("unavailable", "this process no longer leads the source; ask again");
/** A request that was overtaken comes within moments, so only the latest leavers are remembered. */
const REMEMBERED_LEAVERS = 10_000;

const newId = (): string => randomBytes(6).toString("base64url");

interface Question {
  readonly led: LedGroup;
  readonly member: Member;
  readonly report: MemberReport;
  readonly waitMs: number;
}

/** Hands out the work of one source's groups, for as long as one lease is held. */
export class WorkService {
  readonly #link: Link;
  readonly #served: ServedSource;
  readonly #lease: Lease;
  readonly #id = newId();
  readonly #held: HeldRequests<Question, Member>;
  readonly #groups: LedGroups;
  readonly #blockedBy: () => string | undefined;
  /** The `sequence` with which each member left. An earlier request that came after it would make it a member again. */
  readonly #leftAt = new LRUCache<string, number>({ maxSize: REMEMBERED_LEAVERS, sizeCalculation: () => 1 });
  #replies = 0;

  /** `blockedBy` says why JetStream lets no term begin, for as long as that is so. */
  constructor(
    link: Link,
    served: ServedSource,
    lease: Lease,
    keeper: GroupKeeper,
    blockedBy: () => string | undefined,
  ) {
    const { signal } = lease;
    const { name } = served.source;
    this.#link = link;
    this.#served = served;
    this.#lease = lease;
    this.#blockedBy = blockedBy;
    const confirm = RequestQueue.of(link).confirmUnder(lease);
    this.#held = new HeldRequests({ takeTurn: (held) => this.#answer(held), hasNews: () => true, confirm }, signal);
    this.#groups = new LedGroups(link, served, lease, { leader: this.#id, wake: (member) => this.#held.wake(member) });
    const reports = new Reports(link, served, lease, this.#groups);
    keeper.onListed((consumers) => {
      this.#groups.listed(consumers);
      reports.survey(consumers);
    }, signal);

    const serve = (subject: string, laneOf: Service["laneOf"], isOfSource: boolean): void => {
      const endpoint = new Endpoint(link, {
        limits: WORK_LIMITS,
        lease,
        laneOf: (message) => (lease.isHeld() ? laneOf(message) : undefined),
        handle: (request) => this.#receive(request, isOfSource),
        refusal: (message) => replyOf({ error: { code: "rate-limited", message } }),
      });
      listen(link, subject, signal, endpoint.hear, (refusal) => this.#groups.term?.fail(refusal));
    };
    serve(link.subjects.work(), ownWorkspaceLanes(link, served), false);
    serve(link.subjects.sourceWork(name), sourceLane(name), true);
    signal.addEventListener("abort", () => {
      for (const { request } of this.#held.takeAll()) this.#refuse(request, FAREWELL);
    });
  }

  begin(term: Term): void {
    this.#groups.begin(term);
  }

  /** The stream and the ledger have a new state of this record. */
  stored(address: Address): void {
    this.#groups.stored(address);
  }

  #receive(request: Request, isOfSource: boolean): void {
    const { subject, data } = request.message;
    try {
      if (!this.#lease.isHeld()) throw FAREWELL;
      const body = readWorkRequest(data, isOfSource);
      const workspace = isOfSource ? undefined : this.#link.subjects.addressee(subject);
      const selector = selectorOf({ workspace, topic: lastToken(subject) }, body);
      const report = reportOf(body);
      // A first request only gets its member an id, so that losing the reply leaves nothing behind.
      if (!report.cursor)
        return void this.#send(
          request,
          NO_WORK,
          { member: newId(), timeoutMs: report.timeoutMs, generation: "", deliveries: 0 },
          0,
        );
      const memberKey = `${subject} ${report.cursor.member}`;
      if (report.sequence < (this.#leftAt.get(memberKey) ?? 0)) throw overtaken();
      const led = this.#groups.open({ group: body.group, groupKey: body.groupKey, selector });
      const member = led.group.hear(report.cursor.member, report);
      if (report.isLeaving) this.#leftAt.set(memberKey, report.sequence);
      this.#held.add(request, { led, member, report, waitMs: report.waitMs }, led.group.wait(member) ? member : "due");
    } catch (error) {
      this.#refuse(request, error);
    }
  }

  /** Returns the bytes that it has sent. */
  #answer({ request, question: { led, member, report } }: HeldRequest<Question>): number {
    try {
      if (!this.#lease.isHeld()) throw FAREWELL;
      const reply = ++this.#replies;
      const work = led.group.answer(member, report, reply, this.#link.maxPayload - HEAD_BYTES);
      const { generation } = led.group.queue;
      const seen = generation ? { generation, deliveries: led.place.consumer?.last?.deliveries ?? 0 } : report.cursor;
      return this.#send(
        request,
        work,
        { generation: "", deliveries: 0, ...seen, member: member.id, timeoutMs: report.timeoutMs },
        reply,
      );
    } catch (error) {
      return this.#refuse(request, error);
    }
  }

  #send(request: Request, work: Work, cursor: Omit<MemberCursor, "leader" | "reply">, reply: number): number {
    const { reset, changes } = work;
    const cause = this.#blockedBy();
    const { state, detail } = cause === undefined ? work : { state: "repairing", detail: cause };
    const isStale = state !== "synced" && state !== "replaying";
    const head = {
      cursor: encodeCursor({ ...cursor, leader: this.#id, reply }),
      reset,
      ...(isStale ? { state: "stale", reason: state, detail: detail?.slice(0, MAX_DETAIL_LENGTH) } : { state }),
    };
    const data = Buffer.from(linesJson(JSON.stringify(head).slice(1, -1), changes));
    request.end({ data });
    return data.length;
  }

  #refuse(request: Request, thrown: unknown): number {
    if (!(thrown instanceof CommandError))
      this.#served.telemetry.log.error({ cause: natsProblem(thrown) }, "could not answer a group's member");
    const reply = replyOf(
      errorReply(thrown instanceof CommandError ? thrown : new CommandError("unavailable", "the bus failed")),
    );
    request.end(reply);
    return reply.data.length;
  }
}

function replyOf(body: object): Reply {
  return { data: Buffer.from(JSON.stringify(body)) };
}
