import { expect, it } from "vitest";
import { groupsReplySchema } from "../../api/groups.ts";
import { subjects } from "../bus/harness.ts";
import { anEvent, eventually } from "../support/index.ts";
import { type Start, tenantOfABus } from "./tenant.ts";

/** What each short member of docs/work.md must do. It has no right on JetStream. */
export function worksInAGroup(start: Start): void {
  it("shares a group's records, has a failure retried, and goes on under a new leader", async () => {
    const { admin, workspace, url, inboxPrefix, startBus, connectAdmin } = await tenantOfABus(
      "--groups",
      "--no-stream",
    );
    const names = Array.from({ length: 20 }, (_, index) => `e${index}`).sort();
    const [first] = await Promise.all(names.map((name) => admin.create(anEvent(name, "c", { spec: { tag: "t" } }))));
    const env = { CONTRACTBUS_NATS: url.replace("//", "//tenant:tenant@"), CONTRACTBUS_GROUP_KEY: "secret" };
    const members = [1, 2].map(() => start([subjects.work(workspace, "events"), "billing", inboxPrefix], { env }));
    const printed = (verb: string) =>
      members.flatMap(({ output }) => output.stdout.match(new RegExp(`(?<=^${verb} ).*`, "gm")) ?? []).sort();
    await eventually(() => members.every(({ output }) => output.stdout.startsWith("stale")));

    const bus = await startBus();
    const connection = await connectAdmin();
    const report = async () =>
      groupsReplySchema.parse((await connection.request(subjects.groups(workspace))).json()).groups[0];
    await eventually(async () => expect(await report()).toMatchObject({ lag: 0, counts: { members: 2, held: 0 } }));
    expect(printed("bill")).toEqual(names);

    const untagged = await admin.create(anEvent("untagged", "c"));
    await eventually(async () => (await report()).failing[0]?.attempts >= 2);
    expect((await report()).failing).toMatchObject([
      { name: "untagged", error: expect.stringContaining("has no tag") },
    ]);

    await bus.close();
    await Promise.all([admin.delete(first), admin.delete(untagged)]);
    await startBus();
    await eventually(() => expect(printed("close")).toEqual(["e0", "untagged"]));
    expect(printed("bill").filter((name) => name !== "untagged")).toEqual(names);
    for (const { output } of members) expect(output.stderr).toBe("");
  });
}
