import { beforeAll, describe, expect, test } from "vitest";
import { record, streamOf } from "../bus/harness.ts";
import { aContract, anEvent, eventually, freshWorkspace, privateNats } from "../support/index.ts";
import { type Build, RELEASES, releasedBuild, settingsFile, todaysBuild } from "./builds.ts";

// These names are spelt out, because a change to the constants in api/ must fail here.
const STREAM = "CONTRACTBUS";
const LEASES = "KV_CONTRACTBUS_LEASES";

/** A workspace with a contract and three events, and an empty NATS server to publish them to. */
async function anInstallation() {
  const [place, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  const status = { phase: "Held", grant: "withheld", contract: { vmAddress: "vm.example" } };
  // A release took this annotation for ordinary data, and its digests must still match.
  const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
  const metadata = { annotations: { "tracing.k8s.io/traceparent": traceparent } };
  await place.admin.create(aContract("render", { metadata, spec: { agent: { name: "withheld" } }, status }));
  for (const name of ["kept", "changed", "deleted"]) await place.admin.create(anEvent(name, "render", { metadata }));
  const { manager } = await streamOf(nats);
  const message = (stream: string, subject: string) => manager.streams.getMessage(stream, { last_by_subj: subject });
  return {
    ...place,
    manager,
    servers: nats.url,
    settings: await settingsFile([place], nats),
    lease: async () => (await message(LEASES, `$KV.CONTRACTBUS_LEASES.source.${place.cluster.name}`)).json(),
    /** This differs once a message is written or removed, or the stream or the bucket is made again. */
    async stored() {
      const [stream, leases] = [await manager.streams.info(STREAM), await manager.streams.info(LEASES)];
      const epoch = (await message(STREAM, "contractbus.epoch")).string();
      const { messages, last_seq } = stream.state;
      return { epoch, messages, last_seq, created: [stream.created, leases.created] };
    },
  };
}

/** Resolves once a leader vouches for both topics, by when it has written whatever it found to differ. */
function readAll({ events, contracts }) {
  return Promise.all([events.list(), contracts.list()]);
}

describe.each(RELEASES)("what release %s stored", (version) => {
  let released: Build;
  let today: Build;
  beforeAll(async () => {
    [released, today] = await Promise.all([releasedBuild(version), todaysBuild()]);
  });

  test("opens under today's build with nothing written again, and a group resumes where it stood", async () => {
    const { admin, workspace, servers, settings, manager, lease, stored } = await anInstallation();
    const oldBus = await released.serve(settings);
    const oldClient = (await released.connect({ servers })).workspace(workspace);
    const oldMember = record(oldClient.events, { group: "billing" });
    await oldMember.subscription.synced;
    expect(oldMember.names()).toEqual(["changed", "deleted", "kept"]);
    await oldMember.subscription.close();

    await admin.patch(anEvent("changed"), { spec: { tag: "new" } });
    await admin.delete(anEvent("deleted"));
    const group = await eventually(async () => {
      const consumers = await manager.consumers.list(STREAM).next();
      const durable = consumers.find(({ config }) => config.durable_name);
      expect(durable).toMatchObject({ num_pending: 2, num_ack_pending: 0 });
      return durable;
    });
    const records = await readAll(oldClient);
    expect(await oldBus.stop()).toMatchObject({ code: 0 });
    const [storedBefore, leaseBefore] = [await stored(), await lease()];

    const newBus = await today.serve(settings);
    const newClient = (await today.connect({ servers })).workspace(workspace);
    expect(await readAll(newClient)).toEqual(records);
    expect(await stored()).toEqual(storedBefore);
    expect(await lease()).toMatchObject({ claim: leaseBefore.claim, cluster: leaseBefore.cluster });
    expect((await lease()).term).toBeGreaterThan(leaseBefore.term);

    const newMember = record(newClient.events, { group: "billing" });
    await expect.poll(() => newMember.story().toSorted()).toEqual(["+changed", "-deleted", "synced"]);
    expect(newMember.get("changed").event.spec.tag).toBe("new");
    expect((await manager.consumers.info(STREAM, group.name)).created).toBe(group.created);
    expect(newBus.output.stdout + newBus.output.stderr).not.toMatch(/"level":"(warn|error)"/);
  });

  test("has one leader among replicas of both builds, through an upgrade and a rollback", async () => {
    const { workspace, servers, settings, lease, stored } = await anInstallation();
    let leader = await released.serve(settings);
    const client = (await released.connect({ servers })).workspace(workspace);
    const records = await readAll(client);
    const storedBefore = await stored();

    for (const build of [today, released]) {
      const { holder, term } = await lease();
      const standby = await build.serve(settings);
      await standby.printed(/"msg":"standing by"/);
      expect(await lease()).toMatchObject({ holder, term });

      expect(await leader.stop()).toMatchObject({ code: 0 });
      await standby.printed(/"msg":"leading"/);
      expect(await readAll(client)).toEqual(records);
      expect((await lease()).term).toBeGreaterThan(term);
      expect(await stored()).toEqual(storedBefore);
      leader = standby;
    }
  });
});
