// GET /v1/workspaces and GET /v1/sources.
import type { FastifyInstance } from "fastify";
import pMap from "p-map";
import { StaleError } from "../../../api/errors.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { requestObject } from "../../../api/unknown-keys.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Admitted } from "../auth/admission.ts";
import { checked, globQuerySchema, workspaceParameter } from "../http/parameters.ts";
import { Refusal } from "../http/refusal.ts";
import { EVERY_WORKSPACE } from "../leaders.ts";
import type { Parts } from "../parts.ts";

const REVIEWS_AT_ONCE = 8;

export const workspacesQuerySchema = requestObject({
  cluster: workspaceParameter.optional().describe("Only this cluster or kcp workspace, and its namespaces."),
});

export function serveNames(app: FastifyInstance, { admission, leaders }: Parts): void {
  app.get("/v1/workspaces", (request, reply) => {
    const { cluster } = checked(workspacesQuerySchema, request.query);
    return admission.admit(reply, cluster, async (admitted) => {
      const all = await leaders.sourcesOf(EVERY_WORKSPACE);
      if (all.length === 0) throw new StaleError("unanswered", STALE_ADVICE.unanswered);
      const readable = new Set<string>();
      for (const { source, claim } of cluster === undefined ? all : await leaders.sourcesOf(cluster)) {
        if (!admitted.caller.reaches(claim)) continue;
        for (const [topic, names] of await leaders.workspacesByTopic(source).catch(naming(source))) {
          const wanted = names.filter((name) => !readable.has(name) && isIn(cluster, name));
          for (const name of await readableOf(admitted, topic, wanted)) readable.add(name);
        }
      }
      return { items: [...readable].sort() };
    });
  });

  app.get("/v1/sources", (request, reply) => {
    const glob = new Glob(checked(globQuerySchema, request.query).workspaces);
    return admission.admit(reply, glob, async () => ({
      items: (await leaders.sourcesOf(glob)).map(({ source }) => source),
    }));
  });
}

function naming(source: string): (error: unknown) => never {
  return (error) => {
    const refusal = Refusal.of(error);
    if (!refusal) throw error;
    const message = `source ${JSON.stringify(source)}: ${refusal.message}; ?cluster=NAME lists another`;
    throw new Refusal(refusal.code, message, { reason: refusal.reason });
  };
}

function isIn(cluster: string | undefined, workspace: string): boolean {
  return cluster === undefined || workspace === cluster || workspace.startsWith(`${cluster}/`);
}

/** A right in all namespaces saves a review for each. */
function readableOf({ caller, may }: Admitted, topic: string, workspaces: readonly string[]): Promise<string[]> {
  const inAll = new Map<string, Promise<boolean>>();
  const mayList = async (workspace: string): Promise<boolean> => {
    const pattern = workspace.replace(/\/[^/]*$/, "/*");
    if (pattern !== workspace && !inAll.has(pattern)) {
      inAll.set(pattern, may({ verb: "list", workspace: new Glob(pattern), topic }));
    }
    return (await inAll.get(pattern)) || may({ verb: "list", workspace, topic });
  };
  const own = workspaces.filter((workspace) => caller.belongsTo(workspace));
  const check = async (workspace: string): Promise<string[]> => ((await mayList(workspace)) ? [workspace] : []);
  return pMap(own, check, { concurrency: REVIEWS_AT_ONCE }).then((found) => found.flat());
}
