// `--auth kubernetes` on real API servers. Each gateway holds only the rules that `rbac` prints for it.
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { REVIEW_RULES } from "../../src/doctor/roles.ts";
import { UNKNOWN_TOKEN_RATE } from "../../src/gateway/auth/kubernetes/auth.ts";
import {
  anEvent,
  captureLogs,
  eventually,
  freshWorkspace,
  kubeconfigFile,
  privateGateway,
  privateNats,
  proxiedCluster,
  runCli,
  serviceAccount,
  sharedCluster,
  startCli,
} from "../support/index.ts";

const [cluster, other, nats] = await Promise.all([sharedCluster(), sharedCluster("Cluster"), privateNats()]);
const [ours, theirs, reviewer, otherReviewer] = await Promise.all([
  freshWorkspace(),
  freshWorkspace(),
  serviceAccount(cluster, REVIEW_RULES),
  serviceAccount(other, REVIEW_RULES),
]);
await Promise.all([
  ours.admin.create(anEvent("a")),
  ours.admin.create(anEvent("b")),
  theirs.admin.create(anEvent("c")),
]);

const rule = (verbs: string[], more = {}) => ({ apiGroups: ["contractbus"], resources: ["events"], verbs, ...more });
const READ = rule(["get", "list", "watch"]);
const ws = encodeURIComponent(ours.workspace);
const EVENTS = `/v1/workspaces/${ws}/events`;
const tokenWith = async (...rules) => (await serviceAccount(cluster, rules, ours.namespace)).access.token;

async function gatewayOn(contexts: object, tokenAudience?: string) {
  const sources = { kubeconfig: await kubeconfigFile(contexts), allContexts: true };
  const { logger, text: log } = captureLogs();
  const { url } = await privateGateway({
    nats: { servers: nats.url },
    auth: "kubernetes",
    sources,
    tokenAudience,
    logger,
  });
  return { ...callsTo(url), log };
}

/** The bus and a gateway in one process, which holds just the role that `rbac` prints for its flags. */
async function serveWithGateway() {
  const flags = ["--gateway=127.0.0.1:0", "--auth=kubernetes", "--allow-writes"];
  const { kubeconfig } = await serviceAccount(cluster, parse((await runCli(["rbac", ...flags])).stdout).rules);
  const served = ["--workspaces", `${ours.workspace},${theirs.workspace}`, "--kubeconfig", kubeconfig];
  const program = await startCli(["serve", ...flags, ...served, "--nats", nats.url, "--http=off", "--log-level=debug"]);
  await program.printed(/"msg":"ready"/);
  const [, url] = await program.printed(/"url":"([^"]+)".*the gateway is listening/);
  return { ...callsTo(url), log: () => program.output.stdout + program.output.stderr };
}

function callsTo(url: string) {
  const send = (token: string, path: string, body?: object) =>
    fetch(url + path, {
      headers: { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }) },
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    });
  const call = async (...request: Parameters<typeof send>) => {
    const response = await send(...request);
    return { status: response.status, body: await response.json() };
  };
  const statusOf = async (...request: Parameters<typeof send>) => (await call(...request)).status;
  return { send, call, statusOf };
}

const [gateway, front] = await Promise.all([serveWithGateway(), proxiedCluster(other)]);
const { call, statusOf } = gateway;
const namesIn = ({ body }) => body.items.map((item) => item.name ?? item.metadata.name).sort();

