import { CommandError } from "../../api/errors.ts";
import type { FeedStatus } from "../runtime/feed.ts";
import { hasFailedAs, RequestFailure, type Staleness, type Transport } from "./transport.ts";
import { PageError } from "./watch/page.ts";

/** What to tell a subscriber after a request has failed. It has a detail unless the bus was merely silent. */
export function stalenessAfter(error: unknown, { outage }: Transport): Staleness {
  if (outage) return outage;
  if (hasFailedAs("denied", error)) return { reason: "forbidden", detail: error.message, permanent: true };
  if (error instanceof CommandError) {
    const isPermanent = error.code === "invalid" || error.code === "too-large";
    return { reason: "unanswered", detail: error.message, permanent: isPermanent || undefined };
  }
  const isExplained = error instanceof PageError || (error instanceof RequestFailure && error.isExplained);
  return isExplained ? { reason: "unanswered", detail: error.message } : { reason: "unanswered" };
}

/** Leaves out each field that has no value, since subscribers can see the difference. */
export function feedStatus(state: "synced" | "replaying" | Staleness, source: string | undefined): FeedStatus {
  const named = source === undefined ? undefined : { source };
  if (typeof state === "string") return { type: state, ...named };
  const { reason, detail, permanent } = state;
  return { type: "stale", reason, ...named, ...(detail && { detail }), ...(permanent && { permanent }) };
}
