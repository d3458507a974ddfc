import type { FastifyReply } from "fastify";
import { childController, MAX_TIMER_MS } from "../../../internal/async/index.ts";
import { Outlet } from "../http/outlet.ts";
import { Refusal } from "../http/refusal.ts";
import { Follower } from "../mirror/follower.ts";
import type { View } from "../mirror/view.ts";
import type { ListOptions } from "./query.ts";
import type { Representation } from "./representations.ts";
import { statusOf } from "./status.ts";

const INITIAL_EVENTS_END = { "k8s.io/initial-events-end": "true" };

export function expired(): Refusal {
  return new Refusal("conflict", "too old resource version: list again", { status: 410 });
}

/** Sends a watch until its time is up, its caller loses the right, or the state is stale. */
export async function sendWatch(
  reply: FastifyReply,
  view: View,
  representation: Representation,
  { resourceVersion, sendInitialEvents, allowWatchBookmarks, timeoutSeconds }: ListOptions,
  signal: AbortSignal,
): Promise<void> {
  const replays = sendInitialEvents ?? resourceVersion === undefined;
  const ending = childController(signal);
  const outlet = new Outlet(reply, "application/json", ending.signal);
  // Clients look for a 410 in the stream, where the API server puts it.
  if (!replays && resourceVersion !== undefined && !view.resumes(resourceVersion))
    return outlet.end(errorEvent(expired()));

  const timer = timeoutSeconds > 0 && setTimeout(() => ending.abort(), Math.min(timeoutSeconds * 1_000, MAX_TIMER_MS));
  const follower = new Follower(view, outlet, replays ? undefined : resourceVersion);
  const bookmark = (): string => (allowWatchBookmarks ? representation.bookmark(follower.resumeAt) : "");
  outlet.flushHeaders();
  try {
    // A caller that resumed from the middle of the first events would never get the rest.
    if (replays && !(await follower.replay((entries) => representation.events({ entries, since: -1n })))) {
      return outlet.end(errorEvent(expired()));
    }
    if (sendInitialEvents) await outlet.write(representation.bookmark(follower.resumeAt, INITIAL_EVENTS_END));
    const end = await follower.follow({ encoding: representation.events, idle: () => outlet.write(bookmark()) });
    const refusal = signal.reason instanceof Refusal ? signal.reason : end === "expired" && expired();
    outlet.end(refusal ? errorEvent(refusal) : bookmark());
  } finally {
    if (timer) clearTimeout(timer);
  }
}

function errorEvent(refusal: Refusal): string {
  return `${JSON.stringify({ type: "ERROR", object: statusOf(refusal) })}\n`;
}
