// Passes a caller's request on to NATS, and the leader's reply back.

import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { COMMAND_LIMITS, commandReplySchema } from "../../../api/commands.ts";
import { explainRequestSchema, refusalSchema, topicsReplySchema } from "../../../api/operations.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { STATUS_HEADERS } from "../../../api/status.ts";
import { topicSchema } from "../../../api/topics.ts";
import { DEFAULT_WAIT_MS, MAX_WAIT_MS } from "../../../api/watch.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Reply, Route } from "../../../internal/remote/transport.ts";
import type { Admitted } from "../auth/admission.ts";
import { checked, globQuerySchema, noQuerySchema, payloadOf, workspaceParameter } from "../http/parameters.ts";
import { Refusal, STATUS_OF_CODE } from "../http/refusal.ts";
import { callersTraceparent } from "../http/spans.ts";
import type { Parts } from "../parts.ts";
import { type Asked, authorize, listable } from "./relay-rights.ts";
import { isPoll, RELAYED, type RelayedRequest, takesGlobInQuery } from "./relayed.ts";

/** Longer than the leader's own deadline for a write, so that its answer comes first. A poll has its wait on top. */
const PATIENCE_MS = COMMAND_LIMITS.deadlineMs + 2_000;
const ERROR_START = Buffer.from('{"error":');

const pathSchema = z.object({
  workspace: workspaceParameter.optional(),
  source: workspaceParameter.default(""),
  topic: topicSchema.default("events"),
});

/** What the gateway reads of a body. The leader checks the whole, and refuses a field that is of the wrong type. */
const bodySchema = z.looseObject({
  name: z.string().optional().catch(undefined),
  waitMs: z.int().min(0).max(MAX_WAIT_MS).catch(DEFAULT_WAIT_MS),
  group: z.string().max(128).optional().catch(undefined),
});
type Body = z.infer<typeof bodySchema>;

export function serveRelayed(app: FastifyInstance, parts: Parts): void {
  for (const relayed of RELAYED) {
    app.post(`/v1/${relayed.path}`, { bodyLimit: relayed.bytes }, (request, reply) =>
      relay(relayed, request, reply, parts),
    );
  }
}

async function relay(
  relayed: RelayedRequest,
  request: FastifyRequest,
  reply: FastifyReply,
  { admission, leaders }: Parts,
): Promise<void> {
  const { to, verb, bytes } = relayed;
  const { workspace: named, source, topic } = checked(pathSchema, request.params);
  const payload = payloadOf(request);
  const limits = { bytes, depth: COMMAND_LIMITS.depth };
  const readBody = (): Body => decodeBody(payload, limits, (body) => checked(bodySchema, body));
  const workspace = named ?? globOf(relayed, request, readBody);

  await admission.admit(reply, workspace, async (admitted) => {
    if (!takesGlobInQuery(relayed)) checked(noQuerySchema, request.query);
    const body = readBody();
    const asked: Asked = { workspace, source, topic, body };
    await authorize(relayed, asked, admitted, leaders);
    if (to === "explain") decodeBody(payload, limits, (whole) => checked(explainRequestSchema, whole));

    const where = { workspace: workspace instanceof Glob ? workspace.pattern : workspace, topic };
    if (to === "write") admitted.log.info({ ...where, verb, name: body.name }, "relaying a write");
    if (to === "work" && !body.cursor) admitted.log.info({ ...where, group: body.group }, "relaying a new member");
    const route = { to, workspace, source, topic, verb, traceparent: callersTraceparent(request) } as Route;
    const answer = await leaders.request(route, payload.toString(), PATIENCE_MS + (isPoll(relayed) ? body.waitMs : 0));
    // The leader may have held a poll for longer than its caller kept the right.
    if (isPoll(relayed) && admitted.signal.reason instanceof Refusal) throw admitted.signal.reason;
    await send(reply, await readablePart(relayed, answer, asked, admitted));
  });
}

function globOf(relayed: RelayedRequest, { query }: FastifyRequest, readBody: () => Body): Glob {
  const given = takesGlobInQuery(relayed) ? query : { workspaces: readBody().workspaces ?? undefined };
  return new Glob(checked(globQuerySchema, given).workspaces);
}

/** Leaves out the topics that the caller may not list, and an existing event that it may not get. */
async function readablePart({ to }: RelayedRequest, answer: Reply, asked: Asked, admitted: Admitted): Promise<Reply> {
  const { workspace, topic, body } = asked;
  const read = <Value>(schema: z.ZodType<Value>) => readJson(schema, Buffer.from(answer.data).toString());
  const replyOf = (value: object): Reply => ({ data: Buffer.from(JSON.stringify(value)) });
  const topics = to === "topics" && read(topicsReplySchema)?.topics;
  if (topics) return replyOf({ topics: await listable(topics, workspace, admitted) });
  const { event, ...error } = (to === "write" && read(commandReplySchema)?.error) || {};
  return event && !(await admitted.may({ verb: "get", workspace, topic, name: body.name }))
    ? replyOf({ error })
    : answer;
}

function send(reply: FastifyReply, { data, headers }: Reply): FastifyReply {
  const body = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  const isError = ERROR_START.equals(body.subarray(0, ERROR_START.length));
  const { error } = (isError && readJson(refusalSchema.or(commandReplySchema), body.toString())) || {};
  // The leader gives no code when it turns down `explain` or `topics`. The gateway has checked those, so they may work later.
  if (typeof error === "string") throw new Refusal("unavailable", error);
  for (const name of Object.values(STATUS_HEADERS)) if (headers?.get(name)) reply.header(name, headers.get(name));
  return reply
    .code(error ? STATUS_OF_CODE[error.code] : 200)
    .type("application/json")
    .send(body);
}
