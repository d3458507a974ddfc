// GET /v1/workspaces/{workspace}/{topic}, and one record of it.
import type { FastifyInstance, FastifyReply } from "fastify";
import { z } from "zod";
import { StaleError } from "../../../api/errors.ts";
import { topicSchema } from "../../../api/topics.ts";
import { requestObject } from "../../../api/unknown-keys.ts";
import { selectionShape } from "../../../api/watch.ts";
import { selectorOf } from "../../../internal/runtime/watch/question.ts";
import { Outlet } from "../http/outlet.ts";
import { checked, flagParameter, workspaceParameter } from "../http/parameters.ts";
import { Refusal } from "../http/refusal.ts";
import { Follower } from "../mirror/follower.ts";
import { lazyChange } from "../mirror/record.ts";
import { EVERYTHING, selectionOf } from "../mirror/selection.ts";
import type { View } from "../mirror/view.ts";
import type { Parts } from "../parts.ts";
import { streamItems } from "./item-stream.ts";

const JSON_TYPE = "application/json";

const pathSchema = z.object({ workspace: workspaceParameter, topic: topicSchema, name: z.string().optional() });
export const recordsQuerySchema = requestObject({
  ...selectionShape,
  watch: flagParameter.optional().describe("Send the records, and then every change."),
});

export function serveRecords(app: FastifyInstance, { admission, mirrors }: Parts): void {
  app.get("/v1/workspaces/:workspace/:topic/:name?", async (request, reply) => {
    const { workspace, topic, name } = checked(pathSchema, request.params);
    await admission.admit(reply, workspace, async ({ require, signal }) => {
      const { watch, ...filters } = checked(recordsQuerySchema, request.query);
      if (name !== undefined && filters.name !== undefined) throw new Refusal("invalid", "name: the path has one");
      const selector = selectorOf({ workspace, topic }, { name, ...filters });
      await require({ verb: watch ? "watch" : name ? "get" : "list", workspace, topic, name: selector.name });
      const [mirror, selection] = [mirrors.use({ workspace, topic }, signal), selectionOf(selector)];
      if (watch) return streamItems(reply, mirror, selection, signal);
      if (name === undefined) return sendList(reply, await mirror.open(selection, signal), signal);
      const view = await mirror.open(EVERYTHING, signal).catch((error: unknown) => {
        const mayBeSplit = error instanceof StaleError && error.reason === "not-served" && !workspace.includes("/");
        throw mayBeSplit ? new StaleError(error.reason, `${error.message}; a workspace's / is written %2F`) : error;
      });
      const found = view
        .named({ workspace, topic, name })
        .find((record) => !selection.departureOf(record, lazyChange(record)));
      if (!found) throw new Refusal("not-found", `${topic} has no record ${JSON.stringify(name)}`);
      await reply.type(JSON_TYPE).send(`${found.json}\n`);
    });
  });
}

async function sendList(reply: FastifyReply, view: View, signal: AbortSignal): Promise<void> {
  const outlet = new Outlet(reply, JSON_TYPE, signal);
  await new Follower(view, outlet).list('{"items":[', ({ record }) => record.json);
}
