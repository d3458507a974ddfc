// The page, the AsyncAPI document and the JSON Schemas, each held against what a real bus sends.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import asyncApiSchema from "@asyncapi/specs/schemas/3.0.0-without-$id.json" with { type: "json" };
import { Ajv } from "ajv";
import { HTTP } from "cloudevents";
import { beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { VERBS } from "../../api/commands.ts";
import { messageSchema } from "../../api/messages.ts";
import { LEADER_REASONS, statusReplySchema } from "../../api/status.ts";
import { TOPIC_NAMES } from "../../api/topics.ts";
import { subjects } from "../bus/harness.ts";
import { blocksIn } from "../docs/pages.ts";
import { ROOT } from "../support/index.ts";
import { realMessages, WORKSPACE } from "./real-messages.ts";

const read = (path: string) => readFileSync(join(ROOT, "docs", path), "utf8");
const page = read("protocol.md");
const document = parse(read("asyncapi.yaml"));

const examples = [...page.matchAll(/^On `(.+)`:\n\n```json\n([^`]+)```/gm)].map(([, subject, json]) => ({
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
function problems(channel, { headers, body }) {
  const [message] = Object.values(channel.messages);
  return [...(message.headers ? errorsOf(message.headers, headers) : []), ...errorsOf(message.payload, body)];
}

/** The operation whose channel's address fits the subject. */
function operationOn(subject: string) {
  const fitting = Object.values(document.operations).filter(({ channel }) => {
    const { address, parameters } = resolve(channel);
    const choices = (_, name) => `(${parameters[name].enum?.join("|") ?? "[^.]+"})`;
    return new RegExp(`^${address.replaceAll(".", "\\.").replace(/\{(\w+)\}/g, choices)}$`).test(subject);
  });
  expect(fitting).toHaveLength(1);
  const [{ channel, reply }] = fitting;
  return { channel: resolve(channel), replies: reply && resolve(reply.channel) };
}

describe("docs/protocol.md", () => {
  it("shows each topic, a gone, a move and a truncated record", () => {
    const formOf = ({ data }) => (data.movedTo ? "move" : data.gone ? "gone" : data.truncated && "truncated");
    expect(examples.map(({ topic, body }) => formOf(body) ?? topic)).toEqual([
      ...TOPIC_NAMES,
      ...["gone", "move", "truncated"],
    ]);
  });

  it.each(examples)("shows a valid CloudEvent on $subject, with the fields of the real one", (example) => {
    const real = bus.messages.find(({ subject }) => subject === example.subject);
    expect(messageSchema(example.topic).parse(example.body)).toEqual(example.body);
    expectCloudEvent({ "content-type": "application/cloudevents+json" }, example.body);
    expect(shapeOf(example.body)).toEqual(shapeOf(real.body));
    expect(example.body).toMatchObject({ type: real.body.type, source: real.body.source });
  });

  it("names each header that the bus sets, and each reason", async () => {
    const status = await bus.request(subjects.status(WORKSPACE, "events"));
    const headers = Object.keys({ ...bus.messages[0].headers, ...status.headers });
    for (const name of [...headers.filter((name) => !name.startsWith("Nats-")), ...LEADER_REASONS]) {
      expect(page).toContain(`\`${name}\``);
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
      replies.set(subject, reply.body);
      if (subject.startsWith("$JS.")) continue;
      const operation = operationOn(subject);
      if (body !== "") expect(problems(operation.channel, { body: JSON.parse(body) })).toEqual([]);
      expect(problems(operation.replies, reply)).toEqual([]);
    }
    const replyOn = (part) => [...replies].find(([subject]) => subject.includes(part))?.[1];
    expect(replyOn("CONSUMER.INFO").num_pending).toBeGreaterThan(0);
    expect(replyOn("MSG.NEXT").data.workspace).toBe(WORKSPACE);
    expect(replyOn(".explain.").contract).toEqual({ name: "render-07", exists: true });
    expect(replyOn("sources.eu-1.status")).toEqual({ unserved: [] });
    expect(replyOn(".report").topics).toHaveLength(TOPIC_NAMES.length);
    expect(replyOn(".forget")).toEqual({ records: 0, workspaces: 0 });
    expect(replyOn("set-status").event.status).toEqual({ phase: "Received" });
  });

  it("shows both status replies", () => {
    const replies = page.match(/\{"synced".*\}/g).map((json) => statusReplySchema.parse(JSON.parse(json)));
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
