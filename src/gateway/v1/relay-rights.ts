// Decides whether a request may be relayed. Nothing reaches a workspace's leader, or counts against its limits, before that.
import { z } from "zod";
import { MAX_SCOPE_QUESTION } from "../../../api/status.ts";
import { BUILT_IN_TOPICS } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices } from "../../../internal/async/index.ts";
import type { Admitted } from "../auth/admission.ts";
import { checked, workspaceParameter } from "../http/parameters.ts";
import { Refusal } from "../http/refusal.ts";
import type { Leaders } from "../leaders.ts";
import type { RelayedRequest, Right } from "./relayed.ts";

const STATUS_RIGHT: Right = { verb: "update", subresource: "status" };

const scopeSchema = z.object({ workspaces: z.array(workspaceParameter).max(MAX_SCOPE_QUESTION).default([]) });

export interface Asked {
  readonly workspace: string | Glob;
  /** Empty unless the workspace is a glob. */
  readonly source: string;
  readonly topic: string;
  readonly body: { readonly name?: string | undefined; readonly [field: string]: unknown };
}

/** Throws a Refusal unless the caller has each right that the request needs. */
export async function authorize(
  { to, rights }: RelayedRequest,
  { workspace, source, topic, body }: Asked,
  admitted: Admitted,
  leaders: Leaders,
): Promise<void> {
  // A name does not narrow what a status tells.
  const name = to === "status" ? undefined : body.name;
  const setsStatus = to === "write" && (body.status ?? undefined) !== undefined;
  for (const right of setsStatus ? [...rights, STATUS_RIGHT] : rights) {
    await admitted.require({ ...right, workspace, topic, name });
  }
  if (to === "topics") await requireAnyTopic(workspace, admitted, leaders);
  if (!(workspace instanceof Glob)) return;

  // A right on a glob says nothing of a workspace that it does not match, or of a source that it does not reach.
  await eachInSlices(to === "status" ? checked(scopeSchema, body).workspaces : [], (other) => {
    if (!workspace.matches(other)) throw admitted.refusal("ask about", other);
  });
  if ((await leaders.sourcesOf(workspace)).some((each) => each.source === source)) return;
  throw new Refusal("unavailable", "the glob reaches no source of this name", { reason: "unanswered" });
}

/** Throws a Refusal unless the caller may list some topic there. */
export async function requireAnyTopic(workspace: string | Glob, admitted: Admitted, leaders: Leaders): Promise<void> {
  const topics = await listable(await topicsNear(workspace, leaders), workspace, admitted);
  if (topics.length === 0) throw admitted.refusal("list any topic in", workspace);
}

export async function listable<Topic extends { readonly name: string }>(
  topics: readonly Topic[],
  workspace: string | Glob,
  { may }: Admitted,
): Promise<Topic[]> {
  const verdicts = await Promise.all(topics.map(({ name }) => may({ verb: "list", workspace, topic: name })));
  return topics.filter((_, index) => verdicts[index]);
}

/** The topics of the workspace's sources, which are cached. The built-in ones stand in where those are unknown. */
async function topicsNear(workspace: string | Glob, leaders: Leaders): Promise<{ name: string }[]> {
  const sources = await leaders.sourcesOf(workspace);
  const topics = (await Promise.all(sources.map(({ source }) => leaders.sourceTopics(source)))).flat();
  return topics.length > 0 ? topics : BUILT_IN_TOPICS.map((name) => ({ name }));
}
