import { describe, expect, it } from "vitest";
import { Ledger } from "../../internal/nats/integrity/ledger.ts";
import { ReceiptStore } from "../../internal/nats/publish/receipt-store.ts";
import { sweep } from "../../internal/nats/publish/sweeper.ts";
import { hearMember } from "../../internal/nats/services/groups.ts";
import { setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually } from "../support/index.ts";
import { groupsOn } from "./harness.ts";

const HOUR_MS = 3_600_000;

/** A group that requeues the record `stuck` and the gone of `kept`, and has finished with the gones of `a` and `b`. */
async function retrying(across: boolean, options = {}) {
  const place = await setUp("stream", options);
  const [stream, groups] = [await streamOf(place.nats), await groupsOn(place.nats)];
  const requests = [];
  for (const subject of [subjects.status(), subjects.sourceStatus()])
    stream.connection.subscribe(subject, { callback: (_, request) => void requests.push(request) });
  const events = [];
  for (const name of ["stuck", "a", "kept", "b"]) events.push(await place.admin.create(anEvent(name, "c")));
  const gones = [];
  const observer = ({ name, gone }) => {
    if (gone) gones.push(name);
    return name === (gone ? "kept" : "stuck") ? { requeueAfterMs: HOUR_MS } : undefined;
  };
  const scope = across ? place.client.workspaces(`*/${place.namespace}`) : place.ws;
  await eventually(async () => (await stream.subjects()).length === 4);
  await closedAfter(scope.events.observe(observer, { group: "g" })).synced;
  for (const event of events.slice(1)) await place.admin.delete(event);
  await eventually(() => gones.length === 3);
  const stored = async () => (await stream.subjects()).map((subject) => subjects.parseState(subject).name);
  return { ...place, stream, groups, requests, stored };
}

/** Sweeps as a leader would that had heard the requests so far, with each gone half an hour old. */
async function sweepAfter({ stream, groups, requests }, heardOn = undefined) {
  const facts = { ledger: new Ledger({ name: "shared", owns: () => true }), receipts: new ReceiptStore() };
  for (const request of requests) {
    const isOfSource = request.subject.includes(".sources.");
    await hearMember(facts, request, heardOn ?? (isOfSource ? undefined : subjects.addressee(request.subject)));
  }
  for (const subject of await stream.subjects()) {
    const message = await stream.message(subject);
    facts.ledger.put(subjects.parseState(subject), message.seq, message.json().digest, "", Date.now() - HOUR_MS / 2);
  }
  const settings = { ...facts, goneTtlMs: HOUR_MS, epoch: (await stream.message(subjects.epoch)).string() };
  return sweep(groups.link, facts.ledger, settings, new AbortController().signal);
}

/** How many gones the requests have receipts for. */
function receipted(requests): number {
  const ranges = requests.flatMap((request) => (request.data.length > 0 && request.json().receipt?.ranges) || []);
  return ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

describe.concurrent("a group that is retrying a record", () => {
  it.each([false, true])("lets the gones go that it has had, and no other (across workspaces: %s)", async (across) => {
    const place = await retrying(across);
    await eventually(() => receipted(place.requests) === 2);
    await place.bus.close();
    expect(await sweepAfter(place, "shared/another-tenant")).toBe(0);
    expect(await sweepAfter(place)).toBe(2);
    expect(await place.stored()).toEqual(["kept", "stuck"]);
  });

  it("tells a new leader again", async () => {
    const { requests, bus, options } = await retrying(false);
    await eventually(() => receipted(requests) === 2);
    await bus.close();
    await startedBus(options);
    await eventually(() => receipted(requests) >= 4);
  });

  it("has those gones swept by the leader before their time to live", async () => {
    const { stored } = await retrying(false, { goneTtlMs: 12_000 });
    const left = await eventually(async () => {
      const names = await stored();
      return !names.includes("b") && names;
    });
    // The gone of `kept` is the older, so it would not outlast a gone that had reached its time to live.
    expect(left).toContain("kept");
  });
});
