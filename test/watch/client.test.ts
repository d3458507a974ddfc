// The library's side of the watch: first against a real bus, then against a leader that the test plays.

import { describe, expect, it } from "vitest";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { connect } from "../../src/index.ts";
import { record, setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, privateNats, proxiedNats } from "../support/index.ts";
import { outlastsItsLeaders } from "./takeover-behaviour.ts";

const gold = { metadata: { labels: { tier: "gold" } } };

/** A client of its own, and all that is sent to its inbox or with its inbox as the reply subject. */
async function overheardClient({ nats, workspace }, servers = nats.url) {
  const { connection } = await streamOf(nats);
  const heard = { requests: [], replies: [] };
  connection.subscribe("_INBOX.heard.>", { callback: (_, message) => heard.replies.push(message.string()) });
  const hearRequests = (filter: string) =>
    connection.subscribe(filter, {
      callback: (_, { reply, subject }) => reply?.startsWith("_INBOX.heard.") && heard.requests.push(subject),
    });
  hearRequests("$JS.API.>");
  await connection.flush();
  const client = closedAfter(await connect({ servers, inboxPrefix: "_INBOX.heard" }));
  const timesSent = (name: string) => heard.replies.filter((text) => text.includes(`"name":"${name}"`)).length;
  return { ...heard, connection, hearRequests, timesSent, events: client.workspace(workspace).events };
}

describe("with a real bus", () => {
  it("gets a record with one request, which brings no other record", async () => {
    const set = await setUp("remote");
    for (const name of ["wanted", "other"]) await set.admin.create(anEvent(name, "c"));
    await eventually(async () => expect(await set.ws.events.list()).toHaveLength(2));
    const { events, requests, connection, hearRequests, timesSent } = await overheardClient(set);
    hearRequests(`${subjects.bus}.>`);
    await connection.flush();
    expect(await events.get("wanted")).toMatchObject({ name: "wanted" });
    await connection.flush();
    expect(requests).toEqual([subjects.watch(set.workspace, "events")]);
    expect([timesSent("wanted"), timesSent("other")]).toEqual([1, 0]);
  });

  it("is sent no record again after a reconnect or a takeover, and never goes back to the stream", async () => {
    const set = await setUp("remote");
    await set.admin.create(anEvent("kept", "c"));
    await eventually(() => set.ws.events.get("kept").then(Boolean));
    const { proxy, url } = await proxiedNats(set.nats);
    const { events, requests, connection, timesSent } = await overheardClient(set, url);
    const seen = record(events);
    await seen.until("synced");

    proxy.refuse();
    await seen.until("stale", "unanswered");
    proxy.restore();
    await seen.until("synced");
    await set.bus.close();
    await seen.until("stale", "unanswered");
    await startedBus(set.options);
    await seen.until("synced");
    await connection.flush();
    expect([timesSent("kept"), requests]).toEqual([1, []]);
  });

  it("gives the last stored state, filtered, while there is no leader, and then only the difference", async () => {
    const set = await setUp("remote");
    const { ws, admin, bus, options } = set;
    await admin.create(anEvent("kept", "c", gold));
    await admin.create(anEvent("tin", "c"));
    const deleted = await admin.create(anEvent("deleted", "c", gold));
    const stream = await streamOf(set.nats);
    await eventually(async () => (await stream.subjects()).length === 3);
    await bus.close();
    const seen = record(ws.events, { labels: "tier=gold" });
    await eventually(() => expect(seen.names()).toEqual(["deleted", "kept"]));
    await seen.until("stale", "unanswered");
    await admin.delete(deleted);
    await startedBus(options);
    await seen.until("synced");
    expect(seen.story().filter((told) => /^[+-]/.test(told))).toEqual(["+kept", "+deleted", "-deleted"]);
    await eventually(async () => (await stream.info()).state.consumer_count === 0);
  });
});

outlastsItsLeaders("remote");

