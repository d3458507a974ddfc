// Says who is stuck in a group, from what its leader holds. No I/O.
import { nameOfId, splitRecordKey } from "../../../api/addresses.ts";
import { type GroupActivity, MAX_LISTED, type RecordStanding } from "../../../api/groups.ts";
import type { Holder, Job } from "./work-queue.ts";

/** A member can make up a key, so each part is cut to the length that a real one may have. */
const MAX_NAME_LENGTH = 256;

/** A record that a group has not finished, and since when by the wall clock. */
export interface Unfinished {
  readonly key: string;
  readonly since: number;
}

/** A record's newest message in the stream. */
export interface Latest {
  readonly sequence: number;
  readonly storedAt: number;
}

/** What JetStream says of a group's consumer. */
export interface Progress {
  /** By the wall clock. No record has waited for the group since before then. */
  readonly createdAt: number;
  readonly delivered: number;
  /** Every message up to this sequence is finished. */
  readonly finished: number;
  readonly unacknowledged: number;
}

/** Adds up a group's jobs. A job says all that there is to say of its record, and JetStream's counts tell of the others. */
export class Activity {
  readonly #progress: Progress;
  readonly #onlyKey: string | undefined;
  readonly #held: GroupActivity["held"] = [];
  readonly #failing: GroupActivity["failing"] = [];
  readonly #counts = { held: 0, failing: 0, terminal: 0, requeued: 0 };
  #oldest: Unfinished | undefined;
  #unfinished = 0;
  #undelivered = 0;
  #unacknowledged = 0;

  /** With `onlyKey`, it lists no other record as held or failing. */
  constructor(progress: Progress, onlyKey?: string) {
    this.#progress = progress;
    this.#onlyKey = onlyKey;
  }

  /** How many of the jobs have a message that has not been delivered. */
  get undelivered(): number {
    return this.#undelivered;
  }

  /** The unacknowledged messages that have no job: those given back, and those that another reader has put off or holds. */
  get unknown(): number {
    return Math.max(0, this.#progress.unacknowledged - this.#unacknowledged);
  }

  add(job: Readonly<Job>, latest: Latest | undefined): void {
    const { key, hold, result } = job;
    const phase = phaseOf(job, latest);
    if (latest && latest.sequence > this.#progress.delivered) this.#undelivered++;
    else if (latest && phase !== "finished") this.#unacknowledged++;
    if (phase === "requeued") this.#counts.requeued++;
    else if (phase !== "finished") {
      this.#unfinished++;
      this.#oldest = older(this.#oldest, { key, since: sinceOf(job, latest) });
    }
    const isListed = (this.#onlyKey ?? key) === key;
    if (hold) {
      this.#counts.held++;
      const heldMs = Math.round(performance.now() - hold.since);
      if (isListed) this.#held.push({ ...recordOf(key), member: hold.holder.name, heldMs });
    }
    // A TerminalError is about one state, so a change puts an end to it.
    if (!result?.failure || (result.failure.terminal && phase !== "finished")) return;
    this.#counts.failing++;
    if (result.failure.terminal) this.#counts.terminal++;
    const retryInMs = phase === "retried" ? timeUntil(result.retryAt) : undefined;
    if (isListed) this.#failing.push({ ...recordOf(key), ...result.failure, retryInMs });
  }

  /** `unread` is about the records that have no job. */
  report(
    members: readonly (Holder & { readonly heardAt: number })[],
    unread: { readonly count: number; readonly first: Unfinished | undefined },
  ): GroupActivity {
    const now = performance.now();
    const oldest = older(this.#oldest, unread.first);
    const ageOf = ({ since }: Unfinished): number => Date.now() - Math.max(since, this.#progress.createdAt);
    return ordered({
      lag: this.#unfinished + this.unknown + unread.count,
      oldest: oldest && { ...recordOf(oldest.key), ageMs: Math.max(0, Math.round(ageOf(oldest))) },
      members: members.map(({ name, holdings, heardAt }) => ({
        name,
        holds: holdings.size,
        silentMs: Math.round(now - heardAt),
      })),
      held: this.#held,
      failing: this.#failing,
      counts: { members: members.length, ...this.#counts },
    });
  }

  /** Call it once every job has been added. */
  standingOf(job: Readonly<Job> | undefined, latest: Latest): RecordStanding {
    const { delivered, finished } = this.#progress;
    if (!job) {
      if (latest.sequence > delivered) return { standing: "waiting" };
      return { standing: latest.sequence <= finished || this.unknown === 0 ? "finished" : "delivered" };
    }
    const phase = phaseOf(job, latest);
    if (phase === "finished" || phase === "waiting") return { standing: phase };
    return { standing: "delivered", requeueInMs: phase === "requeued" ? timeUntil(job.result?.retryAt) : undefined };
  }
}

/** Puts first in each list what is most likely to explain a stuck group, and keeps no more than `most` of each. */
export function ordered<Lists extends GroupActivity>(activity: Lists, most = MAX_LISTED): Lists {
  const { members, held, failing } = activity;
  return {
    ...activity,
    members: members.toSorted((a, b) => b.holds - a.holds).slice(0, most),
    held: held.toSorted((a, b) => b.heldMs - a.heldMs).slice(0, most),
    failing: failing.toSorted((a, b) => +a.terminal - +b.terminal || b.attempts - a.attempts).slice(0, most),
  };
}

export function older(a: Unfinished | undefined, b: Unfinished | undefined): Unfinished | undefined {
  return a && b && b.since < a.since ? b : (a ?? b);
}

function phaseOf(
  { hold, result }: Readonly<Job>,
  latest: Latest | undefined,
): "held" | "waiting" | "retried" | "requeued" | "finished" {
  if (hold) return "held";
  if (!latest) return "finished";
  if (!result || result.sequence < latest.sequence) return "waiting";
  if (result.retryAt === undefined) return "finished";
  if (result.failure) return "retried";
  return result.retryAt > performance.now() ? "requeued" : "waiting";
}

/** The queue keeps no time for a record that was claimed from an earlier leader, or that fell due with no member there. */
function sinceOf({ unfinishedSince, hold, result }: Readonly<Job>, latest: Latest | undefined): number {
  if (unfinishedSince !== undefined) return unfinishedSince;
  const isAttempted = result !== undefined && result.sequence >= (latest?.sequence ?? 0);
  const start = hold?.since ?? (isAttempted ? Math.min(result.retryAt ?? 0, performance.now()) : undefined);
  return start === undefined ? (latest?.storedAt ?? Date.now()) : Date.now() - (performance.now() - start);
}

function timeUntil(time: number | undefined): number | undefined {
  const ms = Math.round((time ?? 0) - performance.now());
  return ms > 0 ? ms : undefined;
}

function recordOf(key: string): { workspace: string; name: string } {
  const [workspace, id] = splitRecordKey(key);
  const name = nameOfId(id);
  return { workspace: workspace.slice(0, MAX_NAME_LENGTH), name: name.slice(0, MAX_NAME_LENGTH) };
}
