import { connect as connectOldClient } from "nats";
import { beforeAll, describe, expect, it } from "vitest";
import { COMMAND_LIMITS, commandReplySchema } from "../../api/commands.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { connect } from "../../src/client/index.ts";
import { setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { groupsOn } from "../groups/harness.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, privateNats, uniqueName } from "../support/index.ts";
import { aSpec, codeOf } from "./behaviour.ts";

const json = JSON.stringify;
const nested = (levels: number) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`;

describe("the command service", () => {
  let place;
  let connection;
  let busy;
  const ask = async (subject, body) =>
    commandReplySchema.parse((await connection.request(subject, body, { timeout: 30_000 })).json());
  const here = (verb) => subjects.command(place.workspace, verb);
  const valid = (name = "e") => ({ name, spec: aSpec() });

  beforeAll(async () => {
    const given = await freshWorkspace();
    busy = await freshWorkspace();
    place = await setUp(
      "remote",
      { allowWrites: true, leaseTtlMs: 120_000, workspaces: [given.workspace, busy.workspace] },
      given,
    );
    ({ connection } = await streamOf(place.nats));
  });

  it.each([
    ["no body", () => here("create"), "", "invalid"],
    ["broken JSON", () => here("create"), '{"name":', "invalid"],
    ["bytes that are not UTF-8", () => here("delete"), Buffer.from('{"name":"e","uid":"\xff"}', "latin1"), "invalid"],
    ["null", () => here("delete"), "null", "invalid"],
    ["an array", () => here("apply"), "[]", "invalid"],
    ["no name", () => here("delete"), "{}", "invalid"],
    ["an empty name", () => here("delete"), json({ name: "" }), "invalid"],
    ["an empty uid", () => here("delete"), json({ name: "kept", uid: "" }), "invalid"],
    ["a path for a name", () => here("delete"), json({ name: "../contractevents/kept" }), "invalid"],
    ["no spec", () => here("create"), json({ name: "e" }), "invalid"],
    ["no status", () => here("set-status"), json({ name: "kept" }), "invalid"],
    ["a contract with no uid", () => here("set-owner"), json({ name: "kept", contract: { name: "c" } }), "invalid"],
    ["a workspace in the body", () => here("create"), json({ ...valid(), workspace: "shared/default" }), "invalid"],
    ["metadata in the body", () => here("create"), json({ ...valid(), metadata: { namespace: "default" } }), "invalid"],
    ["a huge unknown field name", () => here("create"), json({ ...valid(), ["x".repeat(200_000)]: 1 }), "invalid"],
    ["one level too many", () => here("create"), `{"name":"e","spec":${nested(COMMAND_LIMITS.depth)}}`, "invalid"],
    ["40,000 levels", () => here("create"), `{"name":"e","spec":${nested(40_000)}}`, "invalid"],
    ["one byte too many", () => here("create"), json(valid()).padEnd(COMMAND_LIMITS.bytes + 1), "too-large"],
    ["an unknown verb", () => here("constructor"), json(valid()), "invalid"],
    ["another topic", () => here("create").replace(".events.", ".contracts."), json(valid()), "invalid"],
    ["a subject too long", () => `${here("create")}.create`, json(valid()), "invalid"],
    ["a subject too short", () => here("create").replace(".events.create", ""), json(valid()), "invalid"],
    ["a workspace encoded twice", () => here("create").replace("/", "%2F"), json(valid()), "invalid"],
    ["a workspace out of scope", () => subjects.command("shared/default", "create"), json(valid()), "forbidden"],
    ["a workspace of no source", () => subjects.command("root:nobody", "create"), json(valid()), "unavailable"],
  ])("refuses %s, changes nothing and answers on", async (_, subject, body, code) => {
    const before = await place.admin.apply(anEvent("kept", "c"));
    const { error } = await ask(subject(), body);
    expect(error.code).toBe(code);
    expect(error.message.length).toBeLessThanOrEqual(1_000);
    expect(await place.admin.list(before)).toEqual([before]);
    expect(await ask(here("delete"), json({ name: "absent" }))).toEqual({});
  });

  it("takes a request that is just within the limits", async () => {
    const body = `{"name":"limit","spec":${nested(COMMAND_LIMITS.depth - 1)}}`.padEnd(COMMAND_LIMITS.bytes);
    expect((await ask(here("create"), body)).event.metadata.name).toBe("limit");
  });

  it("does nothing for a request whose reply would go anywhere but to an inbox", async () => {
    const heard = [];
    connection.subscribe("elsewhere", { callback: (_, message) => heard.push(message) });
    connection.publish(here("create"), json(valid("unasked")), { reply: "elsewhere" });
    connection.publish(here("create"), json(valid("unasked")));
    expect((await ask(here("create"), json({ name: "unasked", spec: { tag: "mine" } }))).event.spec.tag).toBe("mine");
    expect(heard).toEqual([]);
  });

  it("cuts an event that is too large for a reply down to its identity", async () => {
    const { metadata } = await place.admin.create(anEvent("large", "c", { spec: { key: "k".repeat(1_100_000) } }));
    const identity = { name: "large", uid: metadata.uid, namespace: place.namespace };
    expect((await place.ws.events.setStatus(metadata, { phase: "Failed" })).metadata).toEqual(identity);
    await expect(place.ws.events.create(valid("large"))).rejects.toMatchObject({ event: { metadata: identity } });
    await place.admin.delete(anEvent("large"));
  });

  it("refuses a workspace that is past its rate, and no other", async () => {
    const send = () => ask(subjects.command(busy.workspace, "delete"), "{}");
    const codes = (await Promise.all(Array.from({ length: 3 * COMMAND_LIMITS.burst }, send))).map((r) => r.error.code);
    expect(new Set(codes.slice(0, COMMAND_LIMITS.burst))).toEqual(new Set(["invalid"]));
    expect(codes).toContain("rate-limited");
    await place.ws.events.create(valid(uniqueName()));
    await eventually(async () => (await send()).error.code === "invalid");
    expect(await place.bus.metrics()).toMatch(/contractbus_commands_total\{.*result="rate-limited".*\} [1-9]/);
  });

  it("is found and read by the service client of nats 2", async () => {
    const client = closedAfter(await connectOldClient({ servers: place.nats.url })).services.client({
      strategy: "count",
      maxMessages: 1,
      maxWait: 30_000,
    });
    const first = async (replies) => {
      for await (const reply of await replies) return reply;
    };
    const { id, name, type } = await first(client.ping());
    expect([name, type]).toEqual(["contractbus", "io.nats.micro.v1.ping_response"]);
    const info = await first(client.info(name));
    expect(info.metadata).toEqual({ source: "shared" });
    expect(info.endpoints).toContainEqual({ name: "set-owner", subject: "contractbus.api.*.events.set-owner" });

    const applies = async () => (await first(client.stats(name, id))).endpoints.find(({ name }) => name === "apply");
    const before = await applies();
    await ask(here("apply"), json(valid(uniqueName())));
    const refusal = await connection.request(here("apply"), "{}", { timeout: 30_000 });
    expect(refusal.headers.get("Nats-Service-Error-Code")).toBe("400");
    expect(await applies()).toMatchObject({
      num_requests: before.num_requests + 2,
      num_errors: before.num_errors + 1,
      last_error: "invalid",
    });
  });
});

it("says how to turn writes on while they are off, and that no bus answers once it has stopped", async () => {
  const { ws, admin, bus } = await setUp("remote");
  await expect(ws.events.create({ name: "e", spec: aSpec() })).rejects.toMatchObject({
    code: "forbidden",
    message: expect.stringContaining("--allow-writes"),
  });
  await bus.close();
  expect(await codeOf(ws.events.create({ name: "e", spec: aSpec() }))).toBe("unavailable");
  expect(await admin.list(anEvent("e"))).toEqual([]);
});

it("answers once, from the owner's leader, among several sources and replicas", async () => {
  const { kubeconfig, namespace } = await freshWorkspace();
  const nats = await privateNats();
  const options = { kubeconfig, nats: { servers: nats.url }, allowWrites: true, namespaces: [namespace] };
  for (const clusterName of ["east", "east", "west"]) await startedBus({ ...options, clusterName });
  const { connection } = await streamOf(nats);
  const replies = [];
  connection.subscribe("_INBOX.all", { callback: (_, message) => replies.push(message.json()) });
  connection.publish(subjects.command(`east/${namespace}`, "create"), json({ name: "e", spec: aSpec() }), {
    reply: "_INBOX.all",
  });
  await eventually(() => replies.length > 0);
  const client = closedAfter(await connect({ servers: nats.url }));
  await client.workspace(`west/${namespace}`).events.setStatus({ name: "e" }, { phase: "Pending" });
  await connection.flush();
  expect(replies).toEqual([{ event: expect.objectContaining({ spec: aSpec() }) }]);
});

it("leaves a workspace that goes by an id to the kcp that answers for it", async () => {
  const { nats } = await setUp("remote", { allowWrites: true });
  const { link } = await groupsOn(nats);
  await new LeaseBucket(link).write({ source: "kcp", claim: { kind: "kcp" }, holder: "h", term: 1, ttlMs: 1 }, 0);
  link.connection.subscribe(subjects.status("2k9xq4m7"), {
    callback: (_, request) => void request.respond(json({ synced: false, reason: "starting" })),
  });
  const refused = [];
  link.connection.subscribe("_INBOX.all.*", { callback: (_, { subject }) => void refused.push(subject) });
  for (const workspace of ["2k9xq4m7", "unknown"]) {
    link.connection.publish(subjects.command(workspace, "delete"), "{}", { reply: `_INBOX.all.${workspace}` });
  }
  await expect.poll(() => refused).toEqual(["_INBOX.all.unknown"]);
});
