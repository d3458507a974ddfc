// One trace from a worker's write, through a real API server and the bus, to another worker's observer.

import { SpanKind } from "@opentelemetry/api";
import { beforeAll, describe, expect, it } from "vitest";
import { connect as connectBrowser } from "../../src/browser/index.ts";
import { connect, createBus } from "../../src/index.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { startedBus, streamOf, subjects } from "../bus/harness.ts";
import { call, follow, recordsPath } from "../gateway/http.ts";
import { frontOf } from "../kube/front.ts";
import {
  aContract,
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  kubeconfigFile,
  privateGateway,
  privateNats,
  uniqueName,
} from "../support/index.ts";
import { ANNOTATION, aContext, annotated, idsOf, installSdk, observing, traced } from "./sdk.ts";

const DENIED = ["*.watch.>", "*.sources.*.watch.>", "*.work.>", "*.sources.*.work.>"];
const USERS = [
  { user: "anyone", password: "secret" },
  { user: "stream", password: "secret", permissions: { publish: { deny: DENIED } } },
];

const spans = installSdk();
let place, nats, bus, gateway;

beforeAll(async () => {
  const config = `authorization { users: ${JSON.stringify(USERS)} }\nno_auth_user: anyone`;
  [place, nats] = await Promise.all([freshWorkspace(), privateNats({ config })]);
  const options = { kubeconfig: place.kubeconfig, workspaces: [place.workspace], allowWrites: true };
  bus = await startedBus({ ...options, nats: { servers: nats.url } });
  gateway = await privateGateway({ nats: { servers: nats.url }, corsOrigins: ["https://page.example"] });
  await (await CLIENTS["the stream"]()).workspace(place.workspace).events.list();
});

const CLIENTS = {
  embedded: async () => bus,
  NATS: () => connect({ servers: nats.url }).then(closedAfter),
  "the stream": () => connect({ servers: nats.url, user: "stream", password: "secret" }).then(closedAfter),
  "the gateway": () => connect({ servers: gateway.url }).then(closedAfter),
  "the browser client": () => connectBrowser({ servers: gateway.url }).then(closedAfter),
  "the test bus": async () => closedAfter(createTestBus()),
};

const WAYS = [
  ...Object.keys(CLIENTS).map((way) => ({ way, as: "an observer" })),
  ...["NATS", "the stream", "the gateway", "the test bus"].map((way) => ({ way, as: "a group's member" })),
];

const specFor = (contract: string, more = {}) => ({ ...anEvent("", contract).spec, ...more });
const spansOf = (name: string) => spans().filter(({ attributes }) => attributes["contractbus.name"] === name);

describe.concurrent.each(WAYS)("through $way, $as", ({ way, as }) => {
  it("is given the context of each write, in a span that links to it, and none in its replay", async () => {
    const first = await CLIENTS[way]();
    const second = way === "the test bus" ? first : await CLIENTS[way]();
    const [writer, reader] = [first, second].map((client) => client.workspace(place.workspace).events);
    const [contract, old, name] = [uniqueName(), uniqueName(), uniqueName()];
    await traced(() => writer.create({ name: old, spec: specFor(contract) }));
    await reader.waitFor((change) => change.name === old, { contract });
    if (way !== "the test bus") await eventually(() => spansOf(old).some(({ name }) => name === "publish events"));
    const { calls, contexts } = await observing(reader, { contract, ...(as !== "an observer" && { group: contract }) });
    expect(calls).toEqual([
      { change: expect.not.objectContaining({ traceparent: expect.anything() }), span: undefined },
    ]);

    const expected = [undefined];
    for (const write of [
      () => writer.create({ name, spec: specFor(contract), status: { phase: "Pending" } }),
      () => writer.setStatus({ name }, { phase: "Received" }),
      () => writer.apply({ name, spec: specFor(contract, { tag: "new" }) }),
      () => writer.setOwner({ name }, { name: contract, uid: "1311f191-693e-47b2-abfb-6c63e72fe03e" }),
      () => writer.delete({ name }),
    ]) {
      expected.push(await traced(write));
      await eventually(() => expect(contexts()).toEqual(expected));
    }
    expect(calls[1].change.event.metadata.annotations).toEqual({ [ANNOTATION]: expected[1] });
    expect(calls.at(-1).change.gone).toBe(true);

    await eventually(() => calls.slice(1).every(({ span }) => spans().includes(span)));
    for (const { change, span } of calls.slice(1)) {
      const ids = idsOf(change.traceparent);
      expect(span).toMatchObject({ name: "process events", kind: SpanKind.CONSUMER, links: [{ context: ids }] });
      expect(span.parentSpanContext).toMatchObject(ids);
    }
    expect(spansOf(old).filter(({ name }) => name === "process events")).toEqual([]);
  });
});