describe("with a scripted leader", () => {
  const pageOf = (head: object, lines: string[] = []) =>
    `${JSON.stringify({ cursor: "c", reset: false, state: "synced", ...head }).slice(0, -1)},"changes":[\n${lines.map((line) => `${line}\n`).join("")}]}`;
  const refusal = (code: string) => JSON.stringify({ error: { code, message: "because" } });

  async function scripted() {
    const nats = await privateNats();
    const { connection } = await streamOf(nats);
    const asked = [];
    const listening = connection.subscribe(subjects.watch(), { callback: (_, request) => asked.push(request) });
    await connection.flush();
    const { events } = closedAfter(await connect({ servers: nats.url })).workspace("w");
    const next = () => eventually(() => asked.shift() ?? false);
    return { asked, next, listening, events };
  }

  it("rides out rate-limited, and asks again with the same cursor", async () => {
    const { next, events } = await scripted();
    const seen = record(events);
    (await next()).respond(pageOf({ reset: true, state: "replaying", cursor: "one" }));
    (await next()).respond(refusal("rate-limited"));
    const again = await next();
    expect(again.json().cursor).toBe("one");
    again.respond(pageOf({}));
    (await next()).respond(pageOf({}));
    await seen.until("synced");
  });

  it.each([
    [refusal("invalid"), { detail: "because", permanent: true }],
    [pageOf({ reset: true }, ['{"name":"secret"}']), { detail: expect.stringMatching(/^(?!.*secret).*cannot read/) }],
  ])("is stale, with the cause, after reply %#", async (reply, status) => {
    const { next, events } = await scripted();
    const seen = record(events);
    (await next()).respond(reply);
    await eventually(() => expect(seen.items).toContainEqual({ type: "stale", reason: "unanswered", ...status }));
    expect(seen.story()).not.toContain("synced");
  });

  it("does not take the end of pages that an outage interrupted for synced", async () => {
    const { next, events } = await scripted();
    const seen = record(events);
    (await next()).respond(pageOf({ reset: true }));
    await seen.until("synced");
    (await next()).respond(pageOf({ state: "replaying" }));
    (await next()).respond(refusal("unavailable"));
    await seen.until("stale");
    (await next()).respond(pageOf({}));
    const further = await next();
    expect([further.json().waitMs, seen.subscription.status.type]).toEqual([0, "stale"]);
    further.respond(pageOf({}));
    await seen.until("synced");
  });

  it("notices a leader that has died with its request", async () => {
    const { next, listening, events } = await scripted();
    const seen = record(events);
    (await next()).respond(pageOf({ reset: true }));
    await next();
    listening.unsubscribe();
    await eventually(() => expect(seen.story()).toEqual(["synced", "stale:unanswered"]));
  });

  it("checks on a leader once for all subscriptions, and asks again for each if another answers", async () => {
    const { asked, next, events } = await scripted();
    for (let count = 0; count < 3; count++) record(events);
    for (let held = 0; held < 3; ) {
      const request = await next();
      if (request.json().waitMs === 20_000) held++;
      else request.respond(pageOf({ leader: "one" }));
    }
    const heartbeat = await next();
    expect([heartbeat.json(), asked]).toEqual([{ cursor: "c", waitMs: 0, maxBytes: 0 }, []]);
    heartbeat.respond(pageOf({ leader: "two" }));
    await eventually(() => asked.length >= 3);
    expect(asked.slice(0, 3).map((request) => request.json())).toEqual(
      Array(3).fill({ cursor: "c", waitMs: 0, maxBytes: 0 }),
    );
  });

  it("waits longer each time that nothing happens", async () => {
    const { next, events } = await scripted();
    record(events);
    const waits = [];
    while (waits.length < 4) {
      const request = await next();
      if (request.json().waitMs > 0) waits.push(request.json().waitMs);
      request.respond(pageOf({}));
    }
    expect(waits).toEqual([2_000, 6_000, 18_000, 20_000]);
  });

  it("shares one budget of bytes among the subscriptions of a connection", async () => {
    const { asked, events } = await scripted();
    const count = 100;
    for (let index = 0; index < count; index++) record(events);
    await eventually(() => asked.length >= count);
    const first = asked.splice(0, count);
    const bytes = first.reduce((sum, request) => sum + request.json().maxBytes, 0);
    expect(bytes).toBeLessThanOrEqual(2 * WATCH_LIMITS.pageBytes);
    for (const request of first) request.respond(pageOf({ reset: true, state: "replaying" }));
    await eventually(() => asked.length > 0);
    expect(asked[0].json()).toMatchObject({ cursor: "c", maxBytes: WATCH_LIMITS.pageBytes });
  });
});
