import { expect, test, vi } from "vitest";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { deferred } from "../../internal/async/index.ts";
import { HeldRequests } from "../../internal/nats/requests/held-requests.ts";
import { eventually } from "../support/eventually.ts";

const NOW = { waitMs: 0 };

test("workspaces take turns, so that a thousand requests of one delay another's by one page", async () => {
  const answered = [];
  const held = new HeldRequests({ takeTurn: ({ lane }) => answered.push(lane) }, new AbortController().signal);
  for (let count = 0; count < 1_000; count++) held.add({ lane: "busy" }, NOW, "due");
  held.add({ lane: "quiet" }, NOW, "due");
  await eventually(() => answered.length === 1_001);
  expect(answered.indexOf("quiet")).toBe(1);
  expect(held.size).toBe(0);
});

test("no more pages are sent while NATS has not confirmed those in flight", async () => {
  const confirmed = deferred<void>();
  const confirm = vi.fn(() => confirmed.promise);
  const takeTurn = vi.fn(() => WATCH_LIMITS.bytesInFlight / 4);
  const held = new HeldRequests({ takeTurn, confirm }, new AbortController().signal);
  for (let count = 0; count < 6; count++) held.add({ lane: "w" }, NOW, "due");
  await eventually(() => expect(confirm).toHaveBeenCalled());
  expect(takeTurn).toHaveBeenCalledTimes(4);
  confirmed.resolve();
  await eventually(() => expect(takeTurn).toHaveBeenCalledTimes(6));
});
