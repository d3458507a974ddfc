import { afterEach, expect, it, vi } from "vitest";
import { createTestBus } from "../../src/testing/index.ts";
import { anEvent, closedAfter } from "../support/index.ts";

afterEach(() => void vi.restoreAllMocks());

/** Two subscriptions, whose observers each fail on two records. Returns the process warnings. */
async function warningsOf(busOptions = {}, options = {}) {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const ws = closedAfter(createTestBus(busOptions)).workspace("w");
  for (const name of ["a", "b"]) ws.put(anEvent(name));
  const fail = () => Promise.reject(new Error(`no\n\u001b[2J${"x".repeat(1_000)}`));
  await Promise.all([{}, { group: "g" }].map((more) => ws.events.observe(fail, { ...options, ...more }).synced));
  return warn.mock.calls;
}

it("an observer that throws with no onError and no logger gives one process warning, short and on one line", async () => {
  const [[text, { code }], ...others] = await warningsOf();
  expect(text).toMatch(/^an observer failed: workspace "w", record "a", cause "no\\n\\u001b\[2Jx{190,200}…"$/);
  expect([code, others]).toEqual(["CONTRACTBUS_OBSERVER_FAILED", []]);
});

it("gives none with onError, or with a logger", async () => {
  const [onError, warn] = [vi.fn(), vi.fn()];
  const logger = { debug() {}, info() {}, warn, error() {}, child: () => logger };
  expect([await warningsOf({}, { onError }), await warningsOf({ logger })]).toEqual([[], []]);
  expect([onError.mock.calls.length, warn.mock.calls.length]).toEqual([4, 4]);
});
