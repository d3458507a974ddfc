import { beforeAll, describe, expect, it } from "vitest";
import { explanationSchema } from "../../api/operations.ts";
import { forget } from "../../internal/nats/admin/forget.ts";
import { askLeader } from "../../internal/nats/connection/ask-leader.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { findStream } from "../../internal/nats/stream/stream.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { connect } from "../../src/client/index.ts";
import { createBus } from "../../src/index.ts";
import { workerMetadata, workerMetadataCrd } from "../discovery/builders.ts";
import {
  aContract,
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  runCli,
  sharedCluster,
} from "../support/index.ts";
import { natsWithUsers } from "./nats-users.ts";

const DAY = 86_400_000;

const linkTo = async (options) => closedAfter(await openConnection(options, new Telemetry().log));

async function started(options) {
  const bus = closedAfter(createBus(options));
  await bus.start();
  return bus;
}

describe("status and explain", () => {
  let nats, workspace, neighbour, link;
  const explain = (name, topic = "events", of = workspace) =>
    askLeader(link, link.subjects.explain(of, topic), explanationSchema, { body: { name } });

  beforeAll(async () => {
    const [own, other] = await Promise.all([freshWorkspace(), freshWorkspace()]);
    ({ workspace } = own);
    neighbour = other.workspace;
    nats = await natsWithUsers({
      bus: { kind: "bus" },
      operator: { kind: "operator", groups: true },
      tenant: { kind: "workspace", workspace },
    });
    await own.admin.create(aContract("render-07"));
    await own.admin.create(anEvent("key", "render-07"));
    await own.admin.create(anEvent("orphan", "absent"));
    await own.admin.create(anEvent("huge", "render-07", { spec: { ciphertext: "x".repeat(1_100_000) } }));
    await other.admin.create(anEvent("theirs"));
    const deleted = await own.admin.create(anEvent("deleted", "render-07"));
    await started({ kubeconfig: own.kubeconfig, workspaces: [workspace, neighbour], nats: nats.optionsOf("bus") });
    link = await linkTo(nats.optionsOf("tenant"));

    const client = closedAfter(await connect({ ...nats.optionsOf("operator"), groupKey: "0123456789abcdef" }));
    const { events } = client.workspace(workspace);
    await events.observe(() => {}, { group: "quick", contract: "render-07" }).synced;
    await events.observe(() => Promise.reject(new Error("no")), { group: "stuck", member: "pod-1", onError() {} })
      .synced;
    await own.admin.delete(deleted);
  });

  it("status shows an operator the leader, the counts and each group's lag", async () => {
    const { code, stdout } = await runCli(["status", ...nats.flagsOf("operator")]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^shared +kubernetes +\S+ +events +synced +2 +4$/m);
    expect(stdout).toMatch(/^shared +kubernetes +\S+ +contracts +synced +1 +1$/m);
    expect(stdout).toMatch(new RegExp(`^stuck +${workspace} +events +\\d+ +[1-9]`, "m"));
  });

  it("explain follows an event to its message, and for an operator to each group", async () => {
    const { stdout } = await runCli(["explain", workspace, "key", ...nats.flagsOf("operator")]);
    expect(stdout).toMatch(/^Object +seen, and stored/m);
    expect(stdout).toMatch(/^Contract +render-07, joined$/m);
    expect(stdout).toContain(`contractbus.state.${workspace}.events.render-07.key\n`);
    expect(stdout).toMatch(/^Message +sequence \d+, stored \S+Z: the whole record$/m);
    expect(stdout).toMatch(/^Group +quick has finished it\nGroup +stuck (has failed on it|is at work on it)/m);
    expect(stdout).toMatch(/^ +\d+ failed attempts?, the last in pod-1.*: "no"\n +1 member: pod-1 holds \d$/m);
  });

  it("a tenant may ask about its own workspace alone, and about the groups on it", async () => {
    const flags = nats.flagsOf("tenant");
    const [own, groups, ...refusals] = await Promise.all([
      runCli(["explain", workspace, "orphan", "--json", ...flags]),
      runCli(["groups", workspace, ...flags]),
      runCli(["groups", neighbour, ...flags]),
      runCli(["groups", ...flags]),
      runCli(["explain", neighbour, "theirs", ...flags]),
      runCli(["status", ...flags]),
    ]);
    expect(JSON.parse(own.stdout)).toMatchObject({ state: "synced", contract: { name: "absent", exists: false } });
    expect(own.stdout.replaceAll(workspace, "")).not.toMatch(/shared/);
    expect(JSON.parse(own.stdout).groups).toMatchObject([{ group: "stuck", failing: { error: "no" } }]);
    expect(groups.stdout).toMatch(/^ID +GROUP +WORKSPACE +FILTER +PENDING +UNFINISHED$/m);
    expect(groups.stdout).toMatch(
      /^stuck \(\w{8}\) on \S+: 1 member, \d records behind, \d failing\n +Member +pod-1 /m,
    );
    expect(groups.stdout).toMatch(/^ +Failing +orphan +\d+ failed attempts?, the last in pod-1.*: "no"$/m);
    for (const refused of refusals) {
      expect(refused).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("NATS does not permit") });
    }
  });

  it("explain tells truncated, deleted, unseen and unserved apart", async () => {
    expect(await explain("huge")).toMatchObject({ records: [{ isStored: true }], messages: [{ form: "truncated" }] });
    await expect.poll(() => explain("deleted")).toMatchObject({ records: [], messages: [{ form: "gone" }] });
    expect(await explain("theirs")).toEqual({
      state: "synced",
      records: [],
      messages: [],
      unreadable: [],
      excluded: [],
    });
    expect(await explain("key", "workers")).toMatchObject({ state: "not-served" });
    await expect(explain("Not A Name")).rejects.toThrow("the request is wrong: name");
  });

  it("explain says why an object was rejected, or left out", async () => {
    const [{ kubeconfig, workspace, admin }, { url }] = await Promise.all([freshWorkspace(), privateNats()]);
    await admin.installCrd(workerMetadataCrd());
    await admin.create(workerMetadata("idle"));
    await admin.create(workerMetadata("garbled", { data: { endpoints: { only: { type: "Endpoint" } } } }));
    await started({ kubeconfig, workspaces: [workspace], topics: ["workers"], nats: { servers: url } });
    const [idle, garbled] = await Promise.all(
      ["idle", "garbled"].map((name) => runCli(["explain", workspace, name, "--topic", "workers", "--nats", url])),
    );
    expect(idle.stdout).toMatch(/^Left out +no pod of that name is ready.*\nStream +no message$/m);
    expect(idle.stdout).not.toContain("Unreadable");
    expect(garbled.stdout).toMatch(/^Unreadable +.*endpoints.*; uid /m);
  });
});

