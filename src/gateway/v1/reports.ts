// The leaders' reports on their sources and groups, cut down to what the caller may read.
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import {
  type GroupReport,
  type GroupsReply,
  type GroupsRequest,
  groupsReplySchema,
  groupsRequestSchema,
} from "../../../api/groups.ts";
import { briefReportSchema, reportRequestSchema, sourceReportSchema } from "../../../api/operations.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { allTopicsOf, splitDeclared } from "../../../api/topics.ts";
import { type Claim, Glob } from "../../../api/workspaces.ts";
import type { Admitted } from "../auth/admission.ts";
import { mayListAll, operates } from "../auth/operators.ts";
import { checked, noQuerySchema, payloadOf, workspaceParameter } from "../http/parameters.ts";
import { Refusal } from "../http/refusal.ts";
import { EVERY_WORKSPACE } from "../leaders.ts";
import type { Parts } from "../parts.ts";
import { requireAnyTopic } from "./relay-rights.ts";

const BODY_LIMITS = { bytes: 4_096, depth: 3 };
const GROUPS = { body: groupsRequestSchema, reply: groupsReplySchema };

/** The paths come after `/v1/`. */
export const REPORTS = {
  groups: { ...GROUPS, path: "groups/:workspace", summary: "The groups on the topics that the caller may list" },
  sourceGroups: { ...GROUPS, path: "sources/:source/groups", summary: "For operators: the groups of a source" },
  source: {
    path: "sources/:source/report",
    summary: "For operators: a source's leader, and each topic's state, records and changes",
    body: reportRequestSchema,
    reply: sourceReportSchema.or(briefReportSchema),
  },
} as const;

const workspacePathSchema = z.object({ workspace: workspaceParameter });
const sourcePathSchema = z.object({ source: workspaceParameter });

interface Operator {
  readonly admitted: Admitted;
  readonly source: string;
  /** The cluster's own workspace, if the caller may not read it: a token for `NAME/*` does not cover `NAME`. */
  readonly withheld: string | undefined;
}

export function serveReports(app: FastifyInstance, parts: Parts): void {
  const { admission, leaders } = parts;
  const options = { bodyLimit: BODY_LIMITS.bytes };

  app.post(`/v1/${REPORTS.groups.path}`, options, (request, reply) => {
    const { workspace } = checked(workspacePathSchema, request.params);
    return admission.admit(reply, workspace, async (admitted) => {
      const body = bodyOf(request, groupsRequestSchema);
      await requireAnyTopic(workspace, admitted, leaders);
      const mayRead = ({ topic }: GroupReport): Promise<boolean> => admitted.may({ verb: "list", workspace, topic });
      return readableGroups((page) => leaders.groups({ workspace }, page), body, mayRead);
    });
  });

  app.post(`/v1/${REPORTS.sourceGroups.path}`, options, (request, reply) =>
    asOperator(reply, parts, ({ source, withheld }) => {
      const mayRead = ({ workspace }: GroupReport): boolean => !withheld || !new Glob(workspace).matches(withheld);
      return readableGroups((page) => leaders.groups({ source }, page), bodyOf(request, groupsRequestSchema), mayRead);
    }),
  );

  app.post(`/v1/${REPORTS.source.path}`, options, (request, reply) =>
    asOperator(reply, parts, async ({ admitted, source, withheld }) => {
      const report = await leaders.report(source, bodyOf(request, reportRequestSchema));
      const hidden = withheld ? (await leaders.sourceTopics(source)).filter(({ clusterScoped }) => clusterScoped) : [];
      const { topics, declared } = splitDeclared(
        allTopicsOf(report).filter(({ topic }) => !hidden.some(({ name }) => name === topic)),
      );
      // Unclaimed records lie outside every source, and so may be anybody's.
      const mayReadAll = await mayListAll(admitted, EVERY_WORKSPACE);
      return { ...report, topics, declared, ...(!mayReadAll && { unclaimed: undefined }) };
    }),
  );
}

/** Runs `handle` for an operator of the path's source. Others get one refusal, whether or not there is such a source. */
function asOperator<Result>(
  reply: FastifyReply,
  { admission, leaders }: Parts,
  handle: (operator: Operator) => Promise<Result>,
): Promise<Result> {
  const { source } = checked(sourcePathSchema, reply.request.params);
  // A cluster's source has the cluster's name, which says who reviews a token. A kcp source's name is no workspace.
  const cluster = admission.signIn.auth === "kubernetes" ? source : undefined;
  return admission.admit(reply, cluster, async (admitted) => {
    const listed = (await leaders.sourcesOf(EVERY_WORKSPACE)).find((each) => each.source === source);
    const claim: Claim = listed?.claim ?? { kind: "kubernetes", name: source };
    if (!(await operates(admitted, claim))) throw admitted.refusal("list every topic in all workspaces of", source);
    if (!listed) throw new Refusal("unavailable", "the bus has no source of this name", { reason: "unanswered" });
    const isWithheld = claim.kind === "kubernetes" && !(await mayListAll(admitted, claim.name));
    return handle({ admitted, source, withheld: isWithheld ? claim.name : undefined });
  });
}

/** `next` is a group's id, so a page ends on a group that the caller may read. */
async function readableGroups(
  ask: (request: GroupsRequest) => Promise<GroupsReply>,
  request: GroupsRequest,
  mayRead: (group: GroupReport) => boolean | Promise<boolean>,
): Promise<GroupsReply> {
  let { after } = request;
  for (;;) {
    const page = await ask({ ...request, after });
    const verdicts = await Promise.all(page.groups.map(mayRead));
    const groups = page.groups.filter((_, index) => verdicts[index]);
    if (page.next === undefined) return { groups };
    if (groups.length > 0) return { groups, next: groups.at(-1)?.id };
    after = page.next;
  }
}

function bodyOf<Body>(request: FastifyRequest, schema: z.ZodType<Body>): Body {
  checked(noQuerySchema, request.query);
  return decodeBody(payloadOf(request), BODY_LIMITS, (body) => checked(schema, body));
}
