import { afterEach, expect, test, vi } from "vitest";
import { API_TIMEOUT_MS } from "../../internal/nats/connection/link.ts";
import { Lease, pauseAfterMsOf } from "../../internal/nats/election/lease.ts";
import { LeaseObserver } from "../../internal/nats/election/lease-observer.ts";

afterEach(() => vi.useRealTimers());

test.each([
  ["requests", 10_000],
  ["answers", 10_000],
  ["requests", 2_000],
])("a lease outlives an outage that loses its %s for half of its %i ms", async (lost, ttlMs) => {
  vi.useFakeTimers();
  const record = { source: "eu-1", holder: "us", term: 1, ttlMs, pauseAfterMs: pauseAfterMsOf(ttlMs) };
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
  expect(lease.mayWrite()).toBe(true);
});

/** A lease that has just been won, in a bucket that cannot be reached until `isUp` is set. */
function cutOffLease(ttlMs = 10_000) {
  vi.useFakeTimers();
  const record = { source: "eu-1", holder: "us", term: 1, ttlMs, pauseAfterMs: pauseAfterMsOf(ttlMs) };
  const stored = { record, revision: 1, isUp: false };
  const request = async (serve) => (stored.isUp ? serve() : Promise.reject(new Error("no responders")));
  const write = (record, expected) =>
    expected === stored.revision ? Object.assign(stored, { record, revision: expected + 1 }).revision : undefined;
  const bucket = {
    read: () => request(() => ({ ...stored })),
    write: (record, expected) => request(() => write(record, expected)),
  };
  return { stored, lease: new Lease(bucket, record, 1, performance.now()) };
}

test.each([500, 1_500, 2_000, 10_000, 60_000])(
  "the holder of a lease of %i ms has stopped before a standby may take over",
  async (ttlMs) => {
    const { stored, lease } = cutOffLease(ttlMs);
    const standby = new LeaseObserver();
    const mayTakeOver = () => standby.observe(stored) >= 0 || standby.pausedMs() >= 0;
    while (lease.mayWrite()) {
      expect(mayTakeOver()).toBe(false);
      await vi.advanceTimersByTimeAsync(ttlMs / 100);
    }
    expect(mayTakeOver()).toBe(false);
    await vi.advanceTimersByTimeAsync(ttlMs / 7);
    expect(mayTakeOver()).toBe(true);
  },
);

test("a paused lease goes on once it is renewed", async () => {
  const { stored, lease } = cutOffLease();
  lease.onResumed = vi.fn();
  await vi.advanceTimersByTimeAsync(5_000);
  expect([lease.isHeld(), lease.isPaused()]).toEqual([true, true]);
  stored.isUp = true;
  await Promise.all([lease.resumed(), vi.advanceTimersByTimeAsync(1_000)]);
  expect(lease.mayWrite()).toBe(true);
  expect(lease.onResumed).toHaveBeenCalledOnce();
});

test.each([
  ["a later revision", 2],
  ["the same revision of a new bucket", 1],
])("a paused lease ends, and stays paused, if a successor has %s", async (_, revision) => {
  const { stored, lease } = cutOffLease();
  await vi.advanceTimersByTimeAsync(4_000);
  Object.assign(stored, { record: { ...stored.record, holder: "them", term: 2 }, revision, isUp: true });
  await Promise.all([lease.resumed(), vi.advanceTimersByTimeAsync(1_000)]);
  expect([lease.isHeld(), lease.isPaused(), stored.record.holder]).toEqual([false, true, "them"]);
});

test("a paused holder neither frees nor claims a successor's lease that has its revision", async () => {
  for (const act of [(lease) => lease.release(), async (lease) => expect(await lease.isStillOurs()).toBe(false)]) {
    const { stored, lease } = cutOffLease();
    await vi.advanceTimersByTimeAsync(4_000);
    Object.assign(stored, { record: { ...stored.record, holder: "them", term: 2 }, isUp: true });
    await act(lease);
    expect(stored.record.holder).toBe("them");
  }
});

test("a lease lapses if every renewal is too slow to end its pause", async () => {
  vi.useFakeTimers();
  const record = { source: "eu-1", holder: "us", term: 1, ttlMs: 10_000, pauseAfterMs: pauseAfterMsOf(10_000) };
  const bucket = {
    read: async () => ({ record, revision: 1 }),
    write: () => new Promise((resolve) => setTimeout(resolve, record.pauseAfterMs + 100, 1)),
  };
  const lease = new Lease(bucket, record, 1, performance.now());
  await vi.advanceTimersByTimeAsync(record.ttlMs);
  expect(lease.isHeld()).toBe(false);
});

test.each([
  ["is of release 0.1.0", (_, { record }) => delete record.pauseAfterMs],
  ["has lost its bucket", (_, entry) => Object.assign(entry, { record: undefined, revision: 0 })],
  ["was cut off along with the standby", (standby) => setTimeout(() => standby.reconnected(), 4_000)],
])("a standby does not count on the pause of a holder that %s", async (_, happen) => {
  const { stored } = cutOffLease();
  const [standby, entry] = [new LeaseObserver(), structuredClone(stored)];
  standby.observe(entry);
  happen(standby, entry);
  standby.observe(entry);
  await vi.advanceTimersByTimeAsync(5_000);
  expect(standby.pausedMs()).toBeLessThan(0);
});
