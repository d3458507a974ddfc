// A history with few attempts or moves breaks no rule about them. This tells whether a run gave the chance to.
import { type Attempt, type History, partsOf, type Subscriber, type SubscriberKind } from "./history.ts";

/** What each slow group must have, for each fault of the run. */
const LEAST_A_FAULT = {
  attempts: 1,
  "attempts during which their record changed": 0.05,
  "records that passed between processes": 0.1,
};
/** A run of this many has had each fault of the leader. */
const FAULTS_WITH_TAKEOVERS = 30;

export interface Takeover {
  readonly source: string;
  readonly at: number;
}

/** Gives the counts, and a line for each that is too low. */
export function coverage({ subscribers, writes, faults }: History, groups: string[], takeovers: readonly Takeover[]) {
  const counts: Record<string, Record<string, number>> = {};
  const shortfalls: string[] = [];
  let spanning = 0;
  for (const group of groups) {
    const attempts = attemptsOf(subscribers, group);
    const overTakeover = attempts.filter((each) => {
      const { source } = partsOf(each.given.key);
      return takeovers.some((takeover) => takeover.source === source && spans(each, takeover.at));
    });
    spanning += overTakeover.length;
    counts[group] = {
      attempts: attempts.length,
      "attempts during which their record changed": overlapsOf(attempts, writes),
      "records that passed between processes": passesIn(attempts),
      "attempts that spanned a takeover": overTakeover.length,
    };
    for (const [what, share] of Object.entries(LEAST_A_FAULT)) {
      const [count, least] = [counts[group][what], Math.floor(share * faults.length)];
      if (count < least) shortfalls.push(`group ${group} had ${count} ${what}, and needs ${least}`);
    }
  }
  if (spanning === 0 && faults.length >= FAULTS_WITH_TAKEOVERS) shortfalls.push("no attempt spanned a takeover");
  return { counts, shortfalls };
}

/** Whether each group's records have changed during enough attempts for the run to have `more` faults. */
export function hasOverlapsFor(more: number, { subscribers, writes, faults }: History, groups: string[]): boolean {
  const least = Math.floor(LEAST_A_FAULT["attempts during which their record changed"] * (faults.length + more));
  return groups.every((group) => overlapsOf(attemptsOf(subscribers, group), writes) >= least);
}

/** How often the subscribers of one kind went on at the other gateway with no replay, or lost one within a replay. */
export function gatewayCoverage({ subscribers }: History, kind: SubscriberKind) {
  const counts = { resumedMoves: 0, brokenReplays: 0 };
  for (const { told } of subscribers.filter((subscriber) => subscriber.kind === kind)) {
    let syncedAt: number | undefined;
    let replayed: number | undefined;
    for (const item of told) {
      if ("key" in item) {
        if (replayed !== undefined) replayed++;
        continue;
      }
      if (item.type === "synced" && (syncedAt ?? item.gateway) !== item.gateway) counts.resumedMoves++;
      // An informer takes a list whole, or not at all.
      if (kind === "event-stream" && item.reason === "disconnected" && replayed) counts.brokenReplays++;
      if (item.type !== "stale") syncedAt = item.type === "synced" ? item.gateway : undefined;
      replayed = item.type === "replaying" ? 0 : undefined;
    }
  }
  return counts;
}

function attemptsOf(subscribers: readonly Subscriber[], group: string) {
  const members = subscribers.filter((subscriber) => subscriber.group === group);
  // A member's name begins with its actor's, which stays the same after a restart.
  const all = members.flatMap(({ name, attempts = [] }) =>
    attempts.map((attempt) => ({ ...attempt, actor: name.split("#")[0] })),
  );
  return all.sort((a, b) => a.given.at - b.given.at);
}

function overlapsOf(attempts: readonly Attempt[], writes: History["writes"]): number {
  return attempts.filter((each) => writes.some(({ key, sentAt }) => key === each.given.key && spans(each, sentAt)))
    .length;
}

function spans({ given, end }: Attempt, at: number): boolean {
  return end !== undefined && given.at < at && at < end.at;
}

function passesIn(attempts: ReturnType<typeof attemptsOf>): number {
  const holders = new Map<string, string>();
  let passes = 0;
  for (const { given, actor } of attempts) {
    if ((holders.get(given.key) ?? actor) !== actor) passes++;
    holders.set(given.key, actor);
  }
  return passes;
}
