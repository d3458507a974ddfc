import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { Quota } from "../../internal/runtime/quota.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { DOWN, drivenTopic, READY } from "../runtime/driven-topic.ts";
import { aContract, anEvent, eventually, freshWorkspace, runCli } from "../support/index.ts";
import { record, setUp } from "./harness.ts";

describe.concurrent("a workspace past its quota of records", () => {
  it.each(["embedded", "remote", "stream"])(
    "is stale and loses nothing, and no other is touched (%s)",
    async (mode) => {
      const [greedy, quiet] = [await freshWorkspace(), await freshWorkspace()];
      const options = { workspaces: [greedy.workspace, quiet.workspace], topics: ["events"], workspaceMaxRecords: 2 };
      const { bus, client } = await setUp(mode, options, greedy);
      const [past, within] = [greedy, quiet].map(({ workspace }) => record(client.workspace(workspace).events));
      await Promise.all([past.subscription.synced, within.subscription.synced]);
      for (const name of ["a", "b"]) await greedy.admin.create(anEvent(name));
      await eventually(() => past.names().length === 2);

      for (const name of ["c", "d"]) await greedy.admin.create(anEvent(name));
      await past.until("stale", "forbidden");
      expect(past.subscription.status.detail).toMatch(/past its quota of 2 records.*--workspace-max-records/);
      await greedy.admin.delete(anEvent("a"));
      await quiet.admin.create(anEvent("q"));
      await eventually(() => expect(within.story()).toEqual(["synced", "+q"]));
      expect(past.names()).toEqual(["a", "b"]);
      expect(bus.readiness().ready).toBe(true);
      expect(await bus.metrics()).toMatch(/^contractbus_workspaces_over_quota\S* 1$/m);

      await greedy.admin.delete(anEvent("c"));
      await past.until("synced");
      await eventually(() => expect(past.names()).toEqual(["b", "d"]));
    },
  );

  it("is named by status and explain", async () => {
    const { admin, workspace, nats, ws } = await setUp("remote", { topics: ["events"], workspaceMaxRecords: 1 });
    for (const name of ["a", "b"]) await admin.create(anEvent(name));
    await record(ws.events).until("stale", "forbidden");
    const [status, explain] = await Promise.all([
      runCli(["status", "--nats", nats.url]),
      runCli(["explain", workspace, "b", "--nats", nats.url]),
    ]);
    for (const { stdout } of [status, explain]) expect(stdout).toContain("is past its quota of 1 records");
    expect(explain.stdout).toMatch(/Usage +2 records/);
  });
});

it("a quota of bytes counts a contract for each event, and a workspace past it announces no record", async () => {
  const quota = new Quota({ records: undefined, bytes: 1_000_000 }, new Telemetry().log);
  const { put, state } = drivenTopic({ quota });
  for (let index = 0; index < 100; index++) put(anEvent(`e${index}`, "c"));
  await eventually(() => state.size === 100);
  let announced = 0;
  state.listen({ changed: () => announced++, healthChanged() {} });
  put(aContract("c", { spec: { vmName: "x".repeat(20_000) } }));
  await eventually(() => expect(state.health("w").detail).toMatch(/past its quota of 1000000 bytes/));
  expect(announced).toBe(0);
  put(aContract("c"));
  await eventually(() => state.health("w").ready && announced === 100);
});

it.each([
  ["within its quota is flushed", 1_000_000, true],
  ["past its quota is found to be, and recovers at its last change", 1_999, false],
])("a workspace whose contract never stops changing and that is %s", async (_, records, isWithin) => {
  const quota = new Quota({ records, bytes: undefined }, new Telemetry().log);
  const { put, remove, state, setHealth } = drivenTopic({ quota });
  setHealth("ComputeContract", DOWN);
  for (let index = 0; index < 2_000; index++) put(anEvent(`e${index}`, "c"));
  setHealth("ComputeContract", READY);
  let edits = 0;
  while (!state.health().ready && ++edits < 1_000) {
    put(aContract("c", { spec: { cpus: edits } }));
    await yieldToEventLoop();
  }
  expect(edits).toBeLessThan(100);
  expect([state.health("w").ready, state.size]).toEqual([isWithin, isWithin ? 2_000 : 0]);
  put(aContract("c"));
  remove(anEvent("e1999"));
  await eventually(() => state.health("w").ready && state.size === 1_999);
});
