// Passes a caller's request on to NATS, and the leader's reply back.
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { COMMAND_LIMITS } from "../../../api/commands.ts";
import { refusalSchema, topicsReplySchema } from "../../../api/operations.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { STATUS_HEADERS } from "../../../api/status.ts";
import { topicSchema } from "../../../api/topics.ts";
import { requestObject } from "../../../api/unknown-keys.ts";
import { DEFAULT_WAIT_MS, MAX_WAIT_MS, watchErrorSchema } from "../../../api/watch.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Reply, Route } from "../../../internal/remote/transport.ts";
import { type Admitted, noRight } from "../auth/admission.ts";
import { checked, globParameter, workspaceParameter } from "../http/parameters.ts";
import { Refusal, STATUS_OF_CODE } from "../http/refusal.ts";
import type { Leaders } from "../leaders.ts";
import type { Parts } from "../parts.ts";
import { isPoll, RELAYED, type RelayedRequest, type Right, takesGlobInQuery } from "./relayed.ts";

/** Longer than the leader's own deadline for a write, so that its answer comes first. A poll has its wait on top. */
const PATIENCE_MS = COMMAND_LIMITS.deadlineMs + 2_000;
const ERROR_START = Buffer.from('{"error":');
const STATUS_RIGHT: Right = { verb: "update", subresource: "status" };

const pathSchema = z.object({
  workspace: workspaceParameter.optional(),
  source: workspaceParameter.optional(),
  topic: topicSchema.default("events"),
});
export const globQuerySchema = requestObject({ workspaces: globParameter.default("**").describe("A glob.") });
const noQuerySchema = z.strictObject({}, "this route takes no query parameter");

/** What the gateway reads of a body. The leader checks the whole, and refuses a field that is of the wrong type. */
const bodySchema = z.object({
  name: z.string().optional().catch(undefined),
  waitMs: z.int().min(0).max(MAX_WAIT_MS).catch(DEFAULT_WAIT_MS),
  workspaces: z.unknown().optional(),
  status: z.unknown().optional(),
  cursor: z.unknown().optional(),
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
  const { to, bytes } = relayed;
  const { workspace: named, source = "", topic } = checked(pathSchema, request.params);
  const payload = Buffer.isBuffer(request.body) ? request.body : Buffer.alloc(0);
  const readBody = (): Body =>
    payload.length === 0
      ? bodySchema.parse({})
      : decodeBody(payload, { bytes, depth: COMMAND_LIMITS.depth }, (body) => checked(bodySchema, body));
  const workspace = named ?? globOf(relayed, request, readBody);

  await admission.admit(reply, workspace, async (admitted) => {
    if (!takesGlobInQuery(relayed)) checked(noQuerySchema, request.query);
    const body = readBody();
    // Only these requests are narrowed by a name.
    const name = to === "status" || to === "topics" ? undefined : body.name;
    const setsStatus = to === "write" && (body.status ?? undefined) !== undefined;
    for (const right of [...relayed.rights, ...(setsStatus ? [STATUS_RIGHT] : [])]) {
      await admitted.require({ ...right, workspace, topic, name });
    }
    if (workspace instanceof Glob) await checkSource(admitted, leaders, source, workspace, body);

    const verb = relayed.path.slice(relayed.path.lastIndexOf("/") + 1);
    const where = { workspace: workspace instanceof Glob ? workspace.pattern : workspace, topic };
    if (to === "write") admitted.log.info({ ...where, verb, name }, "relaying a write");
    if (to === "work" && !body.cursor) admitted.log.info({ ...where, group: body.group }, "relaying a new member");
    const route = { to, workspace, source, topic, verb } as Route;
    const answer = await leaders.request(route, payload.toString(), PATIENCE_MS + (isPoll(relayed) ? body.waitMs : 0));
    // The leader may have held a poll for longer than its caller kept the right.
    if (isPoll(relayed) && admitted.signal.reason instanceof Refusal) throw admitted.signal.reason;
    await send(reply, to === "topics" ? await readableTopics(answer, admitted, workspace) : answer);
  });
}

function globOf(relayed: RelayedRequest, { query }: FastifyRequest, readBody: () => Body): Glob {
  const given = takesGlobInQuery(relayed) ? query : { workspaces: readBody().workspaces ?? undefined };
  return new Glob(checked(globQuerySchema, given).workspaces);
}

/** A right on a glob says nothing of a source that the glob does not reach, or of a workspace that it does not match. */
async function checkSource(
  { caller }: Admitted,
  leaders: Leaders,
  source: string,
  glob: Glob,
  { workspaces }: Body,
): Promise<void> {
  const other = Array.isArray(workspaces) ? workspaces.find((name) => !glob.matches(String(name))) : undefined;
  if (other !== undefined) throw noRight(caller, "ask about", String(other));
  if ((await leaders.sourcesOf(glob)).includes(source)) return;
  throw new Refusal("unavailable", "the glob reaches no source of this name", { reason: "unanswered" });
}

async function readableTopics(answer: Reply, admitted: Admitted, workspace: string | Glob): Promise<Reply> {
  const { topics } = readJson(topicsReplySchema, Buffer.from(answer.data).toString()) ?? {};
  if (!topics) return answer;
  const may = await Promise.all(topics.map(({ name }) => admitted.may({ verb: "list", workspace, topic: name })));
  if (!may.includes(true)) throw noRight(admitted.caller, "list any topic in", workspace);
  return { data: Buffer.from(JSON.stringify({ topics: topics.filter((_, index) => may[index]) })) };
}

function send(reply: FastifyReply, { data, headers }: Reply): FastifyReply {
  const body = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  for (const name of Object.values(STATUS_HEADERS)) if (headers?.get(name)) reply.header(name, headers.get(name));
  return reply.code(statusOf(body)).type("application/json").send(body);
}

function statusOf(body: Buffer): number {
  if (!ERROR_START.equals(body.subarray(0, ERROR_START.length))) return 200;
  const { error } = readJson(watchErrorSchema.or(refusalSchema), body.toString()) ?? {};
  return typeof error === "object" ? STATUS_OF_CODE[error.code] : 400;
}
