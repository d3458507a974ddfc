import { describe, expect, test } from "vitest";
import { createBus } from "../../../src/index.ts";
import { record } from "../../bus/harness.ts";
import { closedAfter, eventually } from "../../support/index.ts";
import { busOn, EXPORT_NAME, placesIn } from "./test-kcp.ts";
import { twoShards } from "./two-shards.ts";

describe("a running bus", () => {
  test("says synced only after the last of the three steps in which kcp makes a slice", async () => {
    const { kcp } = await twoShards();
    kcp.remakeSlice();
    const bus = closedAfter(createBus({ kubeconfig: kcp.kubeconfig, kcpExport: EXPORT_NAME }));
    const seen = record(bus.workspace("root:s1").events);
    await seen.until("stale", "not-installed");
    kcp.publishEndpoints({ urls: [] });
    await seen.until("stale", "starting");
    kcp.publishEndpoints();
    await seen.until("synced");
    expect(seen.story().filter((step) => !step.startsWith("stale"))).toEqual(["+key", "synced"]);
  });

  test("asks a shard that drops out of the slice, and is stale while it does not answer", async () => {
    const { kcp, endpoints } = await twoShards();
    const seen = record((await busOn(kcp)).workspace("root:s1").events);
    await seen.subscription.synced;
    const lists = () => kcp.shards[1].requests.filter((request) => /apibindings\?(?!.*watch=)/.test(request)).length;
    const listsBefore = lists();

    kcp.publishEndpoints({ urls: [endpoints[0]] });
    await eventually(() => lists() > listsBefore || seen.names().length === 0);
    await kcp.shards[1].stop();
    await expect.poll(seen.story).toEqual(["+key", "synced", "stale:source-down"]);
  });

  test("does not call a workspace empty that may be outside the slice's selector", async () => {
    const { kcp, endpoints } = await twoShards();
    kcp.publishEndpoints({ urls: [endpoints[0]], shardSelector: "region=eu" });
    const bus = await busOn(kcp);
    await expect(bus.workspace("root:s1").events.list()).rejects.toMatchObject({ reason: "not-served" });
    expect(await placesIn(bus.workspaces("**").events)).toEqual(["root:s0 key"]);
  });
});
