import { beforeAll, describe, expect, test } from "vitest";
import { deferred } from "../../internal/async/deferred.ts";
import { record, streamOf } from "../bus/harness.ts";
import { anEvent, captureLogs, eventually, freshWorkspace, kubeconfigFile, privateNats } from "../support/index.ts";
import { type Build, releasedBuild, settingsFile, todaysBuild } from "./builds.ts";

const GROUP = "billing";
const groupKey = "a secret";

let released: Build;
let today: Build;
// Only this release's members read the stream, and only its bus hands out no work.
beforeAll(async () => {
  [released, today] = await Promise.all([releasedBuild("0.1.0"), todaysBuild()]);
});

/** Each source has one workspace with the events `kept` and `deleted`. An event's name begins with its source's. */
async function anInstallation(sources: string[], glob?: string) {
  const nats = await privateNats();
  const places = await Promise.all(
    sources.map(async (source) => {
      const { admin, namespace, cluster } = await freshWorkspace();
      const kubeconfig = await kubeconfigFile({ [source]: cluster.access });
      return { source, admin, namespace, kubeconfig, workspace: `${source}/${namespace}` };
    }),
  );
  const settings = await settingsFile(places, nats);
  const { manager } = await streamOf(nats);
  const inEach = (verb: string, name: string, ...rest) =>
    Promise.all(places.map(({ source, admin }) => admin[verb](anEvent(`${source}-${name}`), ...rest)));
  for (const name of ["kept", "deleted"]) await inEach("create", name);

  const eventsOf = async (build: Build, options = {}) => {
    const client = await build.connect({ servers: nats.url, groupKey, ...options });
    return (glob ? client.workspaces(glob) : client.workspace(places[0].workspace)).events;
  };
  const consumers = async () =>
    (await manager.consumers.list("CONTRACTBUS").next()).filter(({ config }) => config.durable_name);
  const rows = () => today.jsonLines("groups", "--nats", nats.url);
  let bus;
  return {
    nats,
    inEach,
    eventsOf,
    consumers,
    rows,
    /** Each part of a story, such as `+kept`, once for each source. */
    ofEach: (...parts: string[]) =>
      sources.flatMap((source) => parts.map((part) => `${part[0]}${source}-${part.slice(1)}`)).sort(),
    /** Stops the bus that runs, if one does, and resolves once that of `build` leads every source. */
    async serve(build: Build, meanwhile = async () => {}) {
      if (bus) expect(await bus.stop()).toMatchObject({ code: 0 });
      await meanwhile();
      bus = await build.serve(settings);
      await bus.printed(new RegExp(`("msg":"leading".*){${sources.length}}`, "s"));
      return bus;
    },
    async join(build: Build, options = {}) {
      const member = record(await eventsOf(build), { group: GROUP, ...options });
      await member.subscription.synced;
      return member;
    },
    /** Waits until the group has no record in hand, and so many waiting. */
    settled: (pending = 0) =>
      eventually(async () =>
        (await consumers()).every((each) => each.num_ack_pending === 0 && each.num_pending === pending),
      ),
    /** A leader knows only of the members that ask it for work. */
    ledMembers: async () => (await rows()).flatMap(({ members = [] }) => members.map(({ name }) => name)),
  };
}

const changesOf = (member) =>
  member
    .story()
    .filter((part) => /^[+-]/.test(part))
    .sort();

const ONE_WORKSPACE = { scope: "one workspace", sources: ["east"], glob: undefined };
const ONE_SOURCE = { scope: "a glob with one source", sources: ["east"], glob: "east/*" };
const TWO_SOURCES = { scope: "a glob with two sources", sources: ["east", "west"], glob: "**" };

