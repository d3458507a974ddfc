import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { eventually } from "../support/index.ts";
import { aVllmPod } from "./builders.ts";
import { mockMaster } from "./mock-master.ts";
import { rig, WORKSPACE } from "./rig.ts";

/** Masters `m0`, `m1` and so on, which all stand by, and these vLLM pods. `sync` lists them and awaits the first poll. */
async function fleetOf(count: number, pods = [aVllmPod("v", "10.0.0.1")]) {
  const masters = await Promise.all(Array.from({ length: count }, () => mockMaster()));
  for (const master of masters) master.standsBy();
  const made = rig("engines");
  made.source.put(...masters.map((master, index) => master.pod(`m${index}`)), ...pods);
  const engine = (name: string) => made.records().find((record) => record.name === name)?.engine;
  return {
    ...made,
    masters,
    engine,
    /** The published master, and the endpoint of `v`. */
    published: () => [engine("master")?.pod, engine("v")?.mooncake.transportEndpoint],
    async sync() {
      made.source.listed();
      await eventually(() => made.state.health(WORKSPACE).ready);
    },
  };
}

describe("of several ready masters", () => {
  it("the one that answers is published and polled, and its standbys are no trouble", async () => {
    const { masters, sync, published, exclusions, logs, counts } = await fleetOf(3);
    masters[1].lists("10.0.0.1:1");
    await sync();
    expect(published()).toEqual(["m1", "10.0.0.1:1"]);
    expect(exclusions()).toEqual({ m0: "spare-master", m2: "spare-master" });
    expect([logs.lines, Object.keys(counts)]).toEqual([[], ["ok"]]);
  });

  it("a proxy's text is no list of segments, so it unresolves no pod and replaces no leader", async () => {
    const { masters, sync, published, news } = await fleetOf(2);
    masters[1].lists("10.0.0.1:1");
    await sync();
    news();
    for (const master of masters) master.answers((reply) => reply.end("unavailable"));
    for (const master of [masters[1], masters[0], masters[1]]) await master.polled();
    expect([news(), published()]).toEqual([[], ["m1", "10.0.0.1:1"]]);
  });

  it("the one that answers is published where there is no vLLM pod", async () => {
    const { masters, sync, published } = await fleetOf(2, []);
    masters[1].lists();
    await sync();
    expect(published()).toEqual(["m1", undefined]);
  });

  it("the next leader is followed, and resolutions stand until its clients have had time to register", async () => {
    const { masters, sync, published, news } = await fleetOf(3);
    masters[1].lists("10.0.0.1:1");
    await sync();
    news();

    masters[1].standsBy();
    await masters[1].polled();
    expect(news()).toEqual([]);
    masters[2].lists();
    await masters[2].polled();
    expect([news(), published()]).toEqual([["+master"], ["m2", "10.0.0.1:1"]]);
    masters[2].lists("10.0.0.1:2");
    await expect.poll(published).toEqual(["m2", "10.0.0.1:2"]);
  });

  it("no standby is published between the leader's pod going and the next leader answering", async () => {
    const { source, masters, sync, published } = await fleetOf(3);
    masters[0].lists("10.0.0.1:1");
    await sync();
    source.delete(masters[0].pod("m0"));
    await masters[1].polled();
    expect(published()).toEqual([undefined, "10.0.0.1:1"]);
    masters[2].lists("10.0.0.1:1");
    await expect.poll(published).toEqual(["m2", "10.0.0.1:1"]);
  });

  it("the stored one stands after a restart of the bus, while none answers", async () => {
    const before = await fleetOf(3);
    before.masters[1].lists("10.0.0.1:1");
    await before.sync();
    const { state, sync, published } = await fleetOf(3);
    state.restore(before.records());
    await sync();
    expect(published()).toEqual(["m1", "10.0.0.1:1"]);
  });
});

describe("a pod's transport endpoint", () => {
  it("is the te_endpoint that a real master gave for clients with P2PHANDSHAKE", async () => {
    const { masters, sync, engine } = await fleetOf(1, [aVllmPod("four", "127.0.0.3"), aVllmPod("six", "::1")]);
    const details = readFileSync(new URL("fixtures/mooncake-segments-detail.json", import.meta.url));
    masters[0].answers((reply) => reply.end(reply.req.url === "/get_segments_detail" ? details : "127.0.0.3:14001\n"));
    await sync();
    expect([engine("four").mooncake, engine("six").mooncake]).toMatchObject([
      { transportEndpoint: "127.0.0.3:15992", host: "127.0.0.3", transferPort: 15_992 },
      { transportEndpoint: "::1:16674", host: "::1", transferPort: 16_674 },
    ]);
  });

  it.each([
    ["the segment is named after a host", { segment_name: "vllm-0:1", te_endpoint: "10.0.0.1:2" }, "10.0.0.1:2"],
    ["it is on another interface", { segment_name: "10.0.0.1:1", te_endpoint: "192.0.2.1:2" }, "192.0.2.1:2"],
    ["te_endpoint is empty", { segment_name: "10.0.0.1:1", te_endpoint: "" }, "10.0.0.1:1"],
    ["the segment is on its way out", { segment_name: "10.0.0.1:1", status: "UNMOUNTING" }, undefined],
  ])("is right where %s", async (_, segment, endpoint) => {
    const { masters, sync, published } = await fleetOf(1);
    masters[0].lists(segment);
    await sync();
    expect(published()).toEqual(["m0", endpoint]);
  });

  it("is the segment's name on a master that has no /get_segments_detail", async () => {
    const { masters, sync, published } = await fleetOf(1);
    masters[0].answers((reply) =>
      reply.req.url === "/get_all_segments" ? reply.end("10.0.0.1:1\n") : reply.writeHead(404).end("404 Not Found"),
    );
    await sync();
    expect(published()).toEqual(["m0", "10.0.0.1:1"]);
  });

  it.each([
    ["is cut short", '{"total_segments":1,"segments":[{"segment_na'],
    ["lists fewer segments than it counts", '{"total_segments":1,"segments":[]}'],
    ["is another server's JSON", '{"status":"ok"}'],
    ["is another server's page", "<html>Welcome</html>"],
  ])("stands while the reply %s", async (_, body) => {
    const { masters, sync, published, logs } = await fleetOf(1);
    masters[0].lists("10.0.0.1:1");
    await sync();
    masters[0].answers((reply) => reply.end(body));
    await eventually(() => logs.lines.length > 0 || published()[1] === undefined);
    expect(published()).toEqual(["m0", "10.0.0.1:1"]);
  });
});
