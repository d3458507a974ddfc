import { describe, expect, it } from "vitest";
import { connect } from "../../src/index.ts";
import { record, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, freePort, privateNats, proxyTo, runCli } from "../support/index.ts";
import { linkTo, natsWith, placeOn } from "./harness.ts";

/** A hub in the JetStream domain `hub`, and a leaf node that reaches it through `proxy`. */
async function hubAndLeaf(leafDomain?: string, leafConfig = "", remoteConfig = "") {
  const port = await freePort();
  const proxy = await proxyTo(port);
  const hub = await natsWith(
    "domain: hub",
    `leafnodes { listen: "127.0.0.1:${port}", advertise: "127.0.0.1:${proxy.port}" }`,
  );
  const config = `${leafConfig}\nserver_name: leaf\nleafnodes { reconnect: 1, remotes: [{ url: "nats://127.0.0.1:${proxy.port}", ${remoteConfig} }] }`;
  const leaf = await (leafDomain
    ? natsWith(`domain: ${leafDomain}`, config)
    : privateNats({ jetstream: false, config }));
  const { connection } = await linkTo({ servers: leaf.url });
  const isLinked = () => connection.request("$JS.hub.API.INFO").then(Boolean, () => false);
  await eventually(isLinked);
  return { hub, leaf, proxy, isLinked, throughLeaf: { servers: leaf.url, jsDomain: "hub" } };
}

const rolesOf = (...buses) => buses.map((bus) => bus.readiness().sources[0].role).sort();

