import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { Credentials } from "../../internal/kube/auth/credentials.ts";
import { Kubeconfig } from "../../internal/kube/auth/kubeconfig.ts";
import { ApiClient } from "../../internal/kube/http/api-client.ts";
import { Transport } from "../../internal/kube/http/transport.ts";
import { collectionPath } from "../../internal/kube/paths.ts";
import { ListWatch } from "../../internal/kube/watch/list-watch.ts";
import {
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  kubeconfigFile,
  serviceAccount,
  sharedCluster,
} from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { type FrontOptions, frontOf } from "./front.ts";
import { answer, type Call, object, ScriptedServer } from "./scripted-server.ts";

/** A server whose list has one object on each page. */
async function pagedServer(pages: number): Promise<ScriptedServer> {
  const server = await ScriptedServer.start();
  server.objects = Array.from({ length: pages }, (_, index) => object(`o${index}`, 1));
  server.pageSize = 1;
  return server;
}

async function watching(server: ScriptedServer, cluster?: object) {
  const { source, logs } = open({ kubeconfig: await server.kubeconfig(undefined, cluster) });
  return { logs, ...follow(source) };
}

/** Watches a new namespace of the real API server through a proxy. */
async function watchingThrough(options: FrontOptions, token?: string) {
  const { cluster, namespace, admin } = await freshWorkspace();
  const front = await frontOf(cluster, options);
  const kubeconfig = await kubeconfigFile({ c: { ...front.access, token: token ?? front.access.token } });
  const { source, logs } = open({ kubeconfig, namespaces: [namespace], watchTimeoutMs: 600_000 });
  return { admin, front, logs, ...follow(source) };
}

test("the check before a watch resumes is allowed by a grant on one name", async () => {
  const cluster = await sharedCluster();
  const rule = {
    apiGroups: [CONTRACT_EVENTS.group],
    resources: ["contractevents"],
    resourceNames: ["one"],
    verbs: ["list"],
  };
  const { kubeconfig } = await serviceAccount(cluster, [rule]);
  const credentials = new Credentials(() => new Kubeconfig([kubeconfig]).target(cluster.name));
  const selection = {
    client: closedAfter(new ApiClient(new Transport(credentials))),
    path: collectionPath(CONTRACT_EVENTS),
    query: { resource: CONTRACT_EVENTS },
    fieldSelector: "metadata.name=one",
  };
  expect(await new ListWatch(selection, 60_000).currentVersion(new AbortController().signal)).toMatch(/^\d+$/);
});

describe.concurrent("a paged list", () => {
  test.each<[string, (call: Call) => void, RegExp]>([
    ["answered 429", (call) => answer(call, 429), /429 Too Many/],
    ["answered 503 with Retry-After", (call) => answer(call, 503, "", { "retry-after": "1" }), /503 Service/],
    ["answered 408", (call) => answer(call, 408), /408 Request Timeout/],
    ["answered 502", (call) => answer(call, 502), /502 Bad Gateway/],
    ["cut short", (call) => answer(call, 200, '{"items":['), /cut short/],
    ["reset in its body", ({ response }) => response.write("{", () => response.destroy()), /connection was cut/],
  ])("ends though every fourth request is %s: that page alone is asked for again", async (_, spoil, cause) => {
    const server = await pagedServer(6);
    server.script = (call) => server.calls.length % 4 === 0 && spoil(call);
    const { becomes, states, held, logs } = await watching(server);
    await becomes("ready");
    expect(server.called("list").map(({ query }) => query.continue ?? "0")).toEqual([..."01223455"]);
    expect([held.size, states]).toEqual([6, ["ready"]]);
    expect(logs.lines).toMatchObject([{ level: "warn", cause: expect.stringMatching(cause) }]);
  });

  test("goes on from a page whose refusals have become an outage", async () => {
    const server = await pagedServer(3);
    server.script = (call) => call.query.continue === "2" && answer(call, 429);
    const { becomes, held } = await watching(server);
    expect(await becomes("source-down")).toMatch(/429/);
    server.script = () => false;
    await becomes("ready");
    expect(held.size).toBe(3);
    expect(server.called("list").filter(({ query }) => !query.continue)).toHaveLength(1);
  });

  test("that keeps expiring before its end is made in larger pages", async () => {
    const server = await pagedServer(6);
    server.script = (call) => {
      server.pageSize = Number(call.query.limit) / 500;
      return call.query.continue === "3" && answer(call, 410);
    };
    const { becomes, held } = await watching(server);
    await becomes("ready");
    expect(server.called("list").map(({ query }) => query.limit)).toEqual(["500", "500", "500", "500", "4000"]);
    expect(held.size).toBe(6);
  });

  test("is not made again because its watch was told to wait", async () => {
    const server = await pagedServer(2);
    server.next("watch", (call) => answer(call, 429));
    const { becomes, states } = await watching(server);
    await becomes("ready");
    expect([server.called("list").length, states]).toEqual([2, ["ready"]]);
  });

  test("whose first page is given again and again is an outage", async () => {
    const server = await pagedServer(2);
    server.script = (call) => server.serve({ ...call, query: { limit: "500" } });
    expect(await (await watching(server)).becomes("source-down")).toMatch(/does not lead on to the rest/);
  });
});

