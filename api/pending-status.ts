// The API server takes a new event and its status in two calls. The first marks the event, so that every process
// that watches it, and not only the writer, knows that the status is to come.
import { z } from "zod";
import { STATUS_FOLLOWS } from "./kubernetes.ts";

/** Longer than a write and the removal of its event may take. The rest allows for a late watch and unequal clocks. */
export const STATUS_WAIT_MS = 15_000;

const awaitingSchema = z.object({
  metadata: z.object({ annotations: z.object({ [STATUS_FOLLOWS]: z.string() }) }),
  status: z.null().optional(),
});

/** The value of the annotation: the time by the writer's clock, and an id by which the writer knows its own event. */
export function newMark(): string {
  return `${new Date().toISOString()} ${crypto.randomUUID()}`;
}

/**
 * For how much longer the event's status is worth waiting for, which is 0 once it has one. The wait ends at a fixed time,
 * so an event that one leader has given up on is not held back again by the next. A mark from far in the future is ignored.
 */
export function statusDueInMs(event: unknown, waitMs = STATUS_WAIT_MS): number {
  // Every event of every list comes here, so only a marked one is checked against the schema.
  if (Object(event).metadata?.annotations?.[STATUS_FOLLOWS] === undefined) return 0;
  const mark = awaitingSchema.safeParse(event).data?.metadata.annotations[STATUS_FOLLOWS];
  const ageMs = Date.now() - Date.parse(mark?.split(" ")[0] ?? "");
  return Math.abs(ageMs) < waitMs ? waitMs - ageMs : 0;
}
