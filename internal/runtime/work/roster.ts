import { z } from "zod";
import { MEMBER_TIMEOUT } from "../../../api/work.ts";

/** A consumer's description has room for this many ids beside the rest. */
const MAX_IDS = 100;

/** Who may hold a record of a group. It is stored before any of them is given one, so that the next leader can wait for them. */
export const rosterSchema = z.object({
  /** Absent if there are too many, or if they are not known. */
  ids: z.array(z.string()).optional(),
  /** The longest time for which any of them keeps a record without a reply. */
  timeoutMs: z.number().max(MEMBER_TIMEOUT.mostMs),
});
export type Roster = z.infer<typeof rosterSchema>;

export const UNKNOWN_ROSTER: Roster = { timeoutMs: MEMBER_TIMEOUT.defaultMs };

/** Undefined stands for a group with no members. */
export function union(rosters: readonly Roster[]): Roster | undefined {
  if (rosters.length === 0) return undefined;
  const ids = new Set(rosters.flatMap((roster) => roster.ids ?? []));
  const timeoutMs = Math.max(...rosters.map((roster) => roster.timeoutMs));
  return ids.size <= MAX_IDS && rosters.every((roster) => roster.ids)
    ? { ids: [...ids].sort(), timeoutMs }
    : { timeoutMs };
}

export function covers(
  roster: Roster | undefined,
  member: { readonly id: string; readonly timeoutMs: number },
): boolean {
  return roster !== undefined && roster.timeoutMs >= member.timeoutMs && (roster.ids?.includes(member.id) ?? true);
}

/** Those whom a new leader has yet to hear from. Until it has, or their time is up, it cannot know which records are free. */
export class Absentees {
  readonly #since: number;
  #ids: Set<string> | undefined;
  #timeoutMs: number;

  /** No earlier leader has answered after `since`, by `performance.now()`. */
  constructor(roster: Roster | undefined, since: number) {
    this.#ids = roster ? roster.ids && new Set(roster.ids) : new Set();
    this.#timeoutMs = roster?.timeoutMs ?? 0;
    this.#since = since;
  }

  /** 0 once nobody is waited for. */
  get waitMs(): number {
    return this.#ids?.size === 0 ? 0 : Math.max(0, this.#since + this.#timeoutMs - performance.now());
  }

  get roster(): Roster | undefined {
    return this.waitMs > 0 ? { ids: this.#ids && [...this.#ids], timeoutMs: this.#timeoutMs } : undefined;
  }

  heardFrom(id: string): void {
    this.#ids?.delete(id);
  }
}
