// What happens between the two API calls of a create that has a status.
import { describe, expect, it } from "vitest";
import { STATUS_FOLLOWS } from "../../api/kubernetes.ts";
import { newMark, STATUS_WAIT_MS } from "../../api/pending-status.ts";
import { deferred } from "../../internal/async/index.ts";
import { ApiError } from "../../internal/kube/api-error.ts";
import { allStored, CLIENTS, record, setUp, startedBus } from "../bus/harness.ts";
import { startStandIn } from "../kube/kcp/stand-in.ts";
import { boundWorkspace, busOn } from "../kube/kcp/test-kcp.ts";
import { DOWN, drivenTopic, READY } from "../runtime/driven-topic.ts";
import { anEvent, closedAfter, eventually, freshWorkspace } from "../support/index.ts";
import { aSpec, codeOf } from "./behaviour.ts";
import { beforePatch, meddledWriter } from "./meddling.ts";

const status = { phase: "Received" };
const body = { name: "e", spec: aSpec(), status };
const marked = (name, mark = newMark(), parts = {}) =>
  anEvent(name, "c", { metadata: { annotations: { [STATUS_FOLLOWS]: mark } }, ...parts });
const timeIn = (ms: number) => new Date(Date.now() + ms).toISOString();
const statusesOf = (seen, name = "e") =>
  seen.changes().flatMap((change) => (change.name === name ? [change.event?.status] : []));

/** Starts a create, and stops it before its second call. */
async function halfCreated(place) {
  const [reached, released] = [deferred(), deferred()];
  const { write } = await meddledWriter(
    place,
    beforePatch(() => {
      reached.resolve();
      return released.promise;
    }),
  );
  const result = write("create", body);
  await reached.promise;
  return { result, released };
}

describe("subscribers", () => {
  it("of every kind first see the event with its status, also through a standby and a takeover", async () => {
    const place = await setUp("remote");
    const { admin, workspace, nats } = place;
    const standby = await startedBus(place.options);
    const stream = closedAfter(await CLIENTS.stream({ servers: nats.url }));
    const seen = [standby, place.client, stream].map((bus) => record(bus.workspace(workspace).events));
    seen.push(record(place.ws.events, { group: "g" }));
    await Promise.all(seen.map(({ subscription }) => subscription.synced));
    const passed = async (name) => {
      await admin.create(anEvent(name));
      await eventually(() => seen.every(({ get }) => get(name) !== undefined));
    };

    const { result, released } = await halfCreated(place);
    await passed("later");
    // The standby lists again as it takes over.
    await place.bus.close();
    await passed("after-the-takeover");
    await allStored(standby);
    const newcomer = await startedBus({ kubeconfig: place.kubeconfig, workspaces: [workspace] });
    expect(await newcomer.workspace(workspace).events.get("e")).toBeUndefined();

    released.resolve();
    const event = await result;
    await eventually(() => seen.every(({ get }) => get("e") !== undefined));
    for (const each of seen) expect(statusesOf(each)).toEqual([status]);
    expect(seen[0].get("e").event).toEqual(event);
    expect(event.metadata.annotations).toBeUndefined();
  });

  it("see nothing of an event whose status is refused, and its name is free for a create that waited", async () => {
    const place = await setUp("embedded");
    const seen = record(place.ws.events);
    const { result, released } = await halfCreated(place);
    const rival = await meddledWriter(place, (_, send) => send());
    const second = rival.write("create", { ...body, status: { phase: "Failed" } });
    await eventually(() => rival.methods.includes("GET"));
    released.reject(new ApiError("status.phase: Unsupported value", { status: 422 }));
    expect(await codeOf(result)).toBe("invalid");
    await second;
    await eventually(() => expect(statusesOf(seen)).toEqual([{ phase: "Failed" }]));
  });

  it("on kcp first see the event with its status", async () => {
    const kcp = await startStandIn();
    const path = await boundWorkspace(kcp, "root:a", marked("listed"));
    const seen = record((await busOn(kcp)).workspace(path).events);
    for (const event of [marked("watched"), anEvent("later")]) await kcp.create(path, event);
    await eventually(() => expect(seen.names()).toEqual(["later"]));
    for (const name of ["listed", "watched"]) await kcp.patchStatus(path, anEvent(name), status);
    await eventually(() =>
      expect(["listed", "watched"].flatMap((name) => statusesOf(seen, name))).toEqual([status, status]),
    );
  });
});

