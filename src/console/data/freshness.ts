import { messageOf, StaleError } from "../../../api/errors.ts";
import { STALE_ADVICE, type Status } from "../../../api/status.ts";
import type { FeedStatus } from "../../../internal/runtime/feed.ts";

/** Whether what a view shows is current. `replaying` is also the state before the first answer. */
export type Freshness = FeedStatus;
export type Stale = Extract<Status, { type: "stale" }>;

export const LOADING: Freshness = { type: "replaying" };
export const SYNCED: Freshness = { type: "synced" };

/** The library's advice goes on about a client's own flags and NATS account, and a page has neither. */
const NO_BUS = "no bus answered; check the workspace's name, and that `contractbus serve` runs";

export function staleAfter(error: unknown): Stale {
  return { type: "stale", reason: error instanceof StaleError ? error.reason : "unanswered", detail: messageOf(error) };
}

export function worstOf(all: readonly Freshness[]): Freshness {
  return all.find(({ type }) => type === "stale") ?? all.find(({ type }) => type === "replaying") ?? SYNCED;
}

export function causeOf({ reason, detail, source }: Stale): string {
  const cause = detail ?? STALE_ADVICE[reason];
  return `${source === undefined ? "" : `${source}: `}${cause === STALE_ADVICE.unanswered ? NO_BUS : cause}`;
}