describe("a group that release 0.1.0 made", () => {
  test.each([ONE_WORKSPACE, ONE_SOURCE, TWO_SOURCES])(
    "goes on from its place, on $scope",
    async ({ sources, glob }) => {
      const { inEach, ofEach, serve, join, settled, consumers, rows } = await anInstallation(sources, glob);
      await inEach("create", "changed");
      await inEach("create", "deleted-later");
      await serve(released);
      const old = await join(released);
      expect(changesOf(old)).toEqual(ofEach("+kept", "+changed", "+deleted", "+deleted-later"));
      await old.subscription.close();
      await inEach("patch", "changed", { spec: { tag: "new" } });
      await inEach("delete", "deleted");
      await settled(2 * sources.length);
      const [{ name, created }] = await consumers();

      const bus = await serve(today, () => inEach("delete", "deleted-later"));
      const member = await join(today, { member: "new" });
      expect(member.story().toSorted()).toEqual([
        ...ofEach("+changed", "-deleted", "-deleted-later"),
        ...sources.map(() => "synced"),
      ]);
      expect(await consumers()).toContainEqual(expect.objectContaining({ name, created }));
      expect(await consumers()).toHaveLength(sources.length === 1 ? 1 : 3);
      const listed = await rows();
      expect(listed.filter(({ members }) => members)).toMatchObject([{ group: GROUP, members: [{ name: "new" }] }]);
      expect(listed).toHaveLength(sources.length === 1 ? 1 : 2);
      expect(bus.output.stdout + bus.output.stderr).not.toMatch(/"level":"(warn|error)"/);
    },
  );

  test.each([ONE_WORKSPACE, TWO_SOURCES])("gets again what it had failed on, on $scope", async ({ sources, glob }) => {
    const { inEach, ofEach, serve, join, eventsOf } = await anInstallation(sources, glob);
    await serve(released);
    const attempted = new Set();
    const observer = ({ name }) => {
      attempted.add(`+${name}`);
      if (name.endsWith("failed")) throw new Error("not yet");
    };
    const old = (await eventsOf(released)).observe(observer, { group: GROUP });
    await old.synced;
    await inEach("create", "failed");
    await eventually(() => ofEach("+failed").every((part) => attempted.has(part)));
    await old.close();

    await serve(today);
    const member = await join(today);
    // nats-server 2.9 may deliver a consumer's last messages once more when a retry falls due for a member that has left.
    await expect.poll(() => changesOf(member)).toEqual(expect.arrayContaining(ofEach("+failed")));
  });

  test.each([ONE_WORKSPACE, ONE_SOURCE])(
    "is shared by members of both builds, on $scope",
    async ({ sources, glob }) => {
      const { inEach, ofEach, serve, eventsOf, settled, ledMembers } = await anInstallation(sources, glob);
      const [handled, bothBusy] = [{ old: [], new: [] }, deferred()];
      // Each member keeps its first new record until the other has one too, so that neither can take them all.
      const join = async (build: Build, story: string[], options = {}) => {
        const observer = async ({ name, gone }) => {
          story.push(`${gone ? "-" : "+"}${name}`);
          if (Object.values(handled).every((each) => each.some((part) => part.includes("later")))) bothBusy.resolve();
          if (name.includes("later")) await bothBusy.promise;
        };
        await (await eventsOf(build)).observe(observer, { group: GROUP, concurrency: 1, ...options }).synced;
      };
      await serve(released);
      await join(released, handled.old);
      await settled();
      await serve(today, () => inEach("delete", "deleted"));
      await join(today, handled.new, { member: "new" });
      expect(await ledMembers()).toEqual(["new"]);

      const later = Array.from({ length: 20 }, (_, index) => `later-${index}`);
      for (const name of later) await inEach("create", name);
      const expected = ofEach("+kept", "+deleted", "-deleted", ...later.map((name) => `+${name}`));
      await eventually(() => handled.old.length + handled.new.length >= expected.length);
      await settled();
      expect([...handled.old, ...handled.new].sort()).toEqual(expected);
    },
  );

  test("gives each record to both builds on a glob with two sources, until its old row is removed", async () => {
    const { nats, inEach, ofEach, serve, join, settled, rows } = await anInstallation(TWO_SOURCES.sources, "**");
    await serve(released);
    const old = await join(released);
    await settled();
    const [{ id }] = await rows();
    await serve(today);
    const member = await join(today);
    await inEach("delete", "deleted");
    await expect.poll(() => changesOf(old)).toEqual(ofEach("+kept", "+deleted", "-deleted"));
    await expect.poll(() => changesOf(member)).toEqual(ofEach("-deleted"));

    await old.subscription.close();
    await today.run("groups", "--remove", id, "--nats", nats.url);
    expect(await rows()).toMatchObject([{ group: GROUP, counts: { members: 1 } }]);
    await inEach("create", "later");
    await expect.poll(() => changesOf(member)).toEqual(ofEach("-deleted", "+later"));
    expect(member.story()).not.toContain("stale:repairing");
  });
});

