import { describe, expect, test } from "vitest";
import { participationPatch, usageByBackend } from "../../internal/topics/cache/status/participation.ts";
import { backend, INJECTED_BY, NEVER, pod, replica, snapshot } from "./builders.ts";

const CHAT = { app: "chat" };
const ZERO = { prefixCount: 0, lastEventAt: null, t2HitRate: null, hitRate: null };
const published = (object, indexParticipation) => ({ ...object, status: { indexParticipation } });

/** What would be written to each backend, by name. */
function written(backends, pods, replicas) {
  const podsByName = new Map(pods.map(({ metadata }) => [metadata.name, metadata]));
  const usages = [...usageByBackend(backends, snapshot({ replicas }).replicas, podsByName)];
  return Object.fromEntries(
    usages.map(([each, usage]) => [each.metadata.name, participationPatch(each, usage)?.indexParticipation]),
  );
}

describe("a backend's participation", () => {
  const chat = backend("shop", "chat", CHAT);
  const pods = [pod("shop", "x", CHAT), pod("shop", "y", CHAT)];
  const replicas = [
    replica("shop", "x", { prefixCount: 4, hitRate: 0.9, lastEventAt: "2026-03-01T10:00:07.123456789Z" }),
    replica("shop", "y", { prefixCount: 3, lastUpdate: NEVER, lastEventAt: "2026-03-01T11:00:05+01:00" }),
  ];
  const summed = { prefixCount: 7, lastEventAt: "2026-03-01T10:00:07Z" };

  test("sums prefixes, takes the latest event, and never sets hitRate", () => {
    expect(written([chat], pods, replicas)).toEqual({ chat: { ...ZERO, ...summed } });
  });

  test("is not written again for the same snapshot, whose times have nanoseconds", () => {
    expect(written([published(chat, summed)], pods, replicas).chat).toBeUndefined();
  });

  test("is zero, without a time, for a selector that no replica fits", () => {
    expect(written([chat], [], [])).toEqual({ chat: ZERO });
  });

  test("goes back to zero when the replicas drain or the selector is cleared", () => {
    expect(written([published(chat, summed)], pods, [])).toEqual({ chat: ZERO });
    expect(written([published(backend("shop", "chat"), summed)], pods, replicas)).toEqual({ chat: ZERO });
  });

  test("counts nothing for a pod that is gone", () => {
    expect(written([chat], pods.slice(1), replicas).chat.prefixCount).toBe(3);
  });

  test.each([undefined, {}])("stays unwritten with the selector %j", (selector) => {
    expect(written([backend("shop", "idle", selector)], pods, replicas).idle).toBeUndefined();
  });

  test.each([
    [750, 1000, "0.75"],
    [0, 500, "0"],
    [0, 0, null],
    [1, 3, "0.33333334"],
    [9, 3, "1"],
    [-1, 3, "0"],
  ])("%d tier-2 hits in %d queries give the rate %j", (t2HitTokens, t2QueryTokens, rate) => {
    expect(written([chat], pods, [replica("shop", "x", { t2HitTokens, t2QueryTokens })]).chat.t2HitRate).toBe(rate);
  });
});

describe("the owner of a pod", () => {
  const backends = [backend("shop", "second", CHAT), backend("shop", "first", CHAT), backend("shop", "bare")];
  const counts = (engine, among = backends) => {
    const all = written(among, [engine], [replica("shop", "x", { prefixCount: 5 })]);
    return Object.fromEntries(Object.entries(all).map(([name, status]) => [name, status?.prefixCount]));
  };
  const injectedBy = (owner) => counts(pod("shop", "x", CHAT, { [INJECTED_BY]: owner }));

  test("is the first backend by name where selectors overlap, and the other publishes zero", () => {
    expect(counts(pod("shop", "x", CHAT))).toEqual({ first: 5, second: 0 });
  });

  test("is the one that its annotation names, with a selector or without", () => {
    expect(injectedBy("shop/second")).toEqual({ first: 0, second: 5 });
    expect(injectedBy("shop/bare")).toEqual({ first: 0, second: 0, bare: 5 });
  });

  test("is nobody if the annotation names a missing backend", () => {
    expect(injectedBy("shop/deleted")).toEqual({ first: 0, second: 0 });
  });

  test.each(["other/second", "second", ""])("is found by selector if the annotation is %j", (annotation) => {
    expect(injectedBy(annotation)).toEqual({ first: 5, second: 0 });
  });

  test("must match every label of a selector, where an empty value matches a missing label", () => {
    const among = [backend("shop", "a", { ...CHAT, tier: "gold" }), backend("shop", "b", { ...CHAT, constructor: "" })];
    expect(counts(pod("shop", "x", CHAT), among)).toEqual({ a: 0, b: 5 });
  });
});
