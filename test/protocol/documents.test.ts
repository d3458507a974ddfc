// The pages, the AsyncAPI document and the JSON Schemas, each held against what a real bus sends.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import asyncApiSchema from "@asyncapi/specs/schemas/3.0.0-without-$id.json" with { type: "json" };
import { Ajv } from "ajv";
import { HTTP } from "cloudevents";
import { beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { VERBS } from "../../api/commands.ts";
import { messageSchema, messageType } from "../../api/messages.ts";
import { LEADER_REASONS, statusReplySchema } from "../../api/status.ts";
import { lastToken } from "../../api/subjects.ts";
import { BUILT_IN_TOPICS, formatOf } from "../../api/topics.ts";
import {
  DEFAULT_WAIT_MS,
  MAX_WAIT_MS,
  pageChangeSchema,
  pageHeadSchema,
  sourceWatchRequestSchema,
} from "../../api/watch.ts";
import { subjects } from "../bus/harness.ts";
import { blocksIn } from "../docs/pages.ts";
import { anEvent, eventually, ROOT } from "../support/index.ts";
import { realMessages, WORKSPACE } from "./real-messages.ts";

const read = (path: string) => readFileSync(join(ROOT, "docs", path), "utf8");
const page = read("protocol.md");
const streamPage = read("stream.md");
const document = parse(read("asyncapi.yaml"));

const examples = [...streamPage.matchAll(/^On `(.+)`:\n\n```json\n([^`]+)```/gm)].map(([, subject, json]) => ({
  subject,
  topic: subject.split(".")[3],
  body: JSON.parse(json),
}));

let bus: Awaited<ReturnType<typeof realMessages>>;
beforeAll(async () => {
  bus = await realMessages();
});

/** The value, with each leaf replaced by its type. */
function shapeOf(value) {
  if (value === null || typeof value !== "object") return value === null ? "null" : typeof value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, shapeOf(inner)]));
}

function expectCloudEvent(headers, body) {
  const event = HTTP.toEvent({ headers, body: JSON.stringify(body) });
  expect(event.validate()).toBe(true);
  expect({ ...event }).toMatchObject(body);
}

function resolve({ $ref }) {
  const step = (node, key) => node[key];
  return $ref.startsWith("#/") ? $ref.split("/").slice(1).reduce(step, document) : JSON.parse(read($ref));
}

const ajv = new Ajv();
const validators = new Map();

function errorsOf(reference, value) {
  const validate = validators.get(reference.$ref) ?? ajv.compile(resolve(reference));
  validators.set(reference.$ref, validate);
  return validate(value) ? [] : validate.errors;
}

/** What a validator finds wrong with a message, by the schemas of its channel. */
function problems(channel, { headers = {}, body }) {
  const [message] = Object.values(channel.messages);
  return [...(message.headers ? errorsOf(message.headers, headers) : []), ...errorsOf(message.payload, body)];
}

/** The operation whose channel's address fits the subject. */
function operationOn(subject: string) {
  const fitting = Object.values(document.operations).filter(({ channel }) => {
    const { address, parameters } = resolve(channel);
    // AsyncAPI cannot say that a parameter is anything but a built-in topic's name.
    const token = (name) =>
      name === "topic" && channel.$ref.endsWith("declared")
        ? `(?!(?:${BUILT_IN_TOPICS.join("|")})(?:\\.|$))[^.]+`
        : "[^.]+";
    const choices = (_, name) => `(${parameters[name].enum?.join("|") ?? token(name)})`;
    return new RegExp(`^${address.replaceAll(".", "\\.").replace(/\{(\w+)\}/g, choices)}$`).test(subject);
  });
  expect(fitting).toHaveLength(1);
  const [{ channel, reply }] = fitting;
  return { channel: resolve(channel), replies: reply && resolve(reply.channel) };
}

/** Asks the watch, and checks the request and the reply against AsyncAPI. */
async function watch(subject: string, body = {}) {
  const { channel, replies } = operationOn(subject);
  const reply = await bus.request(subject, JSON.stringify(body));
  expect(problems(channel, { body }), subject).toEqual([]);
  expect(problems(replies, reply), subject).toEqual([]);
  if (reply.body.error) return reply.body;
  // The JSON Schemas are open, but zod drops a field that it does not know.
  const changes = reply.body.changes.map((change) => pageChangeSchema(lastToken(subject)).parse(change));
  expect({ ...pageHeadSchema.parse(reply.body), changes }).toEqual(reply.body);
  return reply.body;
}

/** The rows of the tables under a heading of docs/protocol.md, without their header rows. */
function rowsUnder(heading: string): string[][] {
  const [section] = page.split(`# ${heading}\n`)[1].split(/^#/m);
  return Array.from(section.matchAll(/^\| (.*) \|\n(?!\|-)/gm), ([, row]) => row.split(" | "));
}

