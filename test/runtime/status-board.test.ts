import { expect, test } from "vitest";
import { settledWithin } from "../../internal/async/timers.ts";
import { StatusBoard } from "../../internal/runtime/status-board.ts";

test("a source that leaves the bus is reported as not served, and no longer keeps the others from being synced", async () => {
  const told = [];
  const noBacklog = (passed) => passed();
  const board = new StatusBoard(noBacklog, ({ source, type, reason }) => told.push(`${source} ${reason ?? type}`));
  const a = { type: "synced", source: "a" };
  board.update([a, { type: "stale", reason: "starting", source: "b" }]);
  board.update([a]);
  expect(told).toEqual(["a synced", "b starting", "b not-served"]);
  expect(board.overall).toEqual({ type: "synced" });
  expect(await settledWithin(0, board.synced)).toBe(true);
});
