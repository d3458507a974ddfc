// What every informer must see through the gateway, whatever its language.
import { expect } from "vitest";
import { aContract, anEvent, eventually, freshWorkspace } from "../support/index.ts";
import type { Served } from "./informers-rig.ts";

/** A program's arguments, in this order. */
export type Task = [server: string, resource: string, namespace: string, labelSelector: string];

/** Gives a function that returns all that the informer has reported: ADDED, MODIFIED, DELETED and SYNCED. */
export type StartInformer = (task: Task) => () => { type: string; object? }[];

const tier = (tier: string) => ({ metadata: { labels: { tier } } });

/** Each step must bring just the events that it names, so an event too many fails as one too few does. */
export async function followsRecords(bus: Served, start: StartInformer): Promise<void> {
  const [{ admin, namespace, workspace }, gateway] = await Promise.all([freshWorkspace(), bus.gateway()]);
  const contract = await admin.create(aContract("render", { status: { phase: "Held" } }));
  const joined = await admin.create(anEvent("joined", "render", tier("gold")));
  const [moving, deleted, missed] = await Promise.all(
    ["moving", "deleted", "missed"].map((name) => admin.create(anEvent(name, "other", tier("gold")))),
  );
  await admin.create(anEvent("unselected", "render", tier("silver")));
  await bus.holds(workspace, ["joined", "moving", "deleted", "missed", "unselected"]);

  const reports = start([gateway.server, "events", namespace, "tier=gold"]);
  const events = () => reports().filter(({ type }) => ["ADDED", "MODIFIED", "DELETED"].includes(type));
  let told = 0;
  /** Gives the objects, in the order of `wanted`. */
  async function next(...wanted: string[]) {
    const label = ({ type, object }) => `${type} ${object.metadata.name}`;
    await eventually(
      () => expect(events().slice(told).map(label).sort(), gateway.log()).toEqual(wanted.toSorted()),
      90_000,
    );
    const came = events().slice(told);
    told += wanted.length;
    return wanted.map((each) => came.find((event) => label(event) === each).object);
  }

  const [first] = await next("ADDED joined", "ADDED moving", "ADDED deleted", "ADDED missed");
  await eventually(() => reports().some(({ type }) => type === "SYNCED"));
  expect(first).toMatchObject({
    apiVersion: "contractbus/v1",
    kind: "EventsRecord",
    metadata: { name: "joined", namespace, uid: joined.metadata.uid, labels: { tier: "gold" } },
    data: { workspace, event: { spec: joined.spec }, contract: { status: { phase: "Held" } } },
  });

  await admin.patchStatus(contract, { phase: "Running" });
  const [changed] = await next("MODIFIED joined");
  expect(changed.data.contract.status.phase).toBe("Running");
  expect(changed.metadata.resourceVersion).not.toBe(first.metadata.resourceVersion);

  await admin.patch(moving, tier("silver"));
  await next("DELETED moving");
  await admin.patch(moving, tier("gold"));
  await next("ADDED moving");
  await admin.delete(deleted);
  const [last] = await next("DELETED deleted");
  expect(last.metadata).toMatchObject({ namespace, uid: deleted.metadata.uid });

  await gateway.down(async () => {
    await admin.delete(missed);
    await admin.patch(moving, tier("silver"));
    await admin.create(anEvent("late", "other", tier("gold")));
    await bus.holds(workspace, ["joined", "moving", "late", "unselected"]);
  });
  await next("DELETED missed", "DELETED moving", "ADDED late");

  await admin.delete(contract);
  const [orphan] = await next("MODIFIED joined");
  expect(orphan.data.contract).toBeNull();
}
