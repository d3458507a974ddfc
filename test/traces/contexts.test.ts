// Which change has which context. These tests need no server.
import { setImmediate } from "node:timers/promises";
import { SpanStatusCode, trace } from "@opentelemetry/api";
import { describe, expect, it } from "vitest";
import { stamped } from "../../api/event-metadata.ts";
import { validTraceparent } from "../../api/traces.ts";
import { Glob } from "../../api/workspaces.ts";
import { Encoder } from "../../internal/nats/publish/encoder.ts";
import { readChange } from "../../internal/remote/watch/page.ts";
import { StateRecord, TracedRecord } from "../../internal/runtime/records.ts";
import { changeJson } from "../../internal/runtime/watch/changes.ts";
import { NO_CURSOR } from "../../internal/runtime/watch/cursor.ts";
import { nextPage } from "../../internal/runtime/watch/pages.ts";
import { SelectedView } from "../../internal/runtime/watch/selected-view.ts";
import { WorkspaceState } from "../../internal/runtime/workspace-state.ts";
import { WriteTraces } from "../../internal/runtime/write-traces.ts";
import { contractsProjection } from "../../internal/topics/contracts/contracts.ts";
import { TerminalError } from "../../src/index.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { heapUsed } from "../runtime/driven-topic.ts";
import { aContract, anEvent, closedAfter, eventually } from "../support/index.ts";
import { ANNOTATION, aContext, annotated, installSdk, observing, traced } from "./sdk.ts";

const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN = "00f067aa0ba902b7";
const VALID = `00-${TRACE}-${SPAN}-01`;

const aWorkspace = (options = {}) => closedAfter(createTestBus(options)).workspace("eu-1/team-a");
const settled = (reader) => reader.list();

it.each([
  [VALID, VALID],
  [`00-${TRACE}-${SPAN}-00`, `00-${TRACE}-${SPAN}-00`],
  [`01-${TRACE}-${SPAN}-09-later`, VALID],
  [`${VALID}-more`, undefined],
  [`${VALID}\n`, undefined],
  [` ${VALID}`, undefined],
  [VALID.toUpperCase(), undefined],
  [`ff-${TRACE}-${SPAN}-01`, undefined],
  [`00-${"0".repeat(32)}-${SPAN}-01`, undefined],
  [`00-${TRACE}-${"0".repeat(16)}-01`, undefined],
  [`00-${TRACE}-${SPAN}-"}`, undefined],
  ["", undefined],
  [7, undefined],
])("%j counts as the context %s", (given, taken) => expect(validTraceparent(given)).toBe(taken));

it("with no SDK, a write gets no annotation, and a change still has its context", async () => {
  const { events, put } = aWorkspace();
  const { contexts } = await observing(events);
  expect((await events.create({ name: "plain", spec: anEvent("").spec })).metadata.annotations).toBeUndefined();
  put(anEvent("traced", undefined, annotated(VALID)));
  put(anEvent("invalid", undefined, annotated("nonsense")));
  await eventually(() => expect(contexts()).toEqual([undefined, VALID, undefined]));
});

describe.each([[undefined], [["metadata.annotations"]]])("with the contract fields %j", (contractFields) => {
  it("a new context alone on a contract sends nothing, and goes with the next change", async () => {
    const { events, contracts, put, delete: remove } = aWorkspace({ contractFields });
    const [own, first, second, third] = [aContext(), aContext(), aContext(), aContext()];
    put(aContract("render"));
    put(anEvent("key", "render", annotated(own)));
    const observers = [await observing(events), await observing(contracts)];
    const expected = [undefined];
    const expectAll = async (...more: string[]) => {
      expected.push(...more);
      await settled(events);
      await eventually(() => expect(observers.map(({ contexts }) => contexts())).toEqual([expected, expected]));
    };
    put(aContract("render", annotated(first)));
    await expectAll();
    put(aContract("render", { ...annotated(second), status: { phase: "Held" } }));
    await expectAll(second);
    put(aContract("render", { ...annotated(third), status: { phase: "Held" } }));
    await expectAll();
    remove("ComputeContract", "render");
    await expectAll(third);
  });
});

