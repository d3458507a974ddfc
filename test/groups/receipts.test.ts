import { describe, expect, it } from "vitest";
import { setUp, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually } from "../support/index.ts";

const HOUR_MS = 3_600_000;

describe.concurrent("a group that is retrying a record", () => {
  it.each([false, true])("lets the gones go that it has had, and no other (across workspaces: %s)", async (across) => {
    const place = await setUp("remote", { goneTtlMs: 12_000 });
    const stream = await streamOf(place.nats);
    const events = [];
    for (const name of ["stuck", "a", "kept", "b"]) events.push(await place.admin.create(anEvent(name, "c")));
    const observer = ({ name, gone }) => (name === (gone ? "kept" : "stuck") ? { requeueAfterMs: HOUR_MS } : undefined);
    const scope = across ? place.client.workspaces(`*/${place.namespace}`) : place.ws;
    await eventually(async () => (await stream.subjects()).length === 4);
    await closedAfter(scope.events.observe(observer, { group: "g" })).synced;
    for (const event of events.slice(1)) await place.admin.delete(event);
    const left = await eventually(async () => {
      const names = (await stream.subjects()).map((subject) => subjects.parseState(subject).name);
      return !names.includes("a") && !names.includes("b") && names;
    });
    // The gone of `kept` is older than that of `b`, so it would not outlast a gone that had reached its time to live.
    expect(left).toEqual(["kept", "stuck"]);
  });
});