describe.concurrent.each(["NATS", "the test bus"])("through %s", (way) => {
  const eventsOf = async () => (await CLIENTS[way]()).workspace(place.workspace).events;

  it("an observer that repeats its writes, each time in a new context, comes to rest", async () => {
    const [events, contract, name] = [await eventsOf(), uniqueName(), uniqueName()];
    const spec = specFor(contract, { tag: "wanted" });
    const rounds = [];
    const observer = async ({ event }) => {
      const written = [];
      await traced(async () => {
        written.push(await events.apply({ name, spec }));
        written.push(await events.apply({ name, spec, annotations: { [ANNOTATION]: aContext() } }));
        written.push(await events.setStatus({ name }, { phase: "Received" }));
        written.push(await events.setOwner({ name }, { name: contract, uid: "1" }));
      });
      rounds.push(new Set([event, ...written].map(({ metadata }) => metadata.resourceVersion)).size);
    };
    await closedAfter(events.observe(observer, { contract })).synced;
    await traced(() => events.create({ name, spec: specFor(contract) }));
    await eventually(() => rounds.at(-1) === 1);
  });

  it("a caller's own annotation stays, and one that came with a whole metadata is replaced", async () => {
    const [events, name, own] = [await eventsOf(), uniqueName(), aContext()];
    let event;
    await traced(async () => (event = await events.create({ name, ...annotated(own).metadata, spec: specFor("a") })));
    expect(event.metadata.annotations).toEqual({ [ANNOTATION]: own });
    const active = await traced(async () => (event = await events.apply({ ...event.metadata, spec: specFor("b") })));
    expect(event.metadata.annotations).toEqual({ [ANNOTATION]: active });
    expect((await events.apply({ name, spec: specFor("c") })).metadata.annotations).toBeUndefined();
  });

  it("a context that was copied with the event's annotations gives way to the active one", async () => {
    const [events, name] = [await eventsOf(), uniqueName()];
    let event = await events.create({ name, ...annotated(aContext()).metadata, spec: specFor("a") });
    const annotations = { ...event.metadata.annotations, note: "new" };
    const active = await traced(async () => (event = await events.apply({ name, annotations, spec: event.spec })));
    expect(event.metadata.annotations).toEqual({ note: "new", [ANNOTATION]: active });
  });

  it("an untraced apply removes the context of a setOwner", async () => {
    const [events, name] = [await eventsOf(), uniqueName()];
    await events.create({ name, spec: specFor("a") });
    await traced(() => events.setOwner({ name }, { name: "a", uid: "1" }));
    expect((await events.apply({ name, spec: specFor("b") })).metadata.annotations).toBeUndefined();
  });

  it("an untraced status or deletion has the annotation's context, and not that of a write which did nothing", async () => {
    const [events, contract, name] = [await eventsOf(), uniqueName(), uniqueName()];
    const { contexts } = await observing(events, { contract });
    await traced(() => events.delete({ name }));
    const creator = await traced(() => events.create({ name, spec: specFor(contract) }));
    await eventually(() => contexts().length === 1);
    await traced(() => expect(events.delete({ name, ifVersion: "0" })).rejects.toMatchObject({ code: "conflict" }));
    const expected = [creator, await traced(() => events.setStatus({ name }, { phase: "Received" }))];
    for (const write of [
      () => events.setStatus({ name }, { phase: "Pending" }),
      () => events.setStatus({ name }, { phase: "Received" }),
      () => events.delete({ name }),
    ]) {
      await eventually(() => expect(contexts()).toEqual(expected));
      await write();
      expected.push(creator);
    }
    await eventually(() => expect(contexts()).toEqual(expected));
  });
});

