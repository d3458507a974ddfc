// The protocol in the forms that code generators and validators read. docs/protocol.md tells it in words.

import { z } from "zod";
import { CACHE_CATEGORIES } from "../api/cache.ts";
import { COMMAND_SCHEMAS, commandReplySchema, VERBS } from "../api/commands.ts";
import { groupsReplySchema, groupsRequestSchema } from "../api/groups.ts";
import { MESSAGE_HEADERS, messageSchema, messageType } from "../api/messages.ts";
import {
  briefReportSchema,
  explainRequestSchema,
  explanationSchema,
  forgetRequestSchema,
  forgottenSchema,
  refusalSchema,
  reportRequestSchema,
  sourceReportSchema,
  topicsReplySchema,
} from "../api/operations.ts";
import { STATUS_HEADERS, scopeReplySchema, scopeRequestSchema, statusReplySchema } from "../api/status.ts";
import { DEFAULT_BUS } from "../api/subjects.ts";
import { BUILT_IN_TOPICS, formatOf, isBuiltIn, type TopicName } from "../api/topics.ts";
import { TRACE_HEADER } from "../api/traces.ts";
import {
  pageChangeSchema,
  pageHeadSchema,
  sourceWatchRequestSchema,
  watchErrorSchema,
  watchRequestSchema,
} from "../api/watch.ts";
import { sourceWorkRequestSchema, workChangeSchema, workHeadSchema, workRequestSchema } from "../api/work.ts";

const CLOUDEVENTS_JSON = "application/cloudevents+json";

/** All declared topics have one format, so they are documented as one. */
type Documented = TopicName | "declared";
const DOCUMENTED: readonly Documented[] = [...BUILT_IN_TOPICS, "declared"];

const tokenOf = (topic: Documented): string => (isBuiltIn(topic) ? topic : "{topic}");
const parameterOf = (topic: Documented): object | undefined =>
  isBuiltIn(topic) ? undefined : { topic: { description: "The declared topic's name." } };
const typesOf = (topic: string): string[] => [messageType(topic, false), messageType(topic, true)];
const typeOf = (topic: Documented): z.ZodType<string, string> =>
  isBuiltIn(topic) ? z.enum(typesOf(topic)) : z.string().describe(typesOf("<topic>").join(" or "));

/** The bus takes `null` for any field that may be left out. Subscribers send it for the first cursor. */
const cursor = watchRequestSchema.shape.cursor.nullable();

/** The two requests that a client repeats. */
const POLLS = {
  watch: { head: pageHeadSchema, change: pageChangeSchema, asks: "what has changed since a cursor" },
  work: { head: workHeadSchema, change: workChangeSchema, asks: "for a group's work, and reports what is finished" },
};
type Poll = keyof typeof POLLS;

const replyName = (poll: Poll, topic: Documented): string => `${poll}-${topic}-reply`;

function replySchema(poll: Poll, topic: Documented): z.ZodType {
  const { head, change } = POLLS[poll];
  return z.union([z.object({ ...head.shape, changes: z.array(change(topic)) }), watchErrorSchema]);
}

function eachPoll<Value>(make: (poll: Poll, topic: Documented) => [string, Value][]): [string, Value][] {
  return (["watch", "work"] as const).flatMap((poll) => DOCUMENTED.flatMap((topic) => make(poll, topic)));
}

const BODIES: Readonly<Record<string, z.ZodType>> = {
  watch: watchRequestSchema.extend({ cursor }),
  "source-watch": sourceWatchRequestSchema.extend({ cursor }),
  work: workRequestSchema.extend({ cursor }),
  "source-work": sourceWorkRequestSchema.extend({ cursor }),
  ...Object.fromEntries(eachPoll((poll, topic) => [[replyName(poll, topic), replySchema(poll, topic)]])),
  ...Object.fromEntries(DOCUMENTED.map((topic) => [topic, messageSchema(formatOf(topic), typeOf(topic))])),
  "status-reply": statusReplySchema,
  scope: scopeRequestSchema,
  "scope-reply": scopeReplySchema,
  ...Object.fromEntries(VERBS.map((verb) => [`command-${verb}`, COMMAND_SCHEMAS[verb]])),
  "command-reply": commandReplySchema,
  explain: explainRequestSchema,
  "explain-reply": z.union([explanationSchema, refusalSchema]),
  groups: groupsRequestSchema,
  "groups-reply": z.union([groupsReplySchema, refusalSchema]),
  "topics-reply": z.union([topicsReplySchema, refusalSchema]),
  report: reportRequestSchema,
  "report-reply": z.union([sourceReportSchema, briefReportSchema, refusalSchema]),
  forget: forgetRequestSchema,
  "forget-reply": z.union([forgottenSchema, refusalSchema]),
};

