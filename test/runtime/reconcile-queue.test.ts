import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { TerminalError } from "../../api/errors.ts";
import { backoffMs, RECORD_BACKOFF } from "../../internal/async/backoff.ts";
import { deferred } from "../../internal/async/deferred.ts";
import { ReconcileQueue } from "../../internal/runtime/reconcile-queue.ts";

afterEach(() => vi.useRealTimers());

const attempted = (queue) => new Promise((passed) => queue.afterAttempts(passed));

function queueOf(reconcile, concurrency = 1) {
  const runs = [];
  const queue = new ReconcileQueue({ concurrency, reconcile: (key) => runs.push(key) && reconcile(key) });
  return { queue, runs };
}

test("a key runs once at a time, and once more however often it was added meanwhile", async () => {
  const [started, finish] = [deferred(), deferred()];
  const { queue, runs } = queueOf(() => {
    started.resolve();
    return finish.promise;
  }, 4);
  queue.add("a");
  queue.add("a");
  await started.promise;
  for (let times = 0; times < 5; times++) queue.add("a");
  await nextTurn();
  expect(runs).toEqual(["a"]);
  finish.resolve();
  await attempted(queue);
  expect(runs).toEqual(["a", "a"]);
  expect(queue.size).toBe(0);
});

test("no more keys run at a time than the concurrency allows", async () => {
  let running = 0;
  let most = 0;
  const { queue } = queueOf(async () => {
    most = Math.max(most, ++running);
    await nextTurn();
    running--;
  }, 3);
  for (let key = 0; key < 20; key++) queue.add(String(key));
  await attempted(queue);
  expect(most).toBe(3);
});

test("a quiet lane waits for one key of a busy one, not for all", async () => {
  const { queue, runs } = queueOf(() => {});
  for (let key = 0; key < 1_000; key++) queue.add(`busy ${key}`, "busy");
  queue.add("quiet", "quiet");
  await attempted(queue);
  expect(runs.slice(0, 3)).toEqual(["busy 0", "quiet", "busy 1"]);
});

test("lanes take turns of the length that is asked for", async () => {
  const runs = [];
  const queue = new ReconcileQueue({ concurrency: 1, quantum: 2, reconcile: (key) => void runs.push(key) });
  for (const key of ["a1", "a2", "a3", "a4", "a5", "b1", "c1", "c2", "c3"]) queue.add(key, key[0]);
  await attempted(queue);
  expect(runs.join(" ")).toBe("a1 a2 b1 c1 c2 a3 a4 c3 a5");
});

test("keys that a lane adds during its turn take the rest of that turn, and no more", async () => {
  const runs = [];
  const reconcile = (key) => {
    runs.push(key);
    if (key === "a0") for (const more of ["a1", "a2", "a3"]) queue.add(more, "a");
  };
  const queue = new ReconcileQueue({ concurrency: 1, quantum: 3, reconcile });
  for (const key of ["a0", "b0", "c0"]) queue.add(key, key[0]);
  await attempted(queue);
  await attempted(queue);
  expect(runs.join(" ")).toBe("a0 a1 a2 b0 c0 a3");
});

test("a handler that never waits still lets the event loop turn", async () => {
  let hasTurned = false;
  const { queue } = queueOf((key) => void (hasTurned || queue.add(key)));
  queue.add("spins");
  await nextTurn();
  await nextTurn();
  hasTurned = true;
  await queue.close();
  expect(queue.size).toBe(0);
});

test("failures back off for each key alone, a change cuts the wait short, and success starts the count again", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  vi.spyOn(Math, "random").mockReturnValue(0);
  const timers = vi.spyOn(globalThis, "setTimeout");
  const outcomes = ["fail", "fail", "fail", "requeue", "fail", "terminal"];
  const { queue, runs } = queueOf(() => {
    const outcome = outcomes.shift();
    if (outcome === "requeue") return { requeueAfterMs: 2 ** 40 };
    throw outcome === "terminal" ? new TerminalError("no") : new Error("again");
  });
  while (outcomes.length > 0) {
    queue.add("a");
    await attempted(queue);
  }
  expect(timers.mock.calls.map(([, ms]) => ms)).toEqual([500, 1_000, 2_000, 2 ** 31 - 1, 500]);
  expect([runs.length, queue.size, vi.getTimerCount()]).toEqual([6, 0, 0]);
  vi.restoreAllMocks();
});

test("backoff is jittered, and never passes its cap", () => {
  const waits = Array.from({ length: 100 }, () => backoffMs(RECORD_BACKOFF, 5_000));
  expect(new Set(waits).size).toBeGreaterThan(90);
  expect(Math.max(...waits)).toBeLessThanOrEqual(300_000);
  expect(Math.min(...waits)).toBeGreaterThanOrEqual(240_000);
});

test("a barrier waits for first attempts, not for retries, dropped keys or later keys", async () => {
  const { queue, runs } = queueOf(() => Promise.reject(new Error("always")));
  for (const key of ["a", "dropped", "b"]) queue.add(key);
  const passedAfter = new Promise((resolve) => queue.afterAttempts(() => resolve([...runs])));
  queue.add("later");
  queue.drop("dropped");
  expect(await passedAfter).toEqual(["a", "b"]);
  await queue.close();
});

test("closing starts nothing more, leaves no timer, and outlasts a handler that hangs", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const started = deferred();
  const { queue, runs } = queueOf((key) =>
    key === "hangs" ? new Promise(() => started.resolve()) : { requeueAfterMs: 1_000 },
  );
  for (const key of ["waits", "hangs", "never"]) queue.add(key);
  await started.promise;
  const closed = queue.close();
  await vi.runAllTimersAsync();
  await closed;
  expect(runs).toEqual(["waits", "hangs"]);
});