describe("forget", () => {
  /** Two workspaces with an event and a contract each, served, and a subscriber to the events of all. */
  async function served() {
    const [a, b, { url }] = await Promise.all([freshWorkspace(), freshWorkspace(), privateNats()]);
    for (const { admin } of [a, b]) await Promise.all([admin.create(aContract("c")), admin.create(anEvent("e", "c"))]);
    const nats = { servers: url };
    const options = { kubeconfig: a.kubeconfig, clusterName: "eu", nats, leaseTtlMs: 3_000 };
    const [first, second] = [a, b].map(({ namespace }) => `eu/${namespace}`);
    const bus = await started({ ...options, workspaces: [first, second] });
    const client = closedAfter(await connect(nats));
    const held = { across: new Set(), second: new Set() };
    const holding =
      (set) =>
      ({ gone, workspace }) =>
        void (gone ? set.delete(workspace) : set.add(workspace));
    await client.workspaces("**").events.observe(holding(held.across)).synced;
    await client.workspace(second).events.observe(holding(held.second)).synced;
    return { bus, options, first, second, held, link: await linkTo(nats), url };
  }

  it("has a live leader remove what it no longer serves, and nothing else", async () => {
    const { bus, options, first, second, held, link, url } = await served();
    await expect(forget(link, "eu", {}, DAY)).rejects.toThrow(/"eu" is still served, by \S+: stop/);
    await bus.close();
    await started({ ...options, workspaces: [first], topics: ["events"] });
    const { stdout } = await runCli(["status", "--nats", url]);
    expect(stdout).toContain("! eu: events: 1 record no longer served");
    expect(stdout).toContain("! eu: contracts: 2 records no longer served");

    await expect(forget(link, "eu", { workspaces: ["eu/*"] }, DAY)).rejects.toThrow(
      `still serves events of "${first}"`,
    );
    expect(await forget(link, "eu", { workspaces: [second], dryRun: true }, DAY)).toEqual({
      records: 2,
      workspaces: 1,
    });
    expect(await runCli(["forget", "eu", "--workspace", second, "--nats", url])).toMatchObject({
      code: 0,
      stdout: "Forgot 2 records of 1 workspace.\n",
    });
    await expect.poll(() => held).toEqual({ across: new Set([first]), second: new Set() });
    expect(await forget(link, "eu", { topics: ["contracts"] }, DAY)).toEqual({ records: 1, workspaces: 1 });
  });

  it("removes a whole source that nobody leads, and frees its name for another cluster", async () => {
    const { bus, options, first, second, held, link } = await served();
    await bus.close();
    const successor = { ...options, kubeconfig: (await sharedCluster("Cluster")).kubeconfig, workspaces: ["none"] };
    await expect(started(successor)).rejects.toThrow("belongs to another cluster");
    await expect(forget(link, "ue", {}, DAY)).rejects.toThrow('no source "ue": its sources are eu');

    expect(await forget(link, "eu", { workspaces: [second] }, DAY)).toEqual({ records: 2, workspaces: 1 });
    await expect.poll(() => held).toEqual({ across: new Set([first]), second: new Set() });
    expect(await new LeaseBucket(link).list()).toMatchObject([{ source: "eu", holder: null }]);

    expect(await forget(link, "eu", {}, DAY)).toEqual({ records: 2, workspaces: 1 });
    await expect.poll(() => held.across).toEqual(new Set());
    expect(await new LeaseBucket(link).list()).toEqual([]);

    // Run again once they are old, it sweeps its own gones, and only the epoch is left.
    await eventually(async () => {
      await forget(link, "eu", {}, 100);
      expect((await findStream(link)).state.messages).toBe(1);
    });
    await started({ ...successor, workspaces: undefined });
  });

  it("waits out a crashed leader's lease, but not one that is being renewed", async () => {
    const { bus, link } = await served();
    await bus.close();
    const bucket = new LeaseBucket(link);
    const renew = async () => {
      const { record, revision } = await bucket.read("eu");
      await bucket.write({ ...record, holder: "silent", ttlMs }, revision);
    };
    let ttlMs = 3_000;
    await renew();
    let outcome;
    forget(link, "eu", {}, DAY).then(
      (done) => (outcome = done),
      (error) => (outcome = error.message),
    );
    await eventually(() => renew().then(() => outcome !== undefined));
    expect(outcome).toContain("still served, by silent");

    ttlMs = 500;
    await renew();
    expect(await forget(link, "eu", {}, DAY)).toEqual({ records: 4, workspaces: 2 });
  });
});
