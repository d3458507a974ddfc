import { afterEach, expect, it, vi } from "vitest";
import { RateLimit } from "../../internal/async/rate-limit.ts";

afterEach(() => vi.useRealTimers());

it("admits a burst, then a steady rate, for each key by itself, and saves up no more than a burst", () => {
  vi.useFakeTimers();
  const limit = new RateLimit({ burst: 5, perSecond: 10 });
  const admitted = (key: string) => Array.from({ length: 20 }, () => limit.admits(key)).filter(Boolean).length;
  expect([admitted("a"), admitted("a"), admitted("b")]).toEqual([5, 0, 5]);
  vi.advanceTimersByTime(200);
  expect(admitted("a")).toBe(2);
  vi.advanceTimersByTime(60_000);
  expect(admitted("a")).toBe(5);
});