/** Each body's JSON Schema, by its path from the folder of the AsyncAPI document. */
export function jsonSchemas(): [path: string, schema: object][] {
  return Object.entries(BODIES).map(([title, schema]) => [schemaPath(title), { title, ...toJsonSchema(schema) }]);
}

function schemaPath(title: string): string {
  return `schemas/${title}.json`;
}

/** Draft 7 is the one that every AsyncAPI tool reads. As input, a message stays open to fields that are added later. */
function toJsonSchema(schema: z.ZodType): object {
  return z.toJSONSchema(schema, {
    target: "draft-7",
    io: "input",
    // Kubernetes knows this format, but JSON Schema does not, and strict validators refuse it.
    override: ({ jsonSchema }) => void (jsonSchema.format === "int64" && delete jsonSchema.format),
  });
}

interface Parameter {
  readonly description: string;
  readonly enum?: readonly string[];
}

const workspace: Parameter = { description: "The workspace's name, as a token." };
const source: Parameter = { description: "The source's name, as a token." };
const topic: Parameter = { description: "The name of a built-in or a declared topic." };
const name: Parameter = { description: "The record's name, as a token." };

/** Each topic's summary, and the token that stands between the topic and the name. */
const TOPICS: Readonly<Record<Documented, { summary: string; category?: Record<string, Parameter> }>> = {
  events: {
    summary: "Each ContractEvent, joined with the ComputeContract that it names.",
    category: { contract: { description: "The contract's name as a token, or _ if the event names none." } },
  },
  contracts: { summary: "Each ComputeContract." },
  workers: { summary: "Each ready Dynamo worker, with all that it has registered." },
  engines: {
    summary: "Each vLLM pod, and the Mooncake master.",
    category: { kind: { description: "The kind of engine.", enum: ["vllm", "mooncake"] } },
  },
  cache: {
    summary: "The status of inference-cache's index, backends and tenants.",
    category: { kind: { description: "The kind of object.", enum: Object.keys(CACHE_CATEGORIES) } },
  },
  declared: { summary: "Each object of a declared topic's kind, with the objects that are joined to it." },
};

const stateHeaders = z.object({
  "Content-Type": z.literal(CLOUDEVENTS_JSON),
  [MESSAGE_HEADERS.source]: z.string().describe("The source's name, as a token."),
  [MESSAGE_HEADERS.cluster]: z.string().describe("The identity of the source's cluster. Opaque."),
  [MESSAGE_HEADERS.uid]: z.string().describe("The record's UID, as a token."),
  [MESSAGE_HEADERS.digest]: z.string().describe("The same as the message's digest."),
});

const decimal = z.string().regex(/^[0-9]+$/);
const statusHeaders = z.object({
  [STATUS_HEADERS.term]: decimal.describe("The term of the leader that answers."),
  [STATUS_HEADERS.sequence]: decimal.optional().describe("If synced: the last stream sequence that it vouches for."),
  [STATUS_HEADERS.last]: decimal.optional().describe("If a filter was given: the sequence that a replay must reach."),
  [STATUS_HEADERS.turn]: z
    .enum(["now", "later"])
    .optional()
    .describe("If a turn was wanted: when to begin the replay."),
});
const statusRequestHeaders = z.object({
  [STATUS_HEADERS.filter]: z.string().optional().describe("The filter subject of the subscriber's consumer."),
  [STATUS_HEADERS.node]: z.string().optional().describe("On a NATS cluster, the node that the consumer is on."),
  [STATUS_HEADERS.turn]: z.literal("wanted").optional().describe("The subscriber is about to begin a replay."),
});

