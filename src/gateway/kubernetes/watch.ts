import type { FastifyReply } from "fastify";
import { childController, MAX_TIMER_MS } from "../../../internal/async/index.ts";
import { Outlet } from "../http/outlet.ts";
import { Refusal } from "../http/refusal.ts";
import { Follower } from "../mirror/follower.ts";
import type { View } from "../mirror/view.ts";
import type { ListOptions } from "./query.ts";
import type { Representation } from "./representations.ts";
import { statusObjectOf } from "./status.ts";

const INITIAL_EVENTS_END = { "k8s.io/initial-events-end": "true" };

export function expired(): Refusal {
  return new Refusal("conflict", "too old resource version: list again", { status: 410 });
}

export function beginsWithReplay({ resourceVersion, sendInitialEvents }: ListOptions): boolean {
  return sendInitialEvents ?? resourceVersion === undefined;
}

/** Sends a watch until its time is up, its caller loses the right, or the state is stale. */
export async function sendWatch(
  reply: FastifyReply,
  view: View,
  representation: Representation,
  options: ListOptions,
  signal: AbortSignal,
): Promise<void> {
  const { resourceVersion, sendInitialEvents, allowWatchBookmarks, timeoutSeconds } = options;
  const replays = beginsWithReplay(options);
  const ending = childController(signal);
  const outlet = new Outlet(reply, "application/json", ending.signal);
  const position = replays || resourceVersion === undefined ? view.position : view.resume(resourceVersion);
  // Clients look for a 410 in the stream, where the API server puts it.
  if (position === undefined) return outlet.end(errorEvent(expired()));

  const follower = new Follower(view, outlet, position);
  const bookmark = (): string => (allowWatchBookmarks ? representation.bookmark(follower.checkpoint()) : "");
  /** Resolves with whether the caller may resume. From the middle of the first events, it would never get the rest. */
  const send = async (): Promise<boolean> => {
    if (replays && !(await follower.replay((entries) => representation.events({ entries, since: -1n })))) return false;
    if (sendInitialEvents) await outlet.write(representation.bookmark(follower.checkpoint(), INITIAL_EVENTS_END));
    const end = await follower.follow({ encoding: representation.events, idle: bookmark });
    return end !== "expired";
  };
  const timer = setTimeout(() => ending.abort(), Math.min(timeoutSeconds * 1_000 || MAX_TIMER_MS, MAX_TIMER_MS));
  outlet.flushHeaders();
  const mayResume = await send().finally(() => clearTimeout(timer));
  if (signal.reason instanceof Refusal) outlet.end(errorEvent(signal.reason));
  else outlet.end(mayResume ? bookmark() : errorEvent(expired()));
}

function errorEvent(refusal: Refusal): string {
  return `${JSON.stringify({ type: "ERROR", object: statusObjectOf(refusal) })}\n`;
}
