// The routes behind the console's sign-in, Overview and Groups. kubernetes-auth.test.ts tries them under RBAC.
import { connect } from "@nats-io/transport-node";
import { expect, it, vi } from "vitest";
import { stringify } from "yaml";
import { callerRefusalSchema, callerSchema } from "../../api/gateway.ts";
import { briefReportSchema, sourceReportSchema } from "../../api/operations.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { RequestFailure } from "../../internal/remote/transport.ts";
import { Leaders } from "../../src/gateway/leaders.ts";
import {
  anEvent,
  captureLogs,
  closedAfter,
  eventually,
  privateGateway,
  proxiedNats,
  tempFile,
} from "../support/index.ts";
import { call, twoTenants } from "./http.ts";

const { own, other, cluster, nats } = await twoTenants();
const GRANTS = {
  everything: ["**"],
  namespaces: [`${cluster}/*`, "scripted/*"],
  some: [`${own.workspace}*`, "hub:root:acme:**"],
  tenant: [own.workspace],
  hub: ["hub:**"],
};
const tokenOf = (name: string) => `token-of-the-caller-${name}`;
const entries = Object.entries(GRANTS).map(([name, workspaces]) => ({ name, token: tokenOf(name), workspaces }));
const tokens = await tempFile("tokens.yaml", stringify(entries.map((entry) => ({ ...entry, groups: true }))));

// Two more sources, whose leaders the tests play.
const link = closedAfter(await openConnection({ servers: nats.url }, captureLogs().logger));
const leases = new LeaseBucket(link);
const lease = { holder: "script", term: 1, ttlMs: 120_000 };
await leases.write({ ...lease, source: "scripted", claim: { kind: "kubernetes", name: "scripted" } }, 0);
await leases.write({ ...lease, source: "hub", claim: { kind: "kcp", alias: "hub" } }, 0);

async function answering(subject: string, replyTo: (body) => object) {
  const leader = closedAfter(await connect({ servers: nats.url }));
  leader.subscribe(subject, { callback: (_, request) => request.respond(JSON.stringify(replyTo(request.json()))) });
  await leader.flush();
}

const gateway = await privateGateway({ nats: { servers: nats.url }, auth: "tokens", tokens });
const ask = (name: string, path: string, body?: unknown) => call(gateway.url + path, { token: tokenOf(name), body });
const REPORT = `/v1/sources/${cluster}/report`;

it("tells a page that it needs a token, whose token it has, and which sources that caller operates", async () => {
  const signIn = { auth: "tokens", needsCluster: false };
  for (const { status, json } of [await call(`${gateway.url}/v1/caller`), await ask("nobody", "/v1/caller")]) {
    expect([status, callerRefusalSchema.parse(json)]).toEqual([401, { ...signIn, error: expect.anything() }]);
  }
  const operated = { everything: ["hub", "scripted", cluster], namespaces: ["scripted", cluster], hub: ["hub"] };
  for (const name of Object.keys(GRANTS)) {
    const sources = operated[name] ?? [];
    expect((await ask(name, "/v1/caller")).json).toEqual({ ...signIn, name, overview: sources.length > 0, sources });
  }
  const open = await privateGateway({ nats: { servers: nats.url } });
  const { json } = await call(`${open.url}/v1/caller`);
  expect(callerSchema.parse(json)).toEqual({ ...signIn, auth: "none", overview: true, sources: operated.everything });
});

it("lets a caller sign in while NATS is away, and leaves out what it cannot know", async () => {
  const { url: servers, proxy } = await proxiedNats(nats);
  const { url } = await privateGateway({ nats: { servers }, auth: "tokens", tokens });
  proxy.refuse();
  proxy.cut();
  await eventually(async () => (await call(`${url}/readyz`)).status === 503);
  const callerAs = async (name) => (await call(`${url}/v1/caller`, { token: tokenOf(name) })).json;
  const signIn = { auth: "tokens", needsCluster: false };
  expect(await callerAs("namespaces")).toEqual({ ...signIn, name: "namespaces" });
  expect(await callerAs("everything")).toEqual({ ...signIn, name: "everything", overview: true });
});