const commandHeaders = z.object({
  [TRACE_HEADER]: z.string().optional().describe("The writer's W3C trace context. An invalid one is ignored."),
});

const ref = (path: string): { $ref: string } => ({ $ref: path });
const payloadOf = (schemaName: string): object => ref(`./${schemaPath(schemaName)}`);

function stateChannel(topic: Documented): object {
  const parameters = { ...TOPICS[topic].category, name };
  const tokens = Object.keys(parameters).map((parameter) => `{${parameter}}`);
  return {
    address: [DEFAULT_BUS, "state", "{workspace}", tokenOf(topic), ...tokens].join("."),
    parameters: { workspace, ...parameterOf(topic), ...parameters },
    messages: {
      [topic]: {
        contentType: CLOUDEVENTS_JSON,
        headers: ref("#/components/schemas/state-headers"),
        payload: payloadOf(topic),
      },
    },
  };
}

/** NATS gives each request an inbox of its own, so a reply's channel has no fixed address. */
function replyChannel(schemaName: string, headers?: object): object {
  return {
    address: null,
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account.",
    messages: { [schemaName]: { headers, payload: payloadOf(schemaName) } },
  };
}

function request(channel: string, replies: string, summary: string | undefined): object {
  return {
    action: "send",
    summary,
    channel: ref(`#/channels/${channel}`),
    reply: { channel: ref(`#/channels/${replies}`) },
  };
}

/** Each topic has channels of its own, since its pages have their own schema. */
function pollChannels(poll: Poll, topic: Documented): [string, object][] {
  return Object.entries({
    [`${poll}-${topic}`]: {
      address: `${DEFAULT_BUS}.${poll}.{workspace}.${tokenOf(topic)}`,
      ...(poll === "watch" && { description: "An empty body is the same as {}." }),
      parameters: { workspace, ...parameterOf(topic) },
      messages: { [poll]: { payload: payloadOf(poll) } },
    },
    [`source-${poll}-${topic}`]: {
      address: `${DEFAULT_BUS}.sources.{source}.${poll}.${tokenOf(topic)}`,
      parameters: { source, ...parameterOf(topic) },
      messages: { [`source-${poll}`]: { payload: payloadOf(`source-${poll}`) } },
    },
    [replyName(poll, topic)]: replyChannel(replyName(poll, topic)),
  });
}

function pollOperations(poll: Poll, topic: Documented): [string, object][] {
  const summaries = {
    [`${poll}-${topic}`]: `On a workspace's ${topic}: asks ${POLLS[poll].asks}.`,
    [`source-${poll}-${topic}`]: `For operators, on a source's ${topic}: asks ${POLLS[poll].asks}.`,
  };
  return Object.entries(summaries).map(([name, summary]) => [name, request(name, replyName(poll, topic), summary)]);
}

function byName<Name extends string>(names: readonly Name[], make: (name: Name) => object): Record<string, object> {
  return Object.fromEntries(names.map((each) => [each, make(each)]));
}