describe.concurrent("RBAC decides", () => {
  // It is first because it takes longest: the API server keeps its own verdict on a token for 10 s too.
  test("a stream ends once its right or its account is gone, and others stay open through a flood", async () => {
    const { send, statusOf } = await gatewayOn({ [cluster.name]: reviewer.access });
    const accounts = await Promise.all([1, 2, 3].map(() => serviceAccount(cluster, [READ], ours.namespace)));
    const [demoted, deleted, kept] = accounts;
    const streams = await Promise.all(accounts.map(({ access }) => send(access.token, `${EVENTS}?watch=true`)));
    expect(streams.map(({ status }) => status)).toEqual([200, 200, 200]);
    const ended = new Set();
    for (const [index, stream] of streams.entries()) {
      const end = () => ended.add(accounts[index]);
      stream.text().then(end, end);
    }
    await demoted.setRules([rule(["get", "list"])]);
    await ours.admin.delete({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: deleted.name } });

    let madeUp = 0;
    const refusals = new Set();
    const flood = async (length: number) => {
      const statuses = await Promise.all(Array.from({ length }, () => statusOf(`made-up-${madeUp++}`, EVENTS)));
      for (const status of statuses) refusals.add(status);
    };
    await flood(UNKNOWN_TOKEN_RATE.burst);
    await eventually(() => flood(2).then(() => ended.has(demoted) && ended.has(deleted)), 60_000);
    expect(refusals).toEqual(new Set([401, 429]));
    expect(await statusOf(demoted.access.token, `${EVENTS}?watch=true`)).toBe(403);
    expect(await statusOf(kept.access.token, EVENTS)).toBe(200);
    expect(ended.has(kept)).toBe(false);
  });

  test("a Role opens its own namespace and topic, and nothing else", async () => {
    const token = await tokenWith(READ);
    expect(namesIn(await call(token, EVENTS))).toEqual(["a", "b"]);
    expect((await call(token, "/v1/workspaces")).body).toEqual({ items: [ours.workspace] });
    const api = `/clusters/${cluster.name}/apis/contractbus/v1`;
    expect(namesIn(await call(token, `${api}/namespaces/${ours.namespace}/events`))).toEqual(["a", "b"]);
    const refused = [
      `/v1/workspaces/${ws}/contracts`,
      `/v1/workspaces/${encodeURIComponent(theirs.workspace)}/events`,
      `/v1/workspaces/${cluster.name}/events`,
      `${api}/namespaces/${theirs.namespace}/events`,
      `${api}/events`,
    ];
    for (const path of refused) expect(await statusOf(token, path), path).toBe(403);
    expect(gateway.log()).not.toContain(token);
  });

  test("a right to Kubernetes' own events, or to the ContractEvents, is none here", async () => {
    const token = await tokenWith({ apiGroups: ["", "socialweb.computer"], resources: ["*"], verbs: ["*"] });
    expect(await statusOf(token, EVENTS)).toBe(403);
  });

  test("resourceNames open just those records", async () => {
    const token = await tokenWith({ ...READ, resourceNames: ["a"] });
    expect(await call(token, `${EVENTS}/a`)).toMatchObject({ status: 200, body: { name: "a" } });
    expect([await statusOf(token, `${EVENTS}/b`), await statusOf(token, EVENTS)]).toEqual([403, 403]);
  });

  test("a ClusterRole opens every namespace, and the globs that stay within its cluster", async () => {
    const { token } = (await serviceAccount(cluster, [READ])).access;
    expect(namesIn(await call(token, `/clusters/${cluster.name}/apis/contractbus/v1/events`))).toEqual(["a", "b", "c"]);
    const watch = (token: string, workspaces: string) =>
      statusOf(token, `/v1/sources/${cluster.name}/watch/events`, { workspaces });
    expect(await watch(token, `${cluster.name}/*`)).toBe(200);
    expect([await watch(token, "**"), await watch(token, `${cluster.name}**`)]).toEqual([401, 401]);
    expect(await watch(await tokenWith(READ), `${ours.workspace}*`)).toBe(403);
  });

  test("groups and each kind of write have verbs of their own", async () => {
    const api = `/v1/api/${encodeURIComponent(theirs.workspace)}/events`;
    // A request that is let through reaches the leader, which refuses the empty body.
    const requests = {
      work: `/v1/work/${encodeURIComponent(theirs.workspace)}/events`,
      ...Object.fromEntries(["create", "apply", "set-owner", "set-status", "delete"].map((v) => [v, `${api}/${v}`])),
    };
    const cases = [
      [READ, []],
      [rule(["work"]), ["work"]],
      [rule(["create"]), ["create"]],
      [rule(["update"]), ["set-owner"]],
      [rule(["create", "update"]), ["create", "apply", "set-owner"]],
      [rule(["update"], { resources: ["events/status"] }), ["set-status"]],
      [rule(["delete"]), ["delete"]],
    ];
    const check = async ([granted, allowed]) => {
      const { token } = (await serviceAccount(cluster, [granted], theirs.namespace)).access;
      for (const [name, path] of Object.entries(requests)) {
        const wanted = allowed.includes(name) ? 400 : 403;
        expect(await statusOf(token, path, {}), `${name} with ${JSON.stringify(granted)}`).toBe(wanted);
      }
    };
    await Promise.all(cases.map(check));
  });

  test("already-exists carries the event only for a caller that may get it", async () => {
    const errorFor = async (...rules) => {
      const { status, body } = await call(await tokenWith(...rules), `/v1/api/${ws}/events/create`, {
        name: "a",
        spec: {},
      });
      expect([status, body.error.code]).toEqual([409, "already-exists"]);
      return body.error;
    };
    const [blind, ofAnother, reader] = await Promise.all([
      errorFor(rule(["create", "list"])),
      errorFor(rule(["create"]), rule(["get"], { resourceNames: ["b"] })),
      errorFor(rule(["create"]), rule(["get"], { resourceNames: ["a"] })),
    ]);
    expect(reader.event).toMatchObject({ metadata: { name: "a" } });
    for (const error of [blind, ofAnother]) expect(Object.keys(error).sort()).toEqual(["code", "message"]);
  });

  test("groups show by topic, and a source's reports need every topic in all namespaces", async () => {
    const everything = rule(["list"], { resources: ["*"] });
    const inCluster = async (...rules) => (await serviceAccount(cluster, rules)).access.token;
    const [operator, eventsReader, tenant, narrow, stranger] = await Promise.all([
      inCluster(everything),
      inCluster(READ),
      tokenWith(everything, rule(["work"], { resources: ["*"] })),
      tokenWith(READ),
      tokenWith(),
    ]);
    for (const topic of ["events", "contracts"]) {
      const work = (cursor?: string) =>
        call(tenant, `/v1/work/${ws}/${topic}`, { group: `on-${topic}`, cursor, waitMs: 0 });
      await work((await work()).body.cursor);
    }
    const groupsOf = async (token: string, path = `/v1/groups/${ws}`) =>
      (await call(token, path, {})).body.groups.map(({ group }) => group).sort();
    await eventually(async () => expect(await groupsOf(tenant)).toEqual(["on-contracts", "on-events"]));
    expect(await groupsOf(narrow)).toEqual(["on-events"]);
    expect(await statusOf(stranger, `/v1/groups/${ws}`, {})).toBe(403);
    expect(await statusOf(tenant, `/v1/groups/${encodeURIComponent(theirs.workspace)}`, {})).toBe(403);

    const source = `/v1/sources/${cluster.name}`;
    expect(await groupsOf(operator, `${source}/groups`)).toEqual(["on-contracts", "on-events"]);
    expect(await statusOf(operator, `${source}/report`, { brief: true })).toBe(200);
    expect((await call(operator, "/v1/caller")).body).toEqual({
      auth: "kubernetes",
      needsCluster: false,
      name: expect.stringContaining(`${cluster.name}/system:serviceaccount:default:`),
      overview: true,
      sources: [cluster.name],
    });
    for (const token of [eventsReader, tenant]) {
      expect((await call(token, "/v1/caller")).body).toMatchObject({ overview: false, sources: [] });
      for (const path of ["report", "groups"]) expect(await statusOf(token, `${source}/${path}`, {})).toBe(403);
    }
  });

  test("with an audience, only a token that was made for it counts", async () => {
    const { statusOf } = await gatewayOn({ [cluster.name]: reviewer.access }, "contractbus");
    const { name, access } = await serviceAccount(cluster, [READ], ours.namespace);
    const path = `/api/v1/namespaces/${ours.namespace}/serviceaccounts/${name}/token`;
    const tokenFor = async (audience: string) =>
      (await cluster.admin.request("POST", path, { spec: { audiences: [audience] } })).status.token;
    const tokens = [await tokenFor("contractbus"), await tokenFor("another"), access.token, cluster.access.token];
    expect(await Promise.all(tokens.map((token) => statusOf(token, EVENTS)))).toEqual([200, 401, 401, 401]);
    expect(await gateway.statusOf(tokens[0], EVENTS)).toBe(401);
  });

  test("of several clusters only the workspace's own is asked, and a failed review is a refusal", async () => {
    const powerless = await serviceAccount(other, []);
    const { call, statusOf, log } = await gatewayOn({
      [cluster.name]: reviewer.access,
      [other.name]: { ...front.access, token: otherReviewer.access.token },
      ungranted: powerless.access,
    });
    const token = await tokenWith(READ);
    const inCluster = (name: string) => call(token, `/v1/workspaces/${name}%2Fdefault/events`);
    expect(await statusOf(token, EVENTS)).toBe(200);
    expect((await call(token, `/v1/workspaces?cluster=${cluster.name}`)).body).toEqual({ items: [ours.workspace] });
    expect(await call(token, "/v1/workspaces")).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringContaining("?cluster=NAME") } },
    });
    const signIn = { auth: "kubernetes", needsCluster: true };
    expect(await call("", "/v1/caller")).toEqual({ status: 401, body: { ...signIn, error: expect.anything() } });
    expect(await call(token, "/v1/caller")).toEqual({ status: 400, body: { ...signIn, error: expect.anything() } });
    expect(await call(token, `/v1/caller?cluster=${cluster.name}`)).toMatchObject({ status: 200, body: signIn });
    expect(await statusOf(token, "/v1/caller?cluster=nowhere")).toBe(401);
    expect(await statusOf(token, `/v1/sources/${cluster.name}/report`, {})).toBe(403);
    const unknownCluster = await inCluster("nowhere");
    expect(front.proxy.accepted).toBe(0);

    expect(unknownCluster.status).toBe(401);
    expect(await inCluster(other.name)).toEqual(unknownCluster);
    expect(await statusOf(other.access.token, EVENTS)).toBe(401);

    const asAdmin = (name: string) => statusOf(other.access.token, `/clusters/${name}/version`);
    front.proxy.refuse();
    expect([await asAdmin(other.name), await asAdmin("ungranted"), await asAdmin("ungranted")]).toEqual([
      503, 503, 503,
    ]);
    await eventually(() => expect(log().match(/grant the gateway's user create on tokenreviews/g)).toHaveLength(1));
    expect(log()).toMatch(/cannot reach the API server/);
    expect(log()).not.toContain(other.access.token);
    front.proxy.restore();
    expect(await asAdmin(other.name)).toBe(200);
  });
});
