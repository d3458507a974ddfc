// GET /v1/caller, which tells a page how to sign in, and what it may show.
import type { FastifyInstance } from "fastify";
import type { CallerReply } from "../../../api/gateway.ts";
import { requestObject } from "../../../api/unknown-keys.ts";
import type { Admitted } from "../auth/admission.ts";
import { mayListAll, operates } from "../auth/operators.ts";
import { checked, workspaceParameter } from "../http/parameters.ts";
import { Refusal } from "../http/refusal.ts";
import { EVERY_WORKSPACE, type Leaders } from "../leaders.ts";
import type { Parts } from "../parts.ts";

export const callerQuerySchema = requestObject({
  cluster: workspaceParameter.optional().describe("The cluster or kcp workspace that the token is from."),
});

export function serveCaller(app: FastifyInstance, { admission, leaders }: Parts): void {
  const { signIn } = admission;
  app.get("/v1/caller", async (request, reply): Promise<CallerReply> => {
    try {
      const { cluster } = checked(callerQuerySchema, request.query);
      return await admission.admit(reply, cluster, async (admitted) => ({
        ...signIn,
        name: signIn.auth === "none" ? undefined : admitted.caller.name,
        ...(await operatedBy(admitted, leaders)),
      }));
    } catch (error) {
      const refusal = Refusal.of(error);
      if (!refusal) throw error;
      const { code, message, status, reason } = refusal;
      throw new Refusal(code, message, { status, reason, beside: signIn });
    }
  });
}

/** A caller can sign in while NATS is away. What cannot be known meanwhile is left out. */
async function operatedBy(admitted: Admitted, leaders: Leaders): Promise<Pick<CallerReply, "overview" | "sources">> {
  const operatesAll = await mayListAll(admitted, EVERY_WORKSPACE);
  const listed = await leaders.sourcesOf(EVERY_WORKSPACE).catch(() => undefined);
  if (!listed) return operatesAll ? { overview: true } : {};
  const verdicts = await Promise.all(listed.map(({ claim }) => operates(admitted, claim)));
  const sources = listed.filter((_, index) => verdicts[index]).map(({ source }) => source);
  return { overview: operatesAll || sources.length > 0, sources };
}
