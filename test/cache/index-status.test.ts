import { describe, expect, test } from "vitest";
import { indexPatch, indexStatus } from "../../internal/topics/cache/status/index-status.ts";
import { parseSnapshot } from "../../internal/topics/cache/status/snapshot.ts";
import { NEVER, onTheWire, replica, snapshot, snapshotBody } from "./builders.ts";

const SERVER = "http://cache:8081/snapshot";
const statusOf = (fields, now = "2026-03-01T12:00:00.9Z") =>
  onTheWire(indexStatus(snapshot(fields), SERVER, new Date(now)));

describe("reading a snapshot", () => {
  test("null lists are empty, and unknown fields are ignored", () => {
    expect(snapshot({ novel: true })).toEqual({ replicas: [], tenants: [], totalPrefixes: 0, hotPrefixes: 0 });
  });

  test("times become whole seconds in UTC, and the zero time becomes none", () => {
    const times = { lastUpdate: NEVER, lastEventAt: "2026-03-01T12:00:00.999999999+02:00" };
    expect(snapshot({ replicas: [replica("shop", "a", times)] }).replicas).toMatchObject([
      { lastUpdate: undefined, lastEventAt: "2026-03-01T10:00:00Z" },
    ]);
  });

  test.each([
    ["<html>secret</html>", /^it is not JSON$/],
    ["", /not JSON/],
    ["null", /expected object/],
    ["[]", /expected object/],
    ['{"status":"ok"}', /none of a snapshot's fields/],
    [snapshotBody({ totalPrefixes: 1.5 }), /^totalPrefixes/],
    [snapshotBody({ totalPrefixes: 2 ** 53 }), /^totalPrefixes/],
    [snapshotBody({ replicas: [replica("shop", "a", { hitRate: "0.5" })] }), /^replicas.0.hitRate/],
    [snapshotBody({ replicas: [replica("shop", "a", { pressure: 1e39 })] }), /^replicas.0.pressure/],
    [snapshotBody({ replicas: [replica("shop", "a", { lastUpdate: "today" })] }), /^replicas.0.lastUpdate/],
  ])("%s is refused", (body, problem) => {
    expect(() => parseSnapshot(body)).toThrow(problem);
  });
});

describe("the CacheIndex status", () => {
  test("holds totals, the server and sorted rows with rates as text, and discards memoryUsed", () => {
    const status = statusOf({
      totalPrefixes: 7,
      hotPrefixes: 2,
      replicas: [replica("shop", "b", { cacheMemoryBytes: 512, hitRate: 0.8, pressure: 0.25 }), replica("", "a")],
      tenants: [
        { tenantId: "shop", indexEntries: 5, hitRate: 0.8, hitRateReported: true, memoryUsed: 999 },
        { tenantId: "", indexEntries: 2, hitRate: 0, memoryUsed: 0 },
      ],
    });
    const lastUpdate = "2026-03-01T10:00:00Z";
    expect(status).toEqual({
      observedServer: SERVER,
      lastUpdated: "2026-03-01T12:00:00Z",
      prefixes: { summary: { total: 7, hot: 2 } },
      replicas: [
        { id: "a", hitRate: "0", pressure: "0", lastUpdate },
        { id: "b", tenant: "shop", cacheMemoryBytes: 512, hitRate: "0.8", pressure: "0.25", lastUpdate },
      ],
      tenants: [
        { id: "shop", indexEntries: 5, hitRate: "0.8", memoryUsed: 0 },
        { id: "", indexEntries: 2, memoryUsed: 0 },
      ],
    });
  });

  test("leaves out replicas without statistics, and of two with one id keeps the later tenant's", () => {
    const replicas = [replica("b", "twin"), replica("c", "twin"), replica("a", "twin")];
    const silent = [replica("z", "twin", { lastUpdate: NEVER }), replica("a", "new", { lastUpdate: NEVER })];
    expect(statusOf({ replicas: [...replicas, ...silent] }).replicas).toMatchObject([{ id: "twin", tenant: "c" }]);
  });

  test("keeps a reported zero apart from an unreported rate", () => {
    const tenants = [
      { tenantId: "cold", indexEntries: 0, hitRate: 0, hitRateReported: true },
      { tenantId: "silent", indexEntries: 0, hitRate: 0 },
    ];
    expect(statusOf({ tenants }).tenants).toEqual([
      { id: "cold", indexEntries: 0, memoryUsed: 0, hitRate: "0" },
      { id: "silent", indexEntries: 0, memoryUsed: 0 },
    ]);
  });

  test("keeps the rates of an older server, which sends no presence flags", () => {
    const old = { replicas: [replica("shop", "a", { hitRate: 0.5 })], tenants: [{ tenantId: "shop", hitRate: 0.5 }] };
    expect(statusOf(old)).toMatchObject({ replicas: [{ hitRate: "0.5" }], tenants: [{ hitRate: "0.5" }] });
  });

  test("holds a repeated tenant once", () => {
    const tenants = [1, 2].map((indexEntries) => ({ tenantId: "shop", indexEntries }));
    expect(statusOf({ tenants }).tenants).toMatchObject([{ id: "shop", indexEntries: 2 }]);
  });

  test("is not patched for a change of times alone, but is for one of memory", () => {
    const index = { status: statusOf({ replicas: [replica("shop", "a")] }) };
    const later = (fields) => statusOf({ replicas: [replica("shop", "a", fields)] }, "2027-01-01T00:00:00Z");
    expect(indexPatch(index, later({ lastUpdate: "2026-12-31T00:00:00Z" }))).toBeUndefined();
    expect(indexPatch(index, later({ cacheMemoryBytes: 1 }))).toMatchObject({ replicas: [{ cacheMemoryBytes: 1 }] });
  });
});