describe("the keyed state", () => {
  const namesIn = ({ state }) => [...(state.workspace("w")?.records.keys() ?? [])].sort();

  it("takes an event whose status never comes once its time is over, unless it was deleted", async () => {
    const topic = drivenTopic();
    const nearlyOver = timeIn(300 - STATUS_WAIT_MS);
    topic.putBatch([marked("deleted", nearlyOver), marked("orphan", nearlyOver)]);
    topic.remove(anEvent("deleted"));
    await eventually(() => expect(namesIn(topic)).toEqual(["orphan"]));
  });

  it("takes at once an event whose mark is old, far in the future or no time at all", async () => {
    const topic = drivenTopic();
    topic.putBatch([marked("a", timeIn(-STATUS_WAIT_MS)), marked("b", timeIn(3_600_000)), marked("c", "soon")]);
    await eventually(() => expect(namesIn(topic)).toEqual(["a", "b", "c"]), STATUS_WAIT_MS / 2);
  });

  it("keeps the record that it has under the name, when a relist brings a successor without its status", async () => {
    const topic = drivenTopic();
    topic.put(anEvent("e"), "old");
    await eventually(() => expect(namesIn(topic)).toEqual(["e"]));
    topic.setHealth("ContractEvent", DOWN);
    topic.putBatch([marked("e"), anEvent("later")]);
    topic.setHealth("ContractEvent", READY);
    await eventually(() => expect(namesIn(topic)).toEqual(["e", "later"]));
    expect(topic.field("e", "event").metadata.uid).toBe("old");
    topic.put(marked("e", newMark(), { status }), "new");
    await eventually(() => expect(topic.field("e", "event")).toMatchObject({ metadata: { uid: "new" }, status }));
  });
});

describe("the writer", () => {
  const lost = new ApiError("the connection was reset", {});
  const refused = new ApiError("no", { status: 403 });
  const losingReplyTo = (method) => async (asked, send) => {
    const reply = await send();
    return asked.method === method ? Promise.reject(lost) : reply;
  };
  const failing = (errors) => (asked, send) => (errors[asked.method] ? Promise.reject(errors[asked.method]) : send());
  const firstPatch = (meddle) => (admin) => {
    let patches = 0;
    return beforePatch(() => patches++ === 0 && meddle(admin));
  };
  const relabel = (admin) => admin.patch(anEvent("e"), { metadata: { labels: { a: "1" } } });
  const replace = (admin) => admin.delete(anEvent("e")).then(() => admin.create(anEvent("e")));
  const theirs = { phase: "Failed" };

  it.each([
    ["a label is added", firstPatch(relabel), "ok", [status]],
    ["another sets a status", firstPatch((admin) => admin.patchStatus(anEvent("e"), theirs)), "ok", [theirs]],
    ["the event is replaced", firstPatch(replace), "ok", [undefined]],
    ["the status is forbidden", () => failing({ PATCH: refused }), "forbidden", []],
    ["the status is not sent", () => failing({ PATCH: lost }), "unavailable", []],
    ["the reply to the status is lost", () => losingReplyTo("PATCH"), "ok", [status]],
    ["the reply to the create is lost", () => losingReplyTo("POST"), "unavailable", []],
    ["the deletion is refused too", () => failing({ PATCH: refused, DELETE: refused }), "unavailable", [undefined]],
  ])("when %s", async (_, around, outcome, left) => {
    const place = await freshWorkspace();
    const { write } = await meddledWriter(place, around(place.admin));
    expect(
      await write("create", body).then(
        () => "ok",
        ({ code }) => code,
      ),
    ).toBe(outcome);
    expect((await place.admin.list(anEvent("e"))).map((event) => event.status)).toEqual(left);
  });

  it("deletes no other event of that name after a lost request, and its own after its deadline", async () => {
    const place = await freshWorkspace();
    const other = await place.admin.create(marked("e"));
    expect(await codeOf((await meddledWriter(place, failing({ POST: lost }))).write("create", body))).toBe(
      "unavailable",
    );
    const deadline = new AbortController();
    const { write } = await meddledWriter(
      place,
      beforePatch(() => deadline.abort()),
    );
    expect(await codeOf(write("create", { ...body, name: "late" }, deadline.signal))).toBe("unavailable");
    expect(await place.admin.list(other)).toEqual([other]);
  });

  it("makes one call for an owner and annotations, and one more for a status", async () => {
    const { write, methods } = await meddledWriter(await freshWorkspace(), (_, send) => send());
    await write("create", { ...body, owner: { name: "c", uid: "1" }, annotations: { a: "1" } });
    expect(methods).toEqual(["POST", "PATCH"]);
  });
});