it("counts each topic's records and changes, alike in the brief report and the whole one", async () => {
  const brief = async () => (await ask("namespaces", REPORT, { brief: true })).json;
  const events = async () => (await brief()).topics.find(({ topic }) => topic === "events");
  const counted = (records, changes) =>
    expect.poll(events).toEqual({ topic: "events", state: "synced", records, changes });
  await counted(0, 0);
  const first = briefReportSchema.parse(await brief());
  const [event] = await Promise.all([own.admin.create(anEvent("a")), other.admin.create(anEvent("b"))]);
  await counted(2, 2);
  await own.admin.patchStatus(event, { phase: "Received" });
  await counted(2, 3);
  await own.admin.delete(event);
  await counted(1, 4);

  const whole = sourceReportSchema.parse((await ask("namespaces", REPORT, "")).json);
  expect(whole).toMatchObject(await brief().then(({ countedMs, ...rest }) => rest));
  expect(whole).toMatchObject({ leader: first.leader, term: first.term });
  expect(whole.topics[0]).toMatchObject({ topic: "events", workspaces: 1 });
  expect(whole.countedMs).toBeGreaterThan(first.countedMs);
});

it.each(["hello", "null", '{"verbose":true}', '{"brief":1}'])(
  "a leader answers the body %s with the whole report, as release 0.1.0 does",
  async (body) => {
    const reply = await link.connection.request(link.subjects.sourceReport(cluster), body, { timeout: 30_000 });
    expect(reply.json()).toHaveProperty("topics.0.workspaces");
  },
);

it.each(["report", "groups"])("refuses a source's %s alike, whatever its kind and whether it exists", async (route) => {
  for (const name of ["tenant", "some"]) {
    const refusals = [cluster, "hub", "absent"].map(async (source) => {
      const { status, json } = await ask(name, `/v1/sources/${source}/${route}`, {});
      return [status, json.error.message.replace(source, "SOURCE")];
    });
    const refusal = [403, `"${name}" may not list every topic in all workspaces of "SOURCE"`];
    expect(await Promise.all(refusals)).toEqual([refusal, refusal, refusal]);
  }
  const unanswered = { status: 503, json: { error: { reason: "unanswered" } } };
  expect(await ask("everything", `/v1/sources/absent/${route}`, {})).toMatchObject(unanswered);
  expect(await ask("hub", `/v1/sources/hub/${route}`, {})).toMatchObject(unanswered);
});

it.each([
  [REPORT, { breif: true }, 400],
  [REPORT, "{", 400],
  [`${REPORT}?brief=true`, {}, 400],
  [REPORT, " ".repeat(5_000), 413],
  ["/v1/sources/*/groups", {}, 400],
  [`/v1/groups/${cluster}%2F*`, {}, 400],
  [`/v1/groups/${cluster}`, { after: 1 }, 400],
])("refuses a malformed request to %s (%#)", async (path, body, status) => {
  expect(await ask("everything", path, body)).toMatchObject({ status });
});

it("gives a tenant the groups of its workspace, and an operator those of the source", async () => {
  const join = async (path: string, body: object) => {
    const { cursor } = (await ask("everything", path, body)).json;
    await ask("everything", path, { ...body, cursor, member: "m", waitMs: 0 });
  };
  await join(`/v1/work/${encodeURIComponent(own.workspace)}/events`, { group: "ours" });
  await join(`/v1/work/${encodeURIComponent(other.workspace)}/events`, { group: "theirs" });
  await join(`/v1/sources/${cluster}/work/events`, { group: "all", workspaces: `${cluster}/*` });
  const groupsOf = async (name: string, path: string) => (await ask(name, path, {})).json.groups;
  const names = async () => (await groupsOf("namespaces", `/v1/sources/${cluster}/groups`)).map(({ group }) => group);
  await eventually(async () => expect((await names()).sort()).toEqual(["all", "ours", "theirs"]));
  expect(await groupsOf("tenant", `/v1/groups/${encodeURIComponent(own.workspace)}`)).toMatchObject([
    { group: "ours", workspace: own.workspace, members: [{ name: "m" }] },
  ]);
});

