import { expect, test } from "vitest";
import { every } from "../../internal/async/every.ts";
import { RateLimit } from "../../internal/async/rate-limit.ts";
import { retry } from "../../internal/async/retry.ts";
import { Wakeup } from "../../internal/async/wakeup.ts";

const NEVER = Number.POSITIVE_INFINITY;
const failing = (times) => async (attempt) => (attempt > times ? attempt : Promise.reject(new Error(`no ${attempt}`)));

test("retry goes on until the work succeeds, and offers a wait that doubles up to its cap", async () => {
  const offered = [];
  const backoff = { initialMs: 1_000, maxMs: 4_000 };
  expect(await retry(failing(4), { backoff, onFailure: (_, { waitMs }) => offered.push(waitMs) * 0 })).toBe(5);
  expect(offered.map((ms) => Math.ceil(ms / 1_000))).toEqual([1, 2, 4, 4]);
});

test("retry gives up with what onFailure throws, or with the reason of its signal", async () => {
  const onFailure = (error, { attempt }) => (attempt < 3 ? 0 : Promise.reject(error));
  await expect(retry(failing(9), { onFailure })).rejects.toThrow("no 3");

  const stopping = new AbortController();
  const stop = () => {
    setImmediate(() => stopping.abort(new Error("stopped")));
    return NEVER;
  };
  await expect(retry(failing(9), { signal: stopping.signal, onFailure: stop })).rejects.toThrow("stopped");
});

test.each([
  [false, ["run", "wait", "run", "wait"]],
  [true, ["wait", "run", "wait", "run", "wait"]],
])("every, with waitFirst %s, runs again when it is woken, until its signal aborts", async (waitFirst, expected) => {
  const [stopping, wakeup, story] = [new AbortController(), new Wakeup(), []];
  const interval = () => {
    story.push("wait");
    wakeup.fireSoon();
    return NEVER;
  };
  let runs = 0;
  const work = () => story.push("run") && ++runs === 2 && stopping.abort();
  await every(interval, work, { signal: stopping.signal, wakeup, waitFirst });
  expect(story).toEqual(expected);
});

test("a wakeup wakes each sleeper whose own condition is met", async () => {
  const [wakeup, { signal }, woken] = [new Wakeup(), new AbortController(), []];
  let level = 0;
  const [low, high] = [1, 2].map((at) => wakeup.until(() => level >= at, NEVER, signal).then(() => woken.push(at)));
  for (const sleeper of [low, high]) {
    level++;
    wakeup.fire();
    await sleeper;
    expect(woken).toHaveLength(level);
  }
});

test("a rate limit reserves each token past its burst for a later time", () => {
  const limit = new RateLimit({ burst: 2, perSecond: 1 / 3_600 });
  const hours = Array.from({ length: 4 }, () => Math.round(limit.reserve("key") / 3_600_000));
  expect(hours).toEqual([-1, 0, 1, 2].map((hour) => expect.closeTo(hour)));
  expect(limit.admits("key")).toBe(false);
});