it("an untraced change to a contract does not take the context of its event", async () => {
  const { events, put } = aWorkspace();
  put(anEvent("key", "render", annotated(VALID)));
  const { calls } = await observing(events);
  put(aContract("render"));
  await eventually(() => calls.length === 2);
  expect(calls[1].change).not.toHaveProperty("traceparent");
});

it("a declared topic has the context of its object, or of a joined one, also from the cluster around it", async () => {
  const join = { node: { from: "v1/Node", name: "spec.nodeName", fields: ["spec"] } };
  const bus = closedAfter(createTestBus({ declare: { pods: { from: "v1/Pod", fields: ["spec"], join } } }));
  const [cluster, namespace] = [bus.workspace("eu-1"), bus.workspace("eu-1/team-a")];
  const object = (kind: string, spec: object, traceparent: string) => ({
    kind,
    metadata: { name: "one", ...annotated(traceparent).metadata },
    spec,
  });
  const { contexts } = await observing(namespace.topic("pods"));
  const expected = [];
  for (const [{ put }, kind, spec] of [
    [namespace, "Pod", { nodeName: "one" }],
    [cluster, "Node", { unschedulable: true }],
  ]) {
    expected.push(aContext());
    put(object(kind, spec, expected.at(-1)));
    await eventually(() => expect(contexts()).toEqual(expected));
    put(object(kind, spec, aContext()));
    await settled(namespace.topic("pods"));
  }
  expect(contexts()).toEqual(expected);
});

it("what changes during an outage has its latest context, and a new record that of its own object", async () => {
  const { events, put, markStale, markSynced } = aWorkspace();
  const [own, latest] = [aContext(), aContext()];
  put(anEvent("old", "render"));
  const { calls } = await observing(events);
  markStale();
  put(anEvent("new", "render", annotated(own)));
  put(aContract("render", annotated(aContext())));
  put(aContract("render", { ...annotated(latest), status: { phase: "Held" } }));
  markSynced();
  await eventually(() => calls.length === 3);
  const contexts = Object.fromEntries(calls.map(({ change }) => [change.name, change.traceparent]));
  expect(contexts).toEqual({ new: own, old: latest });
});

it("a record that new rules have changed has no context, and its next change has one", () => {
  const state = new WorkspaceState("eu-1", contractsProjection(), false);
  const contexts = [];
  const put = (phase: string) => {
    const body = aContract("a", { metadata: { uid: "1", ...annotated(VALID).metadata }, status: { phase } });
    state.apply("contracts", { workspace: "eu-1", name: "a", uid: "1", body }, new Map());
    state.flush((_before, _after, traceparent) => contexts.push(traceparent), 10);
  };
  put("Pending");
  state.reproject(contractsProjection("all"), undefined);
  put("Pending");
  put("Held");
  expect(contexts).toEqual([VALID, undefined, VALID]);
});

it("a workspace that is listed late comes to a glob's watch as a replay, with no contexts", () => {
  const view = new SelectedView(1, { topic: "contracts", workspace: new Glob("**") }, { first: 2n, last: 2n });
  const aRecord = (name: string) => new TracedRecord("late", "contracts", { name, uid: "1", fields: {} }, VALID);
  const pageAfter = (cursor) => nextPage(cursor, { term: 1, state: "synced", view }, { payloadBytes: 1_000_000 });
  const { cursor } = pageAfter(NO_CURSOR);
  view.include({ candidates: () => [aRecord("listed")] });
  view.load({ isOver: false });
  view.apply({ after: aRecord("live"), version: 4n });
  expect(pageAfter(cursor).changes.map((json) => JSON.parse(json).traceparent)).toEqual([undefined, VALID]);
});

it("a status is not kept in memory once its write has ended", async () => {
  const [traces, event] = [new WriteTraces(), anEvent("key", undefined, { metadata: { uid: "1" } })];
  const write = async (status: object) => {
    await traces.settingStatus("eu-1", event, status, VALID, () => event);
    return new WeakRef(status);
  };
  const status = await write({ phase: "Received" });
  await setImmediate();
  heapUsed();
  expect(status.deref()).toBeUndefined();
  // This keeps `traces` itself from being collected.
  await write({});
});