it("keeps what lies outside a caller's namespaces out of a report", async () => {
  const counts = { state: "synced", workspaces: 1, records: 1, unserved: 0, unreadable: 0 };
  const [events, nodes] = ["events", "nodes"].map((topic) => ({ topic, ...counts }));
  const shared = { leader: "script", term: 1, problems: {}, topics: [events] };
  const report = { ...shared, declared: [nodes], unclaimed: { records: 1, workspaces: ["old/secret"] } };
  const info = { state: "synced", kinds: [], joins: {} };
  const topics = [
    { ...info, name: "events" },
    { ...info, name: "nodes", clusterScoped: true },
  ];
  await answering("contractbus.sources.scripted.report", () => report);
  await answering("contractbus.sources.scripted.topics", () => ({ topics }));
  expect((await ask("everything", "/v1/sources/scripted/report", {})).json).toEqual(report);
  expect((await ask("namespaces", "/v1/sources/scripted/report", {})).json).toEqual(shared);
});

it("pages past the groups that a caller may not read, and gives none of their ids", async () => {
  const numbers = (...names: string[]) => Object.fromEntries(names.map((name) => [name, 0]));
  const idle = {
    ...{ group: "g", topic: "events", filter: "", lapsed: false, members: [], held: [], failing: [] },
    ...numbers(
      "pending",
      "unacknowledged",
      "redelivered",
      "idleMembers",
      "deliveredSequence",
      "ackFloorSequence",
      "lag",
    ),
    counts: numbers("members", "held", "failing", "terminal", "requeued"),
  };
  const workspaces = ["scripted", "**", "scripted/a", "scripted", "scripted/*"];
  await answering("contractbus.sources.scripted.groups", ({ after = "" }) => {
    const rest = workspaces
      .map((workspace, id) => ({ ...idle, id: `${id}`, workspace }))
      .filter(({ id }) => id > after);
    return { groups: rest.slice(0, 2), next: rest.length > 2 ? rest[1].id : undefined };
  });
  const page = async (name: string, after?: string) => {
    const { groups, next } = (await ask(name, "/v1/sources/scripted/groups", { after })).json;
    return [groups.map(({ id }) => id), next];
  };
  expect(await page("everything")).toEqual([["0", "1"], "1"]);
  expect(await page("namespaces")).toEqual([["2"], "2"]);
  expect(await page("namespaces", "2")).toEqual([["4"], undefined]);
});

it("passes on why a leader turns a report down", async () => {
  await answering("contractbus.sources.hub.report", () => ({ error: "no replica can lead: the disk is full" }));
  const { status, json } = await ask("hub", "/v1/sources/hub/report", { brief: true });
  expect([status, json.error.message]).toEqual([503, "no replica can lead: the disk is full"]);
});

it("logs a failure again when it comes back, but not because another kind of request works", async () => {
  const { logger, matching } = captureLogs();
  const leaders = new Leaders(closedAfter(await openConnection({ servers: nats.url }, logger)));
  const request = (to) => leaders.request({ to, workspace: own.workspace, topic: "events" }, "");
  const send = vi.spyOn(leaders.transport, "request");
  const fail = () => {
    send.mockRejectedValueOnce(new RequestFailure("denied", "not permitted"));
    return expect(request("status")).rejects.toMatchObject({ status: 403 });
  };
  await fail();
  await request("topics");
  await fail();
  expect(matching(/asking the bus/)).toHaveLength(1);
  await request("status");
  await fail();
  expect(matching(/asking the bus/).map(({ msg }) => msg.replace("asking the bus ", ""))).toEqual([
    "failed; retrying",
    "works again",
    "failed; retrying",
  ]);
});
