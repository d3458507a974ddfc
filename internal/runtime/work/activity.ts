// Says who is stuck in a group, from what its leader holds. No I/O.
import { splitRecordKey } from "../../../api/addresses.ts";
import { type GroupActivity, MAX_LISTED } from "../../../api/groups.ts";
import type { Holder, Job } from "./work-queue.ts";

interface Facts {
  readonly jobs: Iterable<Readonly<Job>>;
  readonly members: readonly (Holder & { readonly heardAt: number })[];
  /** How many messages JetStream counts as not read or not acknowledged. */
  readonly unfinished: number;
  /** The oldest of the records that the leader has yet to read for the group. */
  readonly unread: { readonly key: string; readonly storedAt: number } | undefined;
}

/** With `only`, it lists as held or failing just the records of that name. */
export function activityOf({ jobs, members, unfinished, unread }: Facts, only?: string): GroupActivity {
  const now = performance.now();
  const held: GroupActivity["held"] = [];
  const failing: GroupActivity["failing"] = [];
  let oldest = unread;
  let requeued = 0;
  for (const { key, hold, result, unfinishedSince, timer } of jobs) {
    const record = recordOf(key);
    const { failure, retryAt } = result ?? {};
    if (timer && !failure) requeued++;
    if (unfinishedSince !== undefined && unfinishedSince < (oldest?.storedAt ?? Number.POSITIVE_INFINITY))
      oldest = { key, storedAt: unfinishedSince };
    if ((only ?? record.name) !== record.name) continue;
    if (hold) held.push({ ...record, member: hold.holder.name, heldMs: Math.round(now - hold.since) });
    const retryInMs = retryAt !== undefined && retryAt > now ? Math.round(retryAt - now) : undefined;
    if (failure) failing.push({ ...record, ...failure, retryInMs });
  }
  return {
    lag: Math.max(0, unfinished - requeued),
    oldest: oldest && { ...recordOf(oldest.key), ageMs: Math.max(0, Math.round(Date.now() - oldest.storedAt)) },
    members: members
      .map(({ name, holdings, heardAt }) => ({ name, holds: holdings.size, silentMs: Math.round(now - heardAt) }))
      .sort((a, b) => b.holds - a.holds)
      .slice(0, MAX_LISTED),
    held: held.sort((a, b) => b.heldMs - a.heldMs).slice(0, MAX_LISTED),
    failing: failing.sort((a, b) => +a.terminal - +b.terminal || b.attempts - a.attempts).slice(0, MAX_LISTED),
    counts: { members: members.length, held: held.length, failing: failing.length },
  };
}

function recordOf(key: string): { workspace: string; name: string } {
  const [workspace, id] = splitRecordKey(key);
  return { workspace, name: id.slice(id.lastIndexOf("/") + 1) };
}
