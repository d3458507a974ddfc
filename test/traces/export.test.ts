// The spans of real `serve` and `gateway` processes, at a collector on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { tracingPlan } from "../../src/cli/tracing/variables.ts";
import { connect } from "../../src/index.ts";
import {
  anEvent,
  cleanUp,
  closedAfter,
  eventually,
  freePort,
  freshWorkspace,
  privateNats,
  startCli,
  tempFile,
} from "../support/index.ts";
import { settingsFile } from "../upgrade/builds.ts";
import { aContext, annotated, idsOf, installSdk, observing, traced } from "./sdk.ts";

const SECRET = "s3cret-t0ken";
/** No span is sent until the process stops. */
const AT_STOP = { OTEL_BSP_SCHEDULE_DELAY: "600000" };

installSdk();

async function aCollector(status = 200) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    const body = await buffer(request);
    requests.push({ url, headers, body: headers["content-encoding"] === "gzip" ? gunzipSync(body) : body });
    response.writeHead(status, headers.authorization).end(status === 200 ? "" : headers.authorization);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

async function started(args: string[], env: object) {
  const program = await startCli([...args, "--http", "off", "--log-format", "json"], { env });
  await program.printed(/"msg":"ready"/);
  return program;
}

async function aGateway(nats, env: object) {
  const address = `127.0.0.1:${await freePort()}`;
  return { url: `http://${address}`, ...(await started(["gateway", "--nats", nats.url, "--listen", address], env)) };
}

/** Stops the program, and gives its log. */
async function logOf(program): Promise<string> {
  const { code, stdout, stderr } = await program.stop();
  expect(code).toBe(0);
  expect(stdout + stderr).not.toContain(SECRET);
  return stdout + stderr;
}

const valuesOf = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