describe("today's member", () => {
  test.each([ONE_WORKSPACE, ONE_SOURCE, TWO_SOURCES])(
    "moves to the leader at an upgrade, and back to the stream at a rollback, on $scope",
    async ({ sources, glob }) => {
      const { inEach, ofEach, serve, eventsOf, settled, ledMembers } = await anInstallation(sources, glob);
      const logs = captureLogs();
      const fallbacks = () => logs.matching(/a member reads the stream/);
      await serve(released);
      const member = record(await eventsOf(today, { logger: logs.logger }), { group: GROUP, member: "new" });
      await member.subscription.synced;
      await settled();
      expect(fallbacks()).toMatchObject([{ level: "warn", cause: expect.stringContaining("0.1.0") }]);

      await serve(today);
      await expect.poll(ledMembers, { timeout: 60_000 }).toEqual(["new"]);
      await member.until("synced");
      await inEach("create", "led");
      await expect.poll(() => changesOf(member)).toEqual(ofEach("+kept", "+deleted", "+led"));
      await eventually(async () => (await ledMembers()).length === 1);
      if (sources.length === 1) await settled();

      await serve(released, () => inEach("delete", "deleted"));
      // With several sources it returns to the old consumer, which has stood still since the upgrade.
      const again = sources.length > 1 ? ["+led"] : [];
      await expect.poll(() => changesOf(member)).toEqual(ofEach("+kept", "+deleted", "+led", "-deleted", ...again));
      await member.until("synced");
      expect(fallbacks()).toHaveLength(2);
      expect(logs.matching(/lost its place/)).toEqual([]);
    },
  );

  test("of a group with a filter says why it gets nothing from that bus, and begins at the upgrade", async () => {
    const { inEach, ofEach, serve, eventsOf, consumers } = await anInstallation(["east"]);
    await inEach("patch", "kept", { metadata: { labels: { tier: "gold" } } });
    await serve(released);
    const member = record(await eventsOf(today), { group: GROUP, labels: "tier=gold" });
    await member.until("stale", "not-served");
    expect(member.subscription.status.detail).toContain("release 0.1.0");
    expect([member.changes(), await consumers()]).toEqual([[], []]);
    await serve(today);
    await member.until("synced");
    expect(changesOf(member)).toEqual(ofEach("+kept"));
  });
});

describe("a member of release 0.1.0, in a group that today's bus made,", () => {
  test("goes on from the group's place on one workspace, and hands it back", async () => {
    const { inEach, ofEach, serve, join, settled, consumers } = await anInstallation(["east"]);
    await serve(today);
    await (await join(today)).subscription.close();
    await settled();
    const [{ name, created }] = await consumers();
    for (const [build, deleted] of [
      [released, "deleted"],
      [today, "kept"],
    ]) {
      await inEach("delete", deleted);
      await settled(1);
      const member = await join(build);
      expect(member.story()).toEqual([...ofEach(`-${deleted}`), "synced"]);
      await member.subscription.close();
      await settled();
    }
    expect(await consumers()).toMatchObject([{ name, created }]);
  });

  test.each([ONE_SOURCE, TWO_SOURCES])("gets every record for itself on $scope", async ({ sources, glob }) => {
    const { inEach, ofEach, serve, join, rows } = await anInstallation(sources, glob);
    await serve(today);
    const members = [await join(today), await join(released)];
    await inEach("delete", "deleted");
    for (const member of members) {
      await expect.poll(() => changesOf(member)).toEqual(ofEach("+kept", "+deleted", "-deleted"));
      expect(member.story()).not.toContain("stale:repairing");
    }
    expect(await rows()).toMatchObject([{ group: GROUP }, { group: GROUP }]);
  });
});
