import { MsgImpl } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { deferred } from "../../internal/async/index.ts";
import { headersOf } from "../../internal/nats/connection/messages.ts";
import { REFUSALS } from "../../internal/nats/requests/endpoint.ts";
import { SHARED_LANES, workspaceLane } from "../../internal/nats/requests/lanes.ts";
import { RESERVE, WORKSPACES_AT_THEIR_LIMIT } from "../../internal/nats/requests/shares.ts";
import { eventually } from "../support/eventually.ts";
import { endpointWith, ROOMY } from "./harness.ts";

const times = (count: number, work) => Array.from({ length: count }, (_, index) => work(index));

test("ten thousand requests of one workspace delay another's by one request", async () => {
  const { hear, handled } = endpointWith();
  times(10_000, () => hear("busy"));
  hear("quiet");
  await eventually(() => handled.length === 10_001);
  expect(handled.findIndex(({ lane }) => lane === "quiet")).toBe(1);
});

test("the event loop runs between requests that each use up a time slice", async () => {
  const order = [];
  const handle = ({ end }) => {
    order.push("request");
    setImmediate(() => order.push("event loop"));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7);
    end();
  };
  const { hear, endpoint } = endpointWith({ handle });
  times(3, () => hear("w"));
  await endpoint.idle();
  expect(order.slice(0, 5)).toEqual(["request", "event loop", "request", "event loop", "request"]);
});

test.each([
  ["count", { waiting: 3 }, "a workspace may have 3 requests waiting"],
  ["bytes", { waitingBytes: 3_000 }, "a workspace may have 3000 bytes of requests waiting"],
])("a workspace at its limit by %s is refused until a request ends, and another is not", async (_, limit, cause) => {
  const { hear, handled, sent } = endpointWith({ limits: { ...ROOMY, ...limit } });
  const data = Buffer.alloc(1_000);
  times(4, () => hear("busy", { data }));
  hear("quiet", { data });
  await eventually(() => handled.length === 4);
  expect(sent).toEqual([`busy: ${cause}`]);
  handled[0].end();
  hear("busy", { data });
  await eventually(() => handled.length === 5);
  expect(sent).toHaveLength(1);
});

test("many busy workspaces together hold a bounded number, and a quiet one keeps its reserve", async () => {
  const waiting = 640;
  const { hear, handled, sent } = endpointWith({ limits: { ...ROOMY, waiting } });
  times(10, (index) => times(waiting, () => hear(`busy ${index}`)));
  times(waiting * RESERVE, () => hear("quiet"));
  const admitted = WORKSPACES_AT_THEIR_LIMIT * waiting + (11 - WORKSPACES_AT_THEIR_LIMIT) * waiting * RESERVE;
  await eventually(() => handled.length === admitted);
  expect(sent).toHaveLength(10 * waiting + waiting * RESERVE - admitted);
  expect(sent.filter((refusal) => refusal.startsWith("quiet"))).toEqual([]);
});

test("a workspace at its limit does not use up that of another in the same lane", async () => {
  const { hear, handled, sent } = endpointWith({ limits: { ...ROOMY, waiting: 3 }, laneOf: () => "shared" });
  times(4, () => hear("bus.watch.busy.events"));
  hear("bus.watch.quiet.events");
  await eventually(() => handled.length === 4);
  expect(sent).toEqual([expect.stringContaining("busy")]);
});

test("a workspace past its rate is refused, and far past it gets no reply", () => {
  const { hear, sent } = endpointWith({ limits: { ...ROOMY, burst: 2, perSecond: 0.001 } });
  const startedAt = performance.now();
  times(5 * REFUSALS.burst, () => hear("busy"));
  const earned = ((performance.now() - startedAt + 1) / 1_000) * REFUSALS.perSecond;
  expect(sent[0]).toBe("busy: a workspace may ask 2 times at once, then 0.001 a second");
  expect(sent.length).toBeGreaterThanOrEqual(REFUSALS.burst);
  expect(sent.length).toBeLessThanOrEqual(REFUSALS.burst + earned + 1);
});

test("large replies count against their workspace until NATS has them", async () => {
  const flushed = deferred<void>();
  const { hear, handled, sent } = endpointWith({ limits: { ...ROOMY, waitingBytes: 10_000 } }, () => flushed.promise);
  hear("w");
  await eventually(() => handled.length === 1);
  handled[0].end({ data: Buffer.alloc(10_000) });
  hear("w");
  expect(sent[1]).toMatch(/bytes of requests waiting/);
  flushed.resolve();
  await eventually(() => {
    hear("w");
    return handled.length > 1;
  });
});

test("a request that waits keeps only its own bytes of what was read from the socket", async () => {
  const { hear, handled } = endpointWith();
  hear("w", { data: Buffer.alloc(65_536, "a").subarray(10, 13) });
  await eventually(() => handled.length === 1);
  const { message } = handled[0];
  expect([message.subject, message.reply, message.string()]).toEqual(["w", "_INBOX.x", "aaa"]);
  expect(message.data.buffer.byteLength).toBe(3);
});

test("made-up workspaces share a few lanes, and none with a workspace that has objects", () => {
  const served = { states: new Map([["events", { workspace: (name) => name === "prod/real" || undefined }]]) };
  const lanes = new Set(times(10_000, (index) => workspaceLane(served, `prod/made-up-${index}`)));
  expect(lanes.size).toBe(SHARED_LANES);
  expect(lanes).not.toContain(workspaceLane(served, "prod/real"));
});

test("headers past the limit are not parsed", () => {
  const withHeaders = (count: number) => {
    const head = Buffer.from(`NATS/1.0\r\n${times(count, (index) => `h${index}: v\r\n`).join("")}\r\n`);
    return new MsgImpl({ hdr: head.length, size: head.length }, head);
  };
  expect(headersOf(withHeaders(3)).keys()).toHaveLength(3);
  expect(headersOf(withHeaders(100_000))).toBeUndefined();
});

test.each([
  ["go on once it is renewed", false, 2, ["late"]],
  ["are dropped if it ends so", true, 1, []],
])("requests and replies that wait for a paused lease %s", async (_, staysPaused, handledInAll, replies) => {
  const settled = deferred();
  const lease = { paused: false, waiting: 0, isPaused: () => lease.paused };
  lease.resumed = () => ++lease.waiting && settled.promise;
  const { hear, handled, sent, endpoint } = endpointWith({ lease });
  hear("before");
  await eventually(() => handled.length === 1);
  lease.paused = true;
  handled[0].end({ data: Buffer.from("late") });
  hear("during");
  await eventually(() => lease.waiting === 2);
  expect([handled.length, sent]).toEqual([1, []]);

  lease.paused = staysPaused;
  settled.resolve();
  await eventually(() => handled.length === handledInAll);
  handled[1]?.end();
  await endpoint.idle();
  expect([handled.length, sent]).toEqual([handledInAll, replies]);
});