describe.concurrent("behind a leaf node", () => {
  it.each([
    ["with no JetStream", undefined],
    ["with a domain of its own", "edge"],
  ])("%s, the bus, its subscribers, groups and commands use the hub's stream", async (_, leafDomain) => {
    const { hub, leaf, throughLeaf } = await hubAndLeaf(leafDomain);
    const place = await placeOn(leaf, { nats: throughLeaf, allowWrites: true, goneTtlMs: 1_000 });
    const { admin, a, newBus, reader, remote, doctor, workspace } = place;
    expect(await doctor()).toEqual([]);
    const onLeaf = newBus();
    await onLeaf.start();
    const onHub = newBus({ nats: { servers: hub.url } });
    await onHub.start();
    expect(rolesOf(onLeaf, onHub)).toEqual(["leader", "standby"]);
    expect(await doctor()).toEqual([]);

    const events = await reader();
    const across = closedAfter(await connect(throughLeaf)).workspaces("**").events;
    const watchers = [
      record(events),
      record(across),
      record(events, { group: "streamed" }),
      record(across, { group: "across" }),
      // A member that asks one workspace's leader needs no domain.
      record(await remote({ jsDomain: undefined }), { group: "g" }),
    ];
    await Promise.all(watchers.map(({ subscription }) => subscription.synced));
    await events.create({ name: "b", spec: {} });
    await admin.delete(a);
    for (const watcher of watchers) await eventually(() => expect(watcher.names()).toEqual(["b"]));
    const stream = await streamOf(hub);
    await eventually(async () => (await stream.subjects()).length === 1);
    const { stdout } = await runCli(["status", "--nats", leaf.url, "--js-domain", "hub"]);
    expect(stdout).toMatch(new RegExp(`^g +${workspace} +events`, "m"));

    // The leader cannot overhear a request that is made on the hub.
    await stream.manager.streams.purge(subjects.stream, { filter: subjects.allState });
    await onHub.close();
    await eventually(async () => (await stream.subjects()).length === 1);
  });

  it("that keeps the bus's subjects back, doctor and the bus say so", async () => {
    const { hub, leaf, throughLeaf } = await hubAndLeaf(undefined, "", 'deny_exports: ["contractbus.>"]');
    const { newBus, doctor, logs } = await placeOn(leaf, { nats: throughLeaf });
    const onHub = newBus({ nats: { servers: hub.url } });
    await onHub.start();
    await onHub.close();
    expect(await doctor()).toEqual([expect.stringMatching(/^failed storage: no stream takes a write .*deny_exports/)]);
    await (await streamOf(hub)).manager.streams.delete(subjects.stream);
    newBus()
      .start()
      .catch(() => {});
    await eventually(() => expect(logs.text()).toContain("deny_exports"));
  });

  it("with no --js-domain, each command that needs the stream names that flag, and the others ask the leader", async () => {
    const { leaf, throughLeaf } = await hubAndLeaf("edge");
    const { newBus, remote, workspace } = await placeOn(leaf, { nats: throughLeaf });
    await newBus().start();
    for (const line of ["status", "groups", "forget other"]) {
      expect((await runCli([...line.split(" "), "--nats", leaf.url])).stderr, line).toContain("--js-domain");
    }
    await record(await remote(), { group: "billing" }).subscription.synced;
    for (const line of [`explain ${workspace} a`, `groups ${workspace}`]) {
      const run = await runCli([...line.split(" "), "--nats", leaf.url]);
      expect(run, line).toMatchObject({ code: 0, stderr: "", stdout: expect.stringContaining("billing") });
    }
  });

  it("the users that `permissions --js-domain` prints can serve and read", async () => {
    const printed = async (...flags) =>
      JSON.parse((await runCli(["permissions", "--json", "--js-domain", "hub", ...flags])).stdout);
    const [bus, operator] = await Promise.all([printed("--serve"), printed("--operator", "--groups")]);
    const users = Object.entries({ bus, operator, free: {} }).map(([user, { permissions }]) => ({
      user,
      password: "p",
      permissions,
    }));
    const { leaf, throughLeaf } = await hubAndLeaf(
      "edge",
      `authorization { users: ${JSON.stringify(users)} }\nno_auth_user: free`,
    );
    const as = (user, { inboxPrefix }) => ({ ...throughLeaf, user, password: "p", inboxPrefix });
    const { newBus, reader, remote, doctor, logs } = await placeOn(leaf, { nats: as("bus", bus) });
    expect(await doctor()).toEqual([]);
    await newBus().start();
    expect(await doctor()).toEqual([]);
    const events = await reader(as("operator", operator));
    const led = record(await remote(as("operator", operator)), { group: "led" });
    for (const watcher of [record(events), record(events, { group: "g" }), led])
      await eventually(() => watcher.names().length === 1);
    expect(logs.text()).not.toContain("does not permit");
  });

  it("with a domain of its own and no --js-domain, a second bus is refused and a subscriber is told", async () => {
    const { hub, leaf } = await hubAndLeaf("edge");
    const { newBus, reader, doctor } = await placeOn(leaf);
    await newBus({ nats: { servers: hub.url } }).start();
    const advice = /in another JetStream domain.*--js-domain/;
    expect(await doctor()).toEqual([expect.stringMatching(advice)]);
    await expect(newBus().start()).rejects.toThrow(advice);
    const { subscription } = record(await reader());
    await eventually(() => expect(subscription.status.detail).toContain("--js-domain"));
  });

  it("with no JetStream, or under a wrong domain, the bus waits and says what for", async () => {
    const { leaf } = await hubAndLeaf();
    for (const jsDomain of [undefined, "hbu"]) {
      const { newBus, doctor, logs } = await placeOn(leaf, { nats: { servers: leaf.url, jsDomain } });
      expect(await doctor()).toEqual([expect.stringMatching(/no JetStream answers.*--js-domain/)]);
      newBus()
        .start()
        .catch(() => {});
      await eventually(() => expect(logs.text()).toMatch(/no JetStream answers.*--js-domain/));
    }
  });

  it("a leader gives way while the link to the hub is down, and subscribers catch up after", async () => {
    const { hub, leaf, proxy, throughLeaf } = await hubAndLeaf("edge");
    const { admin, a, newBus, reader } = await placeOn(leaf, { nats: throughLeaf, leaseTtlMs: 2_000 });
    const onLeaf = newBus();
    await onLeaf.start();
    const onHub = newBus({ nats: { servers: hub.url } });
    await onHub.start();
    const seen = record(await reader());
    await seen.subscription.synced;

    proxy.refuse();
    await eventually(() => rolesOf(onHub)[0] === "leader");
    expect(rolesOf(onLeaf)).not.toEqual(["leader"]);
    await seen.until("stale");
    await admin.delete(a);
    await admin.create(anEvent("b"));
    proxy.restore();
    await eventually(() => expect(seen.names()).toEqual(["b"]));
    await eventually(() => expect(rolesOf(onLeaf, onHub)).toEqual(["leader", "standby"]));
  });

  it("a bus that made its own stream while the link was down stops leading once it is back", async () => {
    const { hub, leaf, proxy, isLinked } = await hubAndLeaf("edge");
    proxy.refuse();
    await eventually(async () => !(await isLinked()));
    const { newBus } = await placeOn(leaf);
    const onLeaf = newBus();
    await Promise.all([onLeaf.start(), newBus({ nats: { servers: hub.url } }).start()]);
    proxy.restore();
    await eventually(() => expect(onLeaf.readiness().sources[0].detail).toMatch(/two JetStream domains have a stream/));
  });
});