/** Describes a subscriber: it receives state, and sends requests. */
export function asyncApiDocument(): object {
  return {
    asyncapi: "3.0.0",
    info: {
      title: "contractbus subscriber",
      version: "v1",
      description:
        "In a token, each byte outside A-Za-z0-9_:/- is written %XX, in upper case. A subscriber repeats a watch " +
        "request, as protocol.md says. A plain subscription to a state channel is a best-effort live tap; stream.md " +
        "gives the steps that add replay and lose no deletion.",
      license: { name: "Apache-2.0" },
    },
    defaultContentType: "application/json",
    servers: { local: { host: "127.0.0.1:4222", protocol: "nats", description: "A nats-server with JetStream." } },
    channels: {
      ...Object.fromEntries(eachPoll(pollChannels)),
      forgotten: {
        address: `${DEFAULT_BUS}.forgotten.{workspace}.{topic}`,
        parameters: { workspace, topic },
        messages: { forgotten: { summary: "The body is empty." } },
      },
      ...byName(DOCUMENTED, stateChannel),
      status: {
        address: `${DEFAULT_BUS}.status.{workspace}.{topic}`,
        parameters: { workspace, topic },
        messages: {
          status: { summary: "The body is empty.", headers: toJsonSchema(statusRequestHeaders) },
        },
      },
      "status-reply": replyChannel("status-reply", ref("#/components/schemas/status-headers")),
      scope: {
        address: `${DEFAULT_BUS}.sources.{source}.status.{topic}`,
        description: "Without `workspaces` in its body, this is the status request for a whole source.",
        parameters: { source, topic },
        messages: { scope: { payload: payloadOf("scope") } },
      },
      ...byName(VERBS, (verb) => ({
        address: `${DEFAULT_BUS}.api.{workspace}.events.${verb}`,
        parameters: { workspace },
        messages: {
          [verb]: { headers: ref("#/components/schemas/command-headers"), payload: payloadOf(`command-${verb}`) },
        },
      })),
      "command-reply": replyChannel("command-reply"),
      explain: {
        address: `${DEFAULT_BUS}.explain.{workspace}.{topic}`,
        parameters: { workspace, topic },
        messages: { explain: { payload: payloadOf("explain") } },
      },
      groups: {
        address: `${DEFAULT_BUS}.groups.{workspace}`,
        parameters: { workspace },
        messages: { groups: { payload: payloadOf("groups") } },
      },
      "source-groups": {
        address: `${DEFAULT_BUS}.sources.{source}.groups`,
        parameters: { source },
        messages: { groups: { payload: payloadOf("groups") } },
      },
      topics: {
        address: `${DEFAULT_BUS}.topics.{workspace}`,
        parameters: { workspace },
        messages: { topics: { summary: "The body is empty." } },
      },
      "source-topics": {
        address: `${DEFAULT_BUS}.sources.{source}.topics`,
        parameters: { source },
        messages: { topics: { summary: "The body is empty." } },
      },
      report: {
        address: `${DEFAULT_BUS}.sources.{source}.report`,
        description: "Any other body, or none, gets the whole report.",
        parameters: { source },
        messages: { report: { payload: payloadOf("report") } },
      },
      forget: {
        address: `${DEFAULT_BUS}.sources.{source}.forget`,
        parameters: { source },
        messages: { forget: { payload: payloadOf("forget") } },
      },
      ...byName(
        ["scope-reply", "explain-reply", "groups-reply", "topics-reply", "report-reply", "forget-reply"],
        (reply) => replyChannel(reply),
      ),
    },
    operations: {
      ...Object.fromEntries(eachPoll(pollOperations)),
      forgotten: {
        action: "receive",
        summary: "The records of a workspace that is no longer served have been removed.",
        channel: ref("#/channels/forgotten"),
      },
      ...byName(DOCUMENTED, (topic) => ({
        action: "receive",
        summary: TOPICS[topic].summary,
        channel: ref(`#/channels/${topic}`),
      })),
      status: request("status", "status-reply", "Asks whether the stream holds the topic's current state."),
      scope: request("scope", "scope-reply", "Asks which of some workspaces a source does not serve."),
      ...byName(VERBS, (verb) => request(verb, "command-reply", COMMAND_SCHEMAS[verb].description)),
      explain: request("explain", "explain-reply", "Follows one object from the cluster to the stream."),
      groups: request("groups", "groups-reply", "Asks who holds and who fails which records in a workspace's groups."),
      "source-groups": request(
        "source-groups",
        "groups-reply",
        "For operators: the same for all of a source's groups.",
      ),
      topics: request("topics", "topics-reply", "Asks which topics the workspace's source serves."),
      "source-topics": request("source-topics", "topics-reply", "For operators: the same, by the source's name."),
      report: request(
        "report",
        "report-reply",
        "For operators: a source's leader, and the state and counts of its topics.",
      ),
      forget: request(
        "forget",
        "forget-reply",
        "With the bus's own credential: removes records that are no longer served.",
      ),
    },
    components: {
      schemas: {
        "state-headers": toJsonSchema(stateHeaders),
        "status-headers": toJsonSchema(statusHeaders),
        "command-headers": toJsonSchema(commandHeaders),
      },
    },
  };
}