describe.concurrent("gzip", () => {
  const GZIP = { "content-encoding": "gzip" };

  test("brings a large list from a real API server", async () => {
    const { admin, front, watch, held, becomes } = await watchingThrough({});
    const annotations = { large: "é".repeat(100_000) };
    await admin.create(anEvent("large", "a", { metadata: { annotations } }));
    await becomes("ready");
    const askedAt = performance.now();
    watch.relist();
    await eventually(() => watch.health().listedAt > askedAt);
    expect(front.replies.findLast(({ url }) => url.includes("limit"))?.encoding).toBe("gzip");
    expect([...held.values()]).toMatchObject([{ body: { metadata: { annotations } } }]);
  });

  test.each([
    [false, [undefined, "gzip", undefined]],
    [true, [undefined, undefined, undefined]],
  ])("with disable-compression: %s, discovery, the list and the watch ask for %j", async (isDisabled, asked) => {
    const server = await pagedServer(1);
    await (await watching(server, { "disable-compression": isDisabled })).becomes("ready");
    await eventually(() => expect(server.calls.map(({ headers }) => headers["accept-encoding"])).toEqual(asked));
  });

  test("is inflated no further than the limit on a reply, and then a smaller page is asked for", async () => {
    const server = await pagedServer(1);
    const fourGibibytes = Buffer.concat(Array(4096).fill(gzipSync(Buffer.alloc(1024 * 1024, " "))));
    server.next("list", ({ response }) => response.writeHead(200, GZIP).end(fourGibibytes));
    await (await watching(server)).becomes("ready");
    expect(server.called("list").map(({ query }) => query.limit)).toEqual(["500", "63"]);
  });

  test("that lacks its end is no list, though its JSON is whole", async () => {
    const server = await pagedServer(1);
    const cut = gzipSync(JSON.stringify({ metadata: { resourceVersion: "1" }, items: [] })).subarray(0, -4);
    server.script = ({ verb, response }) => verb === "list" && response.writeHead(200, GZIP).end(cut);
    expect(await (await watching(server)).becomes("source-down")).toMatch(/cut short or damaged/);
  });
});

describe.concurrent("behind a proxy that sends a watch's headers only with its first event", () => {
  test("a quiet collection is ready after its list, lists again when asked, and is followed", async () => {
    const { admin, watch, becomes, names, states } = await watchingThrough({ holdsHeaders: true });
    await becomes("ready");
    const askedAt = performance.now();
    watch.relist();
    await eventually(() => watch.health().listedAt > askedAt);
    await admin.create(anEvent("live"));
    await eventually(() => expect(names()).toEqual(["live"]));
    expect(states).toEqual(["ready"]);
  });

  test("a watch that is forbidden is never ready, and is once it is granted", async () => {
    const rule = { apiGroups: [CONTRACT_EVENTS.group], resources: ["contractevents"] };
    const account = await serviceAccount(await sharedCluster(), [{ ...rule, verbs: ["list"] }]);
    const { becomes, states } = await watchingThrough({ holdsHeaders: true }, account.access.token);
    expect(await becomes("forbidden")).toMatch(/^may not watch/);
    await account.setRules([{ ...rule, verbs: ["list", "watch"] }]);
    await becomes("ready");
    expect(states).toEqual(["forbidden", "ready"]);
  });

  test("watches that are never answered become an outage, which a list alone does not end", async () => {
    const server = await pagedServer(1);
    server.script = ({ verb }) => verb === "watch";
    const { source } = open({ kubeconfig: await server.kubeconfig(), watchTimeoutMs: 1000 });
    const { becomes, states } = follow(source);
    expect(await becomes("source-down")).toMatch(/it sent nothing/);
    await eventually(() => server.called("list").length === 3);
    expect(states).toEqual(["ready", "source-down"]);
  });
});

describe.concurrent("a redirect", () => {
  test.each([301, 302, 307, 308])("with %d to another port of the host is followed, by a watch too", async (code) => {
    const { cluster, namespace, admin } = await freshWorkspace();
    const intercept = (request, response) =>
      response.writeHead(code, { location: cluster.access.url + request.url }).end();
    const { access } = await frontOf(cluster, { intercept });
    const kubeconfig = await kubeconfigFile({ c: { ...access, ca: access.ca + cluster.access.ca } });
    const { becomes, names } = follow(open({ kubeconfig, namespaces: [namespace] }).source);
    await becomes("ready");
    await admin.create(anEvent("live"));
    await eventually(() => expect(names()).toEqual(["live"]));
  });

  test.each([
    ["another host", "https://localhost"],
    ["plain HTTP", "http://127.0.0.1"],
  ])("to %s is not followed", async (_, target) => {
    const [server, other] = [await pagedServer(1), await pagedServer(1)];
    server.script = (call) => answer(call, 307, "", { location: `${target}:${other.port}/?state=hush` });
    const { becomes } = await watching(server, { "insecure-skip-tls-verify": true });
    const detail = await becomes("source-down");
    expect(detail).toContain(`redirects to ${target}:${other.port}, where the credentials are not sent`);
    expect(detail).not.toContain("hush");
    expect(other.calls).toEqual([]);
  });
});