describe.concurrent.each(["embedded", "NATS", "the stream"])("through %s", (way) => {
  it("a record that moves or stops matching leaves with the context of that write", async () => {
    const { events } = (await CLIENTS[way]()).workspace(place.workspace);
    const [contract, name] = [uniqueName(), uniqueName()];
    await events.create({ name, labels: { [contract]: "yes" }, spec: specFor(contract) });
    const observers = [await observing(events, { contract }), await observing(events, { labels: contract })];
    await eventually(() => observers.every(({ calls }) => calls.length === 1));
    const traceparent = await traced(() => events.apply({ name, spec: specFor("elsewhere") }));
    await eventually(() =>
      expect(observers.map(({ calls }) => calls[1].change)).toMatchObject([
        { movedTo: "elsewhere", traceparent },
        { unmatched: true, traceparent },
      ]),
    );
  });
});

describe.concurrent("on the wire", () => {
  it("a contract's context is in the CloudEvents of its events, and alone it stores nothing", async () => {
    const { manager } = await streamOf(nats);
    const [contract, name, own, first, second] = [uniqueName(), uniqueName(), aContext(), aContext(), aContext()];
    const addresses = [
      { topic: "events", category: contract, name },
      { topic: "contracts", name: contract },
    ];
    const stored = () =>
      Promise.all(
        addresses.map(async (address) => {
          const last_by_subj = subjects.state({ workspace: place.workspace, ...address });
          return (await manager.streams.getMessage(subjects.stream, { last_by_subj })).json();
        }),
      );
    await place.admin.create(aContract(contract, annotated(first)));
    await bus.workspace(place.workspace).contracts.waitFor((change) => change.name === contract);
    await place.admin.create(anEvent(name, contract, annotated(own)));
    await eventually(async () => expect(await stored()).toMatchObject([{ traceparent: own }, { traceparent: first }]));
    const before = await stored();
    const { contexts } = await observing(bus.workspace(place.workspace).events, { contract });

    await place.admin.patch(aContract(contract), annotated(second));
    await place.admin.patchStatus(aContract(contract), { phase: "Held" });
    await eventually(async () =>
      expect(await stored()).toMatchObject([{ traceparent: second }, { traceparent: second }]),
    );
    expect(contexts()).toEqual([undefined, second]);

    await place.admin.patch(aContract(contract), { ...annotated("00-0-0-01"), status: undefined, spec: { cpus: 3 } });
    await eventually(async () => (await stored()).every(({ data }) => data.contract.spec.cpus === 3));
    for (const message of await stored()) expect(message).not.toHaveProperty("traceparent");
    expect(before[1].data.contract.metadata.annotations).toBeUndefined();
  });

  it("the gateway's streams have the context of a live change, and its lists and replays have none", async () => {
    const [contract, name, first] = [uniqueName(), uniqueName(), aContext()];
    const labels = { [contract]: "yes" };
    const items = `${gateway.url}${recordsPath(place.workspace)}?labels=${contract}`;
    const objects = `${gateway.url}/clusters/${place.cluster.name}/apis/contractbus/v1/namespaces/${place.namespace}/events?labelSelector=${contract}`;
    const write = (verb: string, traceparent: string, body: object) =>
      call(`${gateway.url}/v1/api/${encodeURIComponent(place.workspace)}/events/${verb}`, {
        method: "POST",
        headers: { traceparent },
        body: JSON.stringify({ name, ...body }),
      });
    const open = () => Promise.all([follow(`${items}&watch=true`), follow(`${objects}&watch=true`)]);
    const contextsOf = ([lines, events]) => [
      lines.items.flatMap(({ change }) => (change ? [change.traceparent] : [])),
      events.items.map(({ object }) => object.metadata.annotations?.[ANNOTATION]),
    ];
    const streams = await open();
    await write("create", first, { labels, spec: specFor(contract) });
    await eventually(() => expect(contextsOf(streams)).toEqual([[first], [first]]));

    const later = await open();
    await eventually(() => expect(contextsOf(later)).toEqual([[undefined], [undefined]]));
    for (const url of [items, objects]) {
      const [item] = await (await fetch(url)).json().then((list) => list.items);
      expect([item.traceparent, item.data?.traceparent, item.metadata?.annotations]).toEqual([
        undefined,
        undefined,
        undefined,
      ]);
    }

    expect(await write("set-status", "nonsense", { status: { phase: "Received" } })).toMatchObject({ status: 200 });
    await eventually(() => expect(contextsOf(streams)[0]).toEqual([first, first]));
    const last = aContext();
    await write("delete", last, {});
    const all = [first, first, last];
    await eventually(() => expect(contextsOf(streams)).toEqual([all, all]));
  });

  it("the API server is called within the writer's trace", async () => {
    const sent = [];
    const intercept = ({ method, headers }) => {
      if (method === "POST") sent.push(idsOf(headers.traceparent));
      return false;
    };
    const { access } = await frontOf(place.cluster, { intercept });
    const kubeconfig = await kubeconfigFile({ [place.cluster.name]: access });
    const { events } = closedAfter(createBus({ kubeconfig, workspaces: [place.workspace] })).workspace(place.workspace);
    const name = uniqueName();
    const { traceId } = idsOf(await traced(() => events.create({ name, spec: specFor(name) })));
    const span = spansOf(name).find((each) => each.name === "create events");
    expect(sent).toEqual([{ traceId, spanId: span.spanContext().spanId }]);
  });

  it("a page of another origin may send the header", async () => {
    const headers = {
      origin: "https://page.example",
      "access-control-request-method": "POST",
      "access-control-request-headers": "content-type,traceparent",
    };
    const reply = await call(`${gateway.url}/v1/api/eu-1/events/create`, { method: "OPTIONS", headers });
    expect(reply.headers["access-control-allow-headers"]).toContain("traceparent");
  });

  it("a deletion that waits for a finalizer has its writer's context", async () => {
    const { events } = bus.workspace(place.workspace);
    const [contract, name] = [uniqueName(), uniqueName()];
    const { contexts } = await observing(events, { contract });
    await place.admin.create(anEvent(name, contract, { metadata: { finalizers: ["example.com/keep"] } }));
    await eventually(() => contexts().length === 1);
    const traceparent = await traced(() => events.delete({ name }));
    await eventually(() => expect(contexts()).toEqual([undefined, traceparent]));
    await place.admin.patch(anEvent(name), { metadata: { finalizers: null } });
    await eventually(() => expect(contexts()).toEqual([undefined, traceparent, traceparent]));
  });

  it("a group's replay has no context when the next leader goes on with it", async () => {
    const [own, { url: servers }] = await Promise.all([freshWorkspace(), privateNats()]);
    await own.admin.create(anEvent("old", undefined, annotated(aContext())));
    const start = () => startedBus({ kubeconfig: own.kubeconfig, workspaces: [own.workspace], nats: { servers } });
    const first = await start();
    const { events } = closedAfter(await connect({ servers })).workspace(own.workspace);
    await events.get("old");
    const contexts = [];
    const unfinished = ({ traceparent }) => Promise.reject(new Error(`attempt ${contexts.push(traceparent)}`));
    const member = events.observe(unfinished, { group: "workers", onError() {} });
    await eventually(() => contexts.length > 0);
    await member.close();
    await first.close();
    await start();
    const next = await observing(events, { group: "workers" });
    await eventually(() => next.calls.length > 0);
    expect(new Set([...contexts, ...next.contexts()])).toEqual(new Set([undefined]));
  });

  it("the gateway makes no span for a request that probes or the console repeat", async () => {
    const traceparent = aContext();
    const ask = (path: string, body?: object) => call(gateway.url + path, { headers: { traceparent }, body });
    const source = `/v1/sources/${place.cluster.name}`;
    await Promise.all(["/healthz", "/readyz", "/v1/caller"].map((path) => ask(path)));
    const posted = [`${source}/report`, `${source}/groups`, `/v1/groups/${encodeURIComponent(place.workspace)}`];
    await Promise.all(posted.map((path) => ask(path, {})));
    await ask(recordsPath(place.workspace));
    const made = () => spans().filter((span) => span.spanContext().traceId === idsOf(traceparent).traceId);
    await eventually(() => made().some(({ name }) => name.includes("/v1/workspaces/")));
    expect(made()).toHaveLength(1);
  });

  it("a subscriber that comes before the first list gets no context with its replay", async () => {
    const [contract, name] = [uniqueName(), uniqueName()];
    await place.admin.create(anEvent(name, contract, annotated(aContext())));
    const starting = closedAfter(createBus({ kubeconfig: place.kubeconfig, workspaces: [place.workspace] }));
    const [{ calls }] = await Promise.all([
      observing(starting.workspace(place.workspace).events, { contract }),
      starting.start(),
    ]);
    expect(calls.map(({ change, span }) => [change.name, change.traceparent, span])).toEqual([
      [name, undefined, undefined],
    ]);
  });
});
