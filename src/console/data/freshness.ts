import { messageOf, StaleError } from "../../../api/errors.ts";
import { STALE_ADVICE, type Status } from "../../../api/status.ts";
import type { FeedStatus } from "../../../internal/runtime/feed.ts";

/** Whether what a view shows is current. `replaying` is also the state before the first answer. */
export type Freshness = FeedStatus;
export type Stale = Extract<Status, { type: "stale" }>;

export const LOADING: Freshness = { type: "replaying" };
export const SYNCED: Freshness = { type: "synced" };

export function staleAfter(error: unknown): Stale {
  return { type: "stale", reason: error instanceof StaleError ? error.reason : "unanswered", detail: messageOf(error) };
}

export function worstOf(all: readonly Freshness[]): Freshness {
  return all.find(({ type }) => type === "stale") ?? all.find(({ type }) => type === "replaying") ?? SYNCED;
}

export function causeOf({ reason, detail, source }: Stale): string {
  return `${source === undefined ? "" : `${source}: `}${detail ?? STALE_ADVICE[reason]}`;
}