describe.concurrent("the processes", () => {
  it("export their part of a worker's trace, at the latest when they stop", async () => {
    const [place, nats, json, protobuf] = await Promise.all([
      freshWorkspace(),
      privateNats(),
      aCollector(),
      aCollector(),
    ]);
    await place.admin.create(anEvent("old", undefined, annotated(aContext())));
    const env = { ...AT_STOP, OTEL_EXPORTER_OTLP_HEADERS: `authorization=Bearer%20${SECRET}` };
    const [serve, gateway] = await Promise.all([
      started(["serve", "--config", await settingsFile([place], nats)], {
        ...env,
        OTEL_EXPORTER_OTLP_ENDPOINT: json.url,
        OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
        OTEL_EXPORTER_OTLP_COMPRESSION: "gzip",
        OTEL_RESOURCE_ATTRIBUTES: "team=a",
      }),
      aGateway(nats, { ...env, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${protobuf.url}/own`, OTEL_SERVICE_NAME: "edge" }),
    ]);
    const { events } = closedAfter(await connect({ servers: gateway.url })).workspace(place.workspace);
    const { contexts } = await observing(events, { group: "workers" });
    const traceparent = await traced(() => events.create({ name: "new", spec: anEvent("").spec }));
    await eventually(() => expect(contexts()).toEqual([undefined, traceparent]));
    await traced(() => expect(events.setStatus({ name: "missing" }, {})).rejects.toThrow());
    expect(await Promise.all([logOf(gateway), logOf(serve)]).then(String)).not.toMatch(/"level":"error"|OTEL_|SDK/);

    const headers = { authorization: `Bearer ${SECRET}` };
    const { traceId, spanId: parentSpanId } = idsOf(traceparent);
    expect(json.requests).toMatchObject([{ url: "/v1/traces", headers: { ...headers, "content-encoding": "gzip" } }]);
    const [{ resource, scopeSpans }] = JSON.parse(json.requests[0].body).resourceSpans;
    expect(valuesOf(resource.attributes)).toMatchObject({ "service.name": "contractbus-serve", team: "a" });
    const spans = scopeSpans[0].spans.map((span) => ({ ...span, attributes: valuesOf(span.attributes) }));
    const attributes = { "contractbus.workspace": place.workspace, "contractbus.name": "new" };
    expect(spans.toSorted((a, b) => a.name.localeCompare(b.name))).toMatchObject([
      { name: "create events", traceId, parentSpanId, attributes },
      { name: "publish events", traceId, parentSpanId, attributes },
      { name: "set-status events", status: { code: 2 }, attributes: { "error.type": "not-found" } },
    ]);

    expect(protobuf.requests).toMatchObject([
      { url: "/own", headers: { ...headers, "content-type": "application/x-protobuf" } },
    ]);
    const [{ body }] = protobuf.requests;
    for (const part of [
      "edge",
      "POST /v1/api/:workspace/events/create",
      Buffer.from(traceId, "hex"),
      Buffer.from(parentSpanId, "hex"),
    ])
      expect(body.includes(part)).toBe(true);
    expect(body.includes("/v1/work/")).toBe(false);
  });

  it("say what a collector refuses and which variables they cannot use, and quote no secret", async () => {
    const [nats, collector] = await Promise.all([privateNats(), aCollector(401)]);
    const gateway = await aGateway(nats, {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_HEADERS: `authorization=${SECRET}`,
      OTEL_BSP_SCHEDULE_DELAY: "10",
      OTEL_TRACES_SAMPLER: "sometimes",
      OTEL_RESOURCE_ATTRIBUTES: "a=b,c",
      OTEL_METRICS_EXPORTER: "otlp",
    });
    await fetch(`${gateway.url}/v1/sources`);
    await gateway.printed(/the collector answered 401/);
    const log = await logOf(gateway);
    for (const name of ["TRACES_SAMPLER", "RESOURCE_ATTRIBUTES", "METRICS_EXPORTER"])
      expect(log).toContain(`OTEL_${name}`);
  });

  it("run without the SDK if its protocol is refused", async () => {
    const [nats, collector] = await Promise.all([privateNats(), aCollector()]);
    const report = `process.on("exit", () => console.error("loaded:", Object.keys(require.cache).filter((path) => /@opentelemetry.(?!api.)/.test(path)).length));`;
    const gateway = await aGateway(nats, {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
      NODE_OPTIONS: `--require ${await tempFile("report.cjs", report)}`,
    });
    expect((await fetch(`${gateway.url}/v1/sources`)).status).toBe(200);
    expect(await logOf(gateway)).toMatch(/"level":"error".*OTEL_EXPORTER_OTLP_PROTOCOL must be http.*loaded: 0/s);
    expect(collector.requests).toEqual([]);
  });
});

describe("the variables", () => {
  const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: "https://collector.example" };
  const ON = { protocol: "http/protobuf", ignored: [] };
  const OFF = { ignored: [] };

  it.each([
    [{}, OFF],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: " " }, OFF],
    [ENDPOINT, ON],
    [{ OTEL_TRACES_EXPORTER: "otlp" }, ON],
    [{ ...ENDPOINT, OTEL_SDK_DISABLED: "TRUE" }, OFF],
    [{ ...ENDPOINT, OTEL_SDK_DISABLED: "false", OTEL_LOGS_EXPORTER: "none" }, ON],
    [
      { ...ENDPOINT, OTEL_SDK_DISABLED: "1" },
      { ...ON, ignored: ["OTEL_SDK_DISABLED"] },
    ],
    [{ ...ENDPOINT, OTEL_TRACES_EXPORTER: "none" }, OFF],
    [{ ...ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc", OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/protobuf" }, ON],
    [{ ...ENDPOINT, OTEL_EXPORTER_OTLP_HEADERS: "authorization=Basic YQ==, team = a," }, ON],
    [
      { ...ENDPOINT, OTEL_PROPAGATORS: "b3" },
      { ...ON, ignored: ["OTEL_PROPAGATORS"] },
    ],
    [{ OTEL_SERVICE_NAME: "bus" }, { ignored: ["OTEL_SERVICE_NAME"] }],
  ])("%j give %j", (env, plan) => expect(tracingPlan(env)).toEqual(plan));

  it.each([
    ["OTEL_TRACES_EXPORTER", "zipkin"],
    ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc"],
    ["OTEL_EXPORTER_OTLP_ENDPOINT", `user:${SECRET}@collector.example:4318`],
    ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", SECRET],
    ["OTEL_EXPORTER_OTLP_HEADERS", `Authorization: Bearer ${SECRET}`],
    ["OTEL_EXPORTER_OTLP_HEADERS", `Authorization: Basic ${SECRET}==`],
    ["OTEL_EXPORTER_OTLP_HEADERS", `key=${SECRET}%`],
    ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", `key=${SECRET}%0A`],
  ])("refuse %s=%s by its name alone", (name, value) => {
    const plan = tracingPlan({ ...ENDPOINT, [name]: value });
    expect(plan).toEqual({ problem: expect.stringContaining(`${name} must`), ignored: [] });
    expect(plan.problem).not.toContain(SECRET);
  });
});
