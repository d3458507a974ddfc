import { Kvm } from "@nats-io/kv";
import { describe, expect, test } from "vitest";
import { createBus } from "../../../src/index.ts";
import { record, streamOf } from "../../bus/harness.ts";
import { anEvent, closedAfter, eventually, runCli } from "../../support/index.ts";
import { startStandIn } from "./stand-in.ts";
import { EXPORT_NAME, publishedBusOn } from "./test-kcp.ts";
import { twoShards } from "./two-shards.ts";

/** A leader has stored the events of both shards, and has stopped. */
async function storedByAnEarlierLeader(options = {}) {
  const { kcp, endpoints } = await twoShards(options);
  const { nats, bus, client } = await publishedBusOn(kcp);
  const [s0, s1] = ["root:s0", "root:s1"].map((path) => record(client.workspace(path).events));
  await Promise.all([s0, s1].map(({ subscription }) => subscription.synced));
  await bus.close();
  const stream = await streamOf(nats);
  const sequence = await stream.lastSequence();
  return {
    kcp,
    endpoints,
    nats,
    s0,
    s1,
    stream,
    expectNothingWritten: async () => expect(await stream.lastSequence()).toBe(sequence),
    /** Starts a leader, and gives a function that waits for a state of its whole source. */
    takeOver() {
      const next = closedAfter(
        createBus({ kubeconfig: kcp.kubeconfig, kcpExport: EXPORT_NAME, nats: { servers: nats.url } }),
      );
      next.start().catch(() => {});
      const until = (state: string, detail?: RegExp) =>
        expect
          .poll(() => next.readiness().sources[0].topics[0])
          .toMatchObject({ state, ...(detail && { detail: expect.stringMatching(detail) }) });
      return { until, close: () => next.close() };
    },
    async setEndpointsOfLease(urls: string[] | undefined) {
      const leases = await new Kvm(stream.connection).open("CONTRACTBUS_LEASES");
      const key = `source.${EXPORT_NAME}`;
      await leases.put(key, JSON.stringify({ ...(await leases.get(key)).json(), endpoints: urls }));
    },
  };
}

describe("a leader that takes over", () => {
  test("deletes nothing while kcp makes the slice again in three steps", async () => {
    const { kcp, stream, takeOver, expectNothingWritten } = await storedByAnEarlierLeader();
    kcp.remakeSlice();
    const leader = takeOver();
    await leader.until("not-installed", /has no status yet/);
    kcp.publishEndpoints({ urls: [] });
    await leader.until("synced");
    kcp.publishEndpoints();
    await eventually(async () => (await stream.status("root:s1")).synced);
    await expectNothingWritten();
  });

  test("is stale for a shard that is down and so unlisted, and so is the leader after it", async () => {
    const { kcp, endpoints, s0, s1, takeOver, expectNothingWritten } = await storedByAnEarlierLeader();
    await kcp.shards[1].stop();
    kcp.remakeSlice();
    kcp.publishEndpoints({ urls: [endpoints[0]] });
    const first = takeOver();
    await first.until("source-down", /root:s1.*contractbus forget/);
    await first.close();

    const second = takeOver();
    await second.until("source-down", /root:s1/);
    await Promise.all([s0.until("synced"), s1.until("stale", "source-down")]);
    await kcp.shards[1].start();
    await Promise.all([second.until("synced"), s1.until("synced")]);
    await expectNothingWritten();
  });

  test("goes on following a shard that the slice's selector leaves out", async () => {
    const { kcp, endpoints, s1, takeOver, expectNothingWritten } = await storedByAnEarlierLeader();
    kcp.publishEndpoints({ urls: [endpoints[0]], shardSelector: "region=eu" });
    await takeOver().until("synced");
    await expectNothingWritten();
    await kcp.unbind("root:s1");
    await expect.poll(s1.names).toEqual([]);
  });

  test.each(["", "region=eu"])(
    "ends the records of all that unbound meanwhile (selector %j)",
    async (shardSelector) => {
      const { kcp, s0, s1, takeOver } = await storedByAnEarlierLeader();
      for (const path of ["root:s0", "root:s1"]) await kcp.unbind(path);
      kcp.publishEndpoints({ shardSelector });
      await takeOver().until("synced");
      await expect.poll(() => [s0.names(), s1.names()]).toEqual([[], []]);
      await expect.poll(() => kcp.shards[1].openWatches).toBe(0);
    },
  );

  test("ends the records of a workspace that went by its id and unbound meanwhile", async () => {
    const kcp = await startStandIn();
    await kcp.createWorkspace("root:a");
    await kcp.bind("root:a", { withPath: false });
    await kcp.create("root:a", anEvent("key"));
    const { bus, start, client } = await publishedBusOn(kcp);
    const seen = record(client.workspace(kcp.workspace("root:a").id).events);
    await seen.subscription.synced;
    await bus.close();
    await kcp.unbind("root:a");
    await start();
    await expect.poll(() => seen.story().filter((told) => /^[+-]/.test(told))).toEqual(["+key", "-key"]);
  });

  test("does not wait for an old address once it has found every stored workspace", async () => {
    const { endpoints, takeOver, setEndpointsOfLease, expectNothingWritten } = await storedByAnEarlierLeader();
    const stopped = await startStandIn();
    await stopped.stop();
    await setEndpointsOfLease([endpoints[0], stopped.endpointOf(stopped.shards[0])]);
    await takeOver().until("synced");
    await expectNothingWritten();
  });

  test("keeps a missing workspace if the lease names no endpoints, until the operator forgets it", async () => {
    const { kcp, nats, endpoints, s1, takeOver, setEndpointsOfLease, expectNothingWritten } =
      await storedByAnEarlierLeader();
    await setEndpointsOfLease(undefined);
    kcp.publishEndpoints({ urls: [endpoints[0]] });
    const leader = takeOver();
    await leader.until("source-down", /root:s1.*contractbus forget/);
    await leader.close();
    await expectNothingWritten();

    const forgotten = await runCli(["forget", EXPORT_NAME, "--workspace", "root:s1", "--nats", nats.url]);
    expect(forgotten).toMatchObject({ code: 0 });
    await takeOver().until("synced");
    await expect.poll(s1.names).toEqual([]);
  });

  test("sends no credentials to a host that only the lease names", async () => {
    const { kcp, endpoints, takeOver, setEndpointsOfLease, expectNothingWritten } = await storedByAnEarlierLeader();
    const other = await startStandIn();
    await setEndpointsOfLease([endpoints[0], other.endpointOf(other.shards[0]).replace("127.0.0.1", "localhost")]);
    kcp.publishEndpoints({ urls: [endpoints[0]] });
    await takeOver().until("source-down", /localhost.*root:s1/);
    expect(other.shards[0].connections).toBe(0);
    await expectNothingWritten();
  });

  test("keeps the records under a path that kcp now refuses to tell", async () => {
    const { kcp, s1, takeOver } = await storedByAnEarlierLeader({ withPath: false });
    kcp.showsLogicalClusters = false;
    const leader = takeOver();
    await leader.until("forbidden", /gives no path/);
    await s1.until("stale", "forbidden");
    for (const path of ["root:s0", "root:s1"]) await kcp.bind(path);
    await Promise.all([leader.until("synced"), s1.until("synced")]);
    expect(s1.story()).not.toContain("-key");
  });
});