describe("docs/protocol.md", () => {
  const events = subjects.watch(WORKSPACE, "events");
  const fieldsUnder = (heading: string) => rowsUnder(heading).flatMap(([names]) => names.match(/\w+/g));
  const figure = (count: number) => count.toLocaleString("en-US");

  it("lists each field of the request and of the page, and each reason", () => {
    expect([...fieldsUnder("The request"), ...fieldsUnder("Many workspaces")].sort()).toEqual(
      Object.keys(sourceWatchRequestSchema.shape).sort(),
    );
    expect(fieldsUnder("The page").sort()).toEqual(["changes", ...Object.keys(pageHeadSchema.shape)].sort());
    for (const reason of LEADER_REASONS) expect(page).toContain(`\`${reason}\``);
  });

  it("gives the bounds of waitMs", () => {
    expect(page).toContain(`${figure(DEFAULT_WAIT_MS)} by default, and 0 to ${figure(MAX_WAIT_MS)}`);
  });

  it("shows a page with the fields of the real one", async () => {
    const [shown] = blocksIn("json").filter(({ place }) => place.startsWith("docs/protocol.md"));
    const real = await watch(subjects.watch(WORKSPACE, "contracts"));
    expect(shapeOf(JSON.parse(shown.code))).toEqual(shapeOf(real));
    expect(JSON.parse(shown.code).changes[0].key).toBe(real.changes[0].key);
  });

  it("gives the hash by which the bus picks a shard", async () => {
    const [, key, start, shard] = page.match(/The hash of `(.+)` begins with `(\w+)`[^`]+`(.+)`/);
    expect(hash("sha256", key).slice(0, 8)).toBe(start);
    expect(`${Number.parseInt(start, 16) % 5}/5`).toBe(shard);
    expect((await watch(events, { shard })).changes).toContainEqual(expect.objectContaining({ key }));
  });

  it.each(BUILT_IN_TOPICS)("has schemas for the pages of %s, whose changes are the stream's records", async (topic) => {
    const stored = bus.messages.filter(({ subject, body }) => subject.split(".")[3] === topic && !body.data.gone);
    const records = stored.map(({ body }) => expect.objectContaining({ ...body.data, digest: body.digest }));
    for (const subject of [subjects.watch(WORKSPACE, topic), subjects.sourceWatch("eu-1", topic)]) {
      const first = await watch(subject, { cursor: null });
      expect(first).toMatchObject({ reset: true, state: "synced", changes: expect.arrayContaining(records) });
      expect(first.changes).toHaveLength(stored.length);
      const next = await watch(subject, { cursor: first.cursor, waitMs: 0 });
      expect(next).toEqual({ ...first, reset: false, state: "synced", changes: [] });

      const { workspace, name, uid, kind, contractName, key, version, digest } = first.changes[0];
      const hollow = { workspace, name, uid, kind, contractName, key, version, digest, gone: false };
      for (const change of [hollow, { ...first.changes[0], key: undefined }]) {
        expect(problems(operationOn(subject).replies, { body: { ...first, changes: [change] } })).not.toEqual([]);
      }
    }
  });

  it("has schemas for a stale page, for one that nothing fits into, and for errors", async () => {
    expect(await watch(subjects.watch("eu-1", "events"))).toMatchObject({ state: "stale", reason: "not-served" });
    const { cursor, nextBytes, ...empty } = await watch(events, { maxBytes: 1 });
    const [leader, version] = [expect.any(String), expect.stringMatching(/^\d+$/)];
    expect(empty).toEqual({ reset: true, state: "replaying", leader, version, changes: [] });
    expect((await watch(events, { cursor, maxBytes: nextBytes })).changes).toHaveLength(1);
    expect((await watch(events, { contract: "No Such" })).error.code).toBe("invalid");
    expect((await watch(events, { labels: "a".repeat(5_000) })).error.code).toBe("too-large");

    const body = { workspaces: "**" };
    expect((await bus.request(events, JSON.stringify(body))).body.error.code).toBe("invalid");
    expect(problems(operationOn(events).channel, { body })).not.toEqual([]);
  });

  it("has schemas for a deletion, a move and a record that no longer matches", async () => {
    const admin = await bus.admin.createNamespace("leaving");
    const subject = subjects.watch("eu-1/leaving", "events");
    const filters = { contract: "render", labels: "tier=gold" };
    const create = (name: string) => admin.create(anEvent(name, "render", { metadata: { labels: { tier: "gold" } } }));
    const [deleted, moved, unmatched] = await Promise.all(["deleted", "moved", "unmatched"].map(create));
    await eventually(async () => (await watch(subject, filters)).changes.length === 3);
    const { cursor } = await watch(subject, filters);

    await admin.delete(deleted);
    await admin.patch(moved, { spec: { contractRef: { name: "other" } } });
    await admin.patch(unmatched, { metadata: { labels: { tier: "tin" } } });
    const gones = async () => (await watch(subject, { ...filters, cursor })).changes;
    await expect.poll(gones).toHaveLength(3);
    expect(
      (await gones()).map(({ name, gone, movedTo, unmatched }) => [name, gone, movedTo, unmatched]).sort(),
    ).toEqual([
      ["deleted", true, undefined, undefined],
      ["moved", true, "other", undefined],
      ["unmatched", true, undefined, true],
    ]);
  });

  it("and AsyncAPI name the subject of a forgotten workspace", () => {
    const { channel } = operationOn(subjects.forgotten(WORKSPACE, "events"));
    expect(page).toContain(`\`${channel.address.replace(/\{(\w+)\}/g, "<$1>")}\``);
  });
});

describe("docs/stream.md", () => {
  it("shows each topic, a gone, a move and a truncated record", () => {
    const formOf = ({ data }) => (data.movedTo ? "move" : data.gone ? "gone" : data.truncated && "truncated");
    expect(examples.map(({ topic, body }) => formOf(body) ?? topic)).toEqual([
      ...BUILT_IN_TOPICS,
      ...["gone", "move", "truncated"],
    ]);
  });

  it.each(examples)("shows a valid CloudEvent on $subject, with the fields of the real one", (example) => {
    const real = bus.messages.find(({ subject }) => subject === example.subject);
    expect(
      messageSchema(formatOf(example.topic), z.literal(messageType(example.topic, example.body.data.gone))).parse(
        example.body,
      ),
    ).toEqual(example.body);
    expectCloudEvent({ "content-type": "application/cloudevents+json" }, example.body);
    expect(shapeOf(example.body)).toEqual(shapeOf(real.body));
    expect(example.body).toMatchObject({ type: real.body.type, source: real.body.source });
  });

  it("names each header that the bus sets, and each reason", async () => {
    const status = await bus.request(subjects.status(WORKSPACE, "events"));
    const headers = Object.keys({ ...bus.messages[0].headers, ...status.headers });
    for (const name of [...headers.filter((name) => !name.startsWith("Nats-")), ...LEADER_REASONS]) {
      expect(streamPage).toContain(`\`${name}\``);
    }
  });

  it("and each other page print requests that work, and that AsyncAPI describes if they go to the bus", async () => {
    const code = blocksIn("sh")
      .map((block) => block.code)
      .join("\n");
    const requests = [...code.matchAll(/^nats request '?([^ ']+)'? '([^']*)'$/gm)];
    expect(requests).toHaveLength(code.match(/^nats req/gm).length);
    const replies = new Map();
    for (const [, subject, body] of requests) {
      const reply = await bus.request(subject, body);
      expect(reply.body.error, subject).toBeUndefined();
      replies.set(`${subject} ${body}`, reply.body);
      if (subject.startsWith("$JS.")) continue;
      const operation = operationOn(subject);
      if (body !== "") expect(problems(operation.channel, { body: JSON.parse(body) })).toEqual([]);
      expect(problems(operation.replies, reply)).toEqual([]);
    }
    const replyOn = (part) => [...replies].find(([request]) => request.includes(part))?.[1];
    expect(replyOn('watch.eu-1/team-a.events {"name"').changes).toMatchObject([{ name: "guest-key" }]);
    expect(replyOn("watch.eu-1/team-a.contracts").changes).toMatchObject([{ name: "render-07" }]);
    expect(replyOn("sources.eu-1.watch").changes).toContainEqual(expect.objectContaining({ name: "guest-key" }));
    expect(replyOn("CONSUMER.INFO").num_pending).toBeGreaterThan(0);
    expect(replyOn("MSG.NEXT").data.workspace).toBe(WORKSPACE);
    expect(replyOn(".explain.").contract).toEqual({ name: "render-07", exists: true });
    expect(replyOn("sources.eu-1.status")).toEqual({ unserved: [], stored: [] });
    expect(replyOn(".report").topics).toHaveLength(BUILT_IN_TOPICS.length);
    expect(replyOn(".forget")).toEqual({ records: 0, workspaces: 0 });
    expect(replyOn("set-status").event.status).toEqual({ phase: "Received" });
  });

  it("shows both status replies", () => {
    const replies = streamPage.match(/\{"synced".*\}/g).map((json) => statusReplySchema.parse(JSON.parse(json)));
    expect(replies.map(({ synced }) => synced)).toEqual([true, false]);
  });
});

it("the CloudEvents SDK accepts each real message, with its own headers", () => {
  expect(bus.messages).toHaveLength(9);
  for (const { headers, body } of bus.messages) expectCloudEvent(headers, body);
});

describe("docs/asyncapi.yaml and its JSON Schemas", () => {
  it("passes the official AsyncAPI 3 schema", () => {
    const validate = new Ajv({
      strict: false,
      validateFormats: false,
      inlineRefs: false,
      code: { optimize: false },
    }).compile(asyncApiSchema);
    expect(validate(document), JSON.stringify(validate.errors)).toBe(true);
    expect(validate({ ...document, operations: { events: { action: "listen" } } })).toBe(false);
  });

  it("describe each real message, and refuse one that lacks its objects", () => {
    for (const { subject, headers, body } of bus.messages) {
      const { channel } = operationOn(subject);
      const { workspace, name, uid, kind, contractName } = body.data;
      const hollow = { ...body, data: { workspace, name, uid, kind, contractName, gone: false } };
      expect(problems(channel, { headers, body })).toEqual([]);
      expect(problems(channel, { headers, body: hollow })).not.toEqual([]);
    }
  });

  it("admit fields that a later version may add", () => {
    const [{ subject, headers, body }] = bus.messages;
    const later = { ...body, added: 1, data: { ...body.data, added: 1 } };
    expect(problems(operationOn(subject).channel, { headers, body: later })).toEqual([]);
  });

  it("describe real status replies, synced or not", async () => {
    const subject = subjects.status(WORKSPACE, "events");
    const replies = [await bus.request(subject), await bus.request(subject.replace(/events$/, "no-such-topic"))];
    expect(replies.map(({ body }) => body.synced)).toEqual([true, false]);
    expect(replies.flatMap((reply) => problems(operationOn(subject).replies, reply))).toEqual([]);
  });

  it("describe the page's commands, which the bus carries out, and its replies and refusals", async () => {
    const commands = [...page.matchAll(/^\| (`[a-z`, -]+`) \| `(\{.*\})` \|$/gm)].flatMap(([, verbs, json]) =>
      verbs.match(/[a-z-]+/g).map((verb) => ({ verb, body: JSON.parse(json) })),
    );
    expect(commands.map(({ verb }) => verb).sort()).toEqual(VERBS.toSorted());
    for (const { verb, body } of commands) {
      const subject = subjects.command(WORKSPACE, verb);
      const { channel, replies } = operationOn(subject);
      for (const [sent, code] of [
        [body, undefined],
        [{ ...body, namespace: "other" }, "invalid"],
      ]) {
        const reply = await bus.request(subject, JSON.stringify(sent));
        expect(reply.body.error?.code).toBe(code);
        expect(problems(channel, { body: sent }).length > 0).toBe(code !== undefined);
        expect(problems(replies, reply)).toEqual([]);
      }
    }
  });
});
