// The OpenAPI document, made of the schemas that the gateway and the leaders check with.
import { createRequire } from "node:module";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { callerRefusalSchema, callerSchema, gatewayErrorSchema, namesSchema } from "../../../api/gateway.ts";
import { LEADER_REASONS } from "../../../api/status.ts";
import { BUILT_IN_TOPICS, formatOf } from "../../../api/topics.ts";
import { stampSchema } from "../../../api/watch.ts";
import { workStampSchema } from "../../../api/work.ts";
import { globQuerySchema } from "../http/parameters.ts";
import { callerQuerySchema } from "./caller.ts";
import { workspacesQuerySchema } from "./names.ts";
import { recordsQuerySchema } from "./records.ts";
import { isPoll, RELAYED, type RelayedRequest, takesGlobInQuery } from "./relayed.ts";
import { REPORTS } from "./reports.ts";

const JSON_TYPE = "application/json";
const TOPICS = [...BUILT_IN_TOPICS, "declared"];

const PATH_PARAMETERS: Readonly<Record<string, string>> = {
  workspace: "The workspace's name, percent-encoded: eu-1%2Fteam-a.",
  source: "The source's name, percent-encoded.",
  topic: "A built-in or declared topic.",
  name: "The record's name.",
};

const STALE = z.object({
  type: z.literal("stale"),
  reason: z.enum([...LEADER_REASONS, "unanswered"]),
  detail: z.string().optional(),
});

function jsonSchemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

const ref = (name: string): object => ({ $ref: `#/components/schemas/${name}` });
const objectOf = (properties: object): object => ({ type: "object", properties, required: Object.keys(properties) });
const listOf = (items: object): object => ({ type: "array", items });
const stamped = (stamp: z.ZodType): object => ({ allOf: [ref("data"), jsonSchemaOf(stamp)] });

function operation(
  path: string,
  summary: string,
  query: z.ZodObject | undefined,
  replies: Record<string, object>,
  error = ref("error"),
): object {
  const inPath = Array.from(path.matchAll(/\{(\w+)\}/g), ([, name = ""]) => ({
    name,
    in: "path",
    required: true,
    description: PATH_PARAMETERS[name],
    schema: { type: "string" },
  }));
  const inQuery = Object.entries(query?.shape ?? {}).map(([name, schema]) => ({
    name,
    in: "query",
    description: schema.description,
    schema: { type: name === "watch" ? "boolean" : "string" },
  }));
  const content = Object.fromEntries(Object.entries(replies).map(([type, schema]) => [type, { schema }]));
  const refusal = { description: "A refusal.", content: { [JSON_TYPE]: { schema: error } } };
  const operationId = path.replace(/^\/v1\/|[{}]/g, "").replaceAll("/", "-");
  const responses = { 200: { description: summary, content }, default: refusal };
  return { operationId, summary, parameters: [...inPath, ...inQuery], responses };
}

function get(...[path, ...rest]: Parameters<typeof operation>): [string, object] {
  return [path, { get: operation(path, ...rest) }];
}

function post(
  { path: route, summary, body }: Pick<RelayedRequest, "path" | "summary" | "body">,
  reply: object,
  query?: z.ZodObject,
): [string, object] {
  const path = `/v1/${route.replace(/:(\w+)/g, "{$1}")}`;
  const requestBody = body && { content: { [JSON_TYPE]: { schema: jsonSchemaOf(body) } } };
  return [path, { post: { ...operation(path, summary, query, { [JSON_TYPE]: reply }), requestBody } }];
}

function relay(relayed: RelayedRequest): [string, object] {
  const changes = objectOf({ changes: listOf(stamped(relayed.to === "watch" ? stampSchema : workStampSchema)) });
  const reply = isPoll(relayed) ? { allOf: [jsonSchemaOf(relayed.reply), changes] } : jsonSchemaOf(relayed.reply);
  return post(relayed, reply, takesGlobInQuery(relayed) ? globQuerySchema : undefined);
}

/** It needs no token, since it is the same for every bus. */
export function serveOpenApi(app: FastifyInstance): void {
  let json: string | undefined;
  app.get("/v1/openapi.json", (_, reply) => {
    json ??= JSON.stringify(openApiDocument());
    return reply.type(JSON_TYPE).send(json);
  });
}

function openApiDocument(): object {
  const { version } = createRequire(import.meta.url)("contractbus/package.json");
  const names = { [JSON_TYPE]: jsonSchemaOf(namesSchema) };
  const streams = { "application/x-ndjson": ref("item"), "text/event-stream": ref("item") };
  const records = "/v1/workspaces/{workspace}/{topic}";
  const paths = [
    get("/v1/workspaces", "The workspaces that hold records which the caller may read", workspacesQuerySchema, names),
    get(records, "A topic's records or, with watch, a stream of items", recordsQuerySchema, {
      [JSON_TYPE]: objectOf({ items: listOf(ref("change")) }),
      ...streams,
    }),
    get(`${records}/{name}`, "One record or, with watch, a stream of items", recordsQuerySchema.omit({ name: true }), {
      [JSON_TYPE]: ref("change"),
      ...streams,
    }),
    get("/v1/sources", "The sources that a glob reaches", globQuerySchema, names),
    get(
      "/v1/caller",
      "Who the caller is, and how to sign in",
      callerQuerySchema,
      { [JSON_TYPE]: jsonSchemaOf(callerSchema) },
      jsonSchemaOf(callerRefusalSchema),
    ),
    ...RELAYED.map(relay),
    ...Object.values(REPORTS).map((route) => post(route, jsonSchemaOf(route.reply))),
  ];
  const schemas = {
    ...Object.fromEntries(TOPICS.map((topic) => [topic, jsonSchemaOf(formatOf(topic).schema)])),
    data: { anyOf: TOPICS.map(ref) },
    change: stamped(stampSchema.pick({ key: true })),
    item: {
      oneOf: [
        objectOf({ type: { const: "change" }, change: ref("change") }),
        objectOf({ type: { enum: ["reset", "synced"] } }),
        jsonSchemaOf(STALE),
      ],
    },
    error: jsonSchemaOf(gatewayErrorSchema),
  };
  return {
    openapi: "3.1.0",
    info: { title: "contractbus gateway", version },
    security: [{ token: [] }, {}],
    paths: Object.fromEntries(paths),
    components: { schemas, securitySchemes: { token: { type: "http", scheme: "bearer" } } },
  };
}
