import { afterEach, expect, test, vi } from "vitest";
import { API_TIMEOUT_MS } from "../../internal/nats/connection/link.ts";
import { Lease } from "../../internal/nats/election/lease.ts";

afterEach(() => vi.useRealTimers());

test.each([
  ["requests", 10_000],
  ["answers", 10_000],
  ["requests", 2_000],
])("a lease outlives an outage that loses its %s for half of its %i ms", async (lost, ttlMs) => {
  vi.useFakeTimers();
  const record = { source: "eu-1", holder: "us", term: 1, ttlMs };
  const endsAt = performance.now() + ttlMs / 2;
  let revision = 1;
  const request = async (serve) => {
    if (performance.now() >= endsAt) return serve();
    if (lost === "answers") serve();
    return new Promise((_answer, fail) => setTimeout(fail, API_TIMEOUT_MS, new Error("timeout")));
  };
  const bucket = {
    read: () => request(() => ({ record, revision })),
    write: (_record, expected) => request(() => (expected === revision ? ++revision : undefined)),
  };
  const lease = new Lease(bucket, record, revision, performance.now());
  await vi.advanceTimersByTimeAsync(2 * ttlMs);
  expect(lease.isHeld()).toBe(true);
});
