import { beforeAll, describe, expect, test } from "vitest";
import { record } from "../bus/harness.ts";
import { aContract, anEvent, freshWorkspace, privateNats, uniqueName } from "../support/index.ts";
import { installSdk, traced } from "../traces/sdk.ts";
import { type Build, RELEASES, releasedBuild, settingsFile, todaysBuild } from "./builds.ts";

/** A user's entry in nats-server's configuration, and the options with which that user connects. */
async function aUser(build: Build, user: string, ...flags: string[]) {
  const { permissions, inboxPrefix, groupKey } = await build.json("permissions", ...flags);
  const login = { user, password: "secret", inboxPrefix, ...(groupKey && { groupKey }) };
  return { entry: { user, password: "secret", permissions }, login };
}

describe.each(RELEASES)("with the NATS permissions that release %s printed", (version) => {
  const builds: Record<string, Build> = {};
  const users = {};
  let place;

  beforeAll(async () => {
    [builds.released, builds.current, place] = await Promise.all([
      releasedBuild(version),
      todaysBuild(),
      freshWorkspace(),
    ]);
    [users.serve, users.tenant, users.operator, users.renewed] = await Promise.all([
      aUser(builds.released, "serve", "--serve"),
      aUser(builds.released, "tenant", "--workspace", place.workspace, "--writes", "--groups"),
      aUser(builds.released, "operator", "--operator", "--writes", "--groups"),
      aUser(builds.current, "renewed", "--workspace", place.workspace, "--writes", "--groups"),
    ]);
  });

  describe.each([
    { bus: "current", clients: ["released", "current"] },
    { bus: "released", clients: ["current"] },
  ])("on the $bus bus", ({ bus, clients }) => {
    let nats;

    beforeAll(async () => {
      const entries = Object.values(users).map(({ entry }) => entry);
      nats = await privateNats({ config: `authorization { users: ${JSON.stringify(entries)} }` });
      await builds[bus].serve(await settingsFile([place], nats, users.serve.login));
    });

    function loginOf(name: string): string[] {
      const { user, password, inboxPrefix } = users[name].login;
      return ["--nats", nats.url, "--user", user, "--password", password, "--inbox-prefix", inboxPrefix];
    }

    test("the current client makes every write inside a trace", async () => {
      installSdk();
      const client = await builds.current.connect({ servers: nats.url, ...users.tenant.login });
      const { events } = client.workspace(place.workspace);
      const [name, { spec }] = [uniqueName(), anEvent("")];
      await traced(async () => {
        const { metadata } = await events.create({ name, spec });
        expect(metadata.annotations !== undefined).toBe(bus === "current");
        await events.apply({ name, spec: { ...spec, tag: "new" } });
        await events.setOwner({ name }, { name: "render", uid: "1" });
        expect(await events.setStatus({ name }, { phase: "Received" })).toMatchObject({ spec: { tag: "new" } });
        await events.delete({ name });
      });
    });

    describe.each(clients)("the %s client", (client) => {
      const connectAs = (user: string) => builds[client].connect({ servers: nats.url, ...users[user].login });

      test.each(["tenant", "operator", "renewed"])(
        "lists, observes, joins a group and writes as the %s user",
        async (user) => {
          const { events, contracts } = (await connectAs(user)).workspace(place.workspace);
          const contract = uniqueName("contract");
          const [first, second] = [`${contract}-first`, `${contract}-second`];
          await place.admin.create(aContract(contract, { status: { phase: "Held" } }));
          await place.admin.create(anEvent(first, contract));
          await events.waitFor((change) => change.contract?.status?.phase === "Held", { contract });
          await contracts.waitFor((change) => change.name === contract && change.contract.status?.phase === "Held");

          expect(await events.list({ contract })).toMatchObject([{ name: first, contract: { spec: { cpus: 2 } } }]);
          expect(await contracts.get(contract)).toMatchObject({ workspace: place.workspace, name: contract });

          const observers = [record(events, { contract }), record(events, { contract, group: contract })];
          const expectStory = (...story: string[]) =>
            expect.poll(() => observers.map((observer) => observer.story())).toEqual([story, story]);
          await expectStory(`+${first}`, "synced");

          const created = { name: second, spec: anEvent(second, contract).spec };
          const { uid } = (await events.create(created)).metadata;
          await expect(events.create(created)).rejects.toMatchObject({ code: "already-exists" });
          await expectStory(`+${first}`, "synced", `+${second}`);
          await events.setStatus({ name: second, uid }, { phase: "Received" });
          await expectStory(`+${first}`, "synced", `+${second}`, `+${second}`);
          expect(observers[0].get(second).event.status).toEqual({ phase: "Received" });
          await events.delete({ name: second, uid });
          await expectStory(`+${first}`, "synced", `+${second}`, `+${second}`, `-${second}`);
        },
      );

      if (bus === "current" && client === "current" && version === "0.1.0") {
        test("is a member that the leader knows of, and may filter a group, only with renewed grants", async () => {
          const group = uniqueName();
          const join = async (user: string, options = {}) =>
            record((await connectAs(user)).workspace(place.workspace).events, { group, member: user, ...options });
          for (const user of ["tenant", "renewed"]) await (await join(user)).subscription.synced;
          const rows = await builds.current.jsonLines("groups", place.workspace, ...loginOf("renewed"));
          const members = rows.filter((row) => row.group === group).flatMap((row) => row.members);
          expect(members).toMatchObject([{ name: "renewed" }]);

          await (await join("renewed", { labels: "tier=gold" })).subscription.synced;
          const refused = await join("tenant", { labels: "tier=gold" });
          await refused.until("stale", "forbidden");
          expect(refused.subscription.status.detail).toContain("`contractbus permissions --groups`");
        });
      }

      if (bus === "released" && version === "0.1.0") {
        test("is refused each field of a write that the bus lacks, and may still pass a whole metadata", async () => {
          const { events } = (await connectAs("tenant")).workspace(place.workspace);
          const event = await place.admin.create(anEvent(uniqueName(), "c", { metadata: { annotations: { a: "1" } } }));
          const { name, resourceVersion: ifVersion } = event.metadata;
          const [spec, absent] = [{ tag: "new" }, uniqueName()];
          const writes = [
            ["status", () => events.create({ name: absent, spec, status: { phase: "Received" } })],
            ["owner", () => events.create({ name: absent, spec, owner: { name: "c", uid: "u" } })],
            ["annotations", () => events.apply({ name, spec, annotations: { b: "2" } })],
            ["ifVersion", () => events.apply({ name, ifVersion, spec })],
            ["ifVersion", () => events.apply({ ...event.metadata, ifVersion, spec })],
            ["ifVersion", () => events.setStatus({ name, ifVersion }, { phase: "Received" })],
            ["ifVersion", () => events.delete({ name, ifVersion })],
          ];
          for (const [field, write] of writes) {
            await expect(write()).rejects.toMatchObject({ code: "invalid", message: expect.stringContaining(field) });
          }
          expect(await place.admin.get(event)).toEqual(event);
          await expect(place.admin.get(anEvent(absent))).rejects.toMatchObject({ status: 404 });
          expect(await events.apply({ ...event.metadata, spec })).toMatchObject({
            metadata: { annotations: { a: "1" } },
            spec,
          });
        });
      }

      test("reads across workspaces, and runs `status`, as the operator", async () => {
        const { name } = (await place.admin.create(anEvent(uniqueName()))).metadata;
        const everywhere = (await connectAs("operator")).workspaces("**");
        await everywhere.events.waitFor((change) => change.name === name);
        expect(await everywhere.names()).toEqual([place.workspace]);

        const { sources } = await builds[client].json("status", ...loginOf("operator"));
        expect(sources).toMatchObject([{ name: place.cluster.name, leader: expect.any(String) }]);
      });
    });
  });
});
