import { StaleError } from "../../../api/errors.ts";
import { type TopicInfo, topicsReplySchema } from "../../../api/operations.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import type { Glob } from "../../../api/workspaces.ts";
import { mergeTopics } from "../../runtime/topic-info.ts";
import { askLeader } from "../connection/ask-leader.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";

/** Asks the leader of each source that the workspace is in. Throws a StaleError unless all of them answer. */
export async function remoteTopics(link: Link, workspace: string | Glob): Promise<TopicInfo[]> {
  try {
    const subjects = await subjectsFor(link, workspace);
    const replies = await Promise.all(subjects.map((subject) => askLeader(link, subject, topicsReplySchema)));
    const lists = replies.flatMap((reply) => reply ?? []);
    if (lists.length > 0 && lists.length === replies.length) return mergeTopics(lists.flatMap(({ topics }) => topics));
  } catch (error) {
    const reason = permissionViolation(error) ? "forbidden" : "unanswered";
    throw new StaleError(reason, `cannot list the topics (${reason}): ${natsProblem(error)}`);
  }
  throw new StaleError("unanswered", `cannot list the topics (unanswered): ${STALE_ADVICE.unanswered}`);
}

async function subjectsFor(link: Link, workspace: string | Glob): Promise<string[]> {
  if (typeof workspace === "string") return [link.subjects.topics(workspace)];
  const leases = await new LeaseBucket(link).list();
  return leases.filter(({ claim }) => workspace.reaches(claim)).map(({ source }) => link.subjects.sourceTopics(source));
}