describe("with an SDK", () => {
  it("each attempt has a span, and one that fails says so without its message", async () => {
    const spans = installSdk();
    const { events, put } = aWorkspace();
    const failures = [new RangeError("secret"), new TerminalError("secret")];
    await events.observe(() => Promise.reject(failures.shift()), { onError() {} }).synced;
    put(anEvent("key", undefined, annotated(VALID)));
    await eventually(() => spans().length === 2);
    expect(spans().map(({ status, attributes }) => [status, attributes["error.type"]])).toEqual([
      [{ code: SpanStatusCode.ERROR }, "RangeError"],
      [{ code: SpanStatusCode.ERROR }, "TerminalError"],
    ]);
  });

  it("an observer's write joins the trace, and an untraced change is in no trace", async () => {
    installSdk();
    const { events, put } = aWorkspace();
    const written = {};
    const observer = async ({ name }) => {
      if (name.endsWith("-reply")) return;
      written[name] = await events.create({ name: `${name}-reply`, spec: anEvent("").spec });
    };
    await traced(async () => {
      await events.observe(observer).synced;
      put(anEvent("plain"));
      put(anEvent("traced", undefined, annotated(VALID)));
      expect(trace.getActiveSpan()).toBeDefined();
    });
    await eventually(() => Object.keys(written).length === 2);
    expect(written.plain.metadata.annotations).toBeUndefined();
    expect(written.traced.metadata.annotations[ANNOTATION]).toMatch(new RegExp(`^00-${TRACE}-(?!${SPAN})`));
  });

  it("watch gives the context with the change, and makes no span", async () => {
    const spans = installSdk();
    const { events, put } = aWorkspace();
    const items = events.watch();
    await items.next();
    put(anEvent("key", undefined, annotated(VALID)));
    const { change } = (await items.next()).value;
    expect(change.traceparent).toBe(VALID);
    await events.delete(change);
    expect(spans()).toEqual([]);
  });
});

describe("a context is left out where it does not fit", () => {
  const recordsOf = (length: number) => {
    const contract = JSON.stringify({ ...aContract("a", { metadata: { uid: "1" } }), pad: "x".repeat(length) });
    const parts = ["eu-1", "contracts", { name: "a", uid: "1", fields: { contract } }] as const;
    return [new StateRecord(...parts), new TracedRecord(...parts, VALID)];
  };
  const LENGTHS = Array.from({ length: 200 }, (_, index) => index * 10);

  it("in a page and in a message, so that no digest depends on it", () => {
    const encoder = new Encoder({ source: "eu-1", cluster: "uid:1", term: 1 }, 2_000);
    const seen = new Set();
    for (const records of LENGTHS.map(recordsOf)) {
      const sized = records.map((record) => changeJson(record, "version", "2", 1_500, true));
      const [plain, change] = sized.map(([json]) => JSON.parse(json));
      expect({ ...change, traceparent: undefined }).toEqual(plain);
      expect(sized[1][1]).toBeLessThanOrEqual(1_500);
      const [content, tracedContent] = records.map((record) => encoder.changed(record));
      expect(tracedContent.digest).toBe(content.digest);
      seen
        .add(`page ${change.truncated} ${change.traceparent}`)
        .add(`message ${content.bytes > 0} ${tracedContent.traceparent}`);
    }
    expect(seen.size).toBe(6);
  });

  it("in annotations that are nearly as large as Kubernetes allows", () => {
    expect(stamped({ a: "é".repeat(131_050) }, VALID)).not.toHaveProperty([ANNOTATION]);
    expect(stamped({ a: "é" }, VALID)).toEqual({ a: "é", [ANNOTATION]: VALID });
  });
});

it.each(["nonsense", 7, null])("a client ignores the context %j in a page", (traceparent) => {
  const change = { workspace: "eu-1", name: "a", uid: "1", gone: true, key: "eu-1 a" };
  expect(readChange(JSON.stringify({ ...change, traceparent }), (read) => read)).toEqual(change);
});
