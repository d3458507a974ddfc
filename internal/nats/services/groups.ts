// What the leader does with the body that a group's member may put in a status request.
import type { Msg } from "@nats-io/transport-node";
import { readJson } from "../../../api/check.ts";
import { MAX_GLOB_MATCHES, MAX_STATUS_REQUEST_BYTES, statusRequestSchema } from "../../../api/status.ts";
import { lastToken } from "../../../api/subjects.ts";
import { isTopicName } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices } from "../../async/index.ts";
import type { Term } from "../publish/term.ts";

export type GroupFacts = Pick<Term, "ledger" | "receipts">;

/**
 * Keeps the request's receipt, and resolves with the matches of its glob. `workspace` is the one that the subject names.
 * A glob is ignored there, since its matches would tell a tenant of other workspaces.
 */
export async function hearMember(
  { ledger, receipts }: GroupFacts,
  request: Msg,
  workspace: string | undefined,
): Promise<string[] | undefined> {
  const topic = lastToken(request.subject);
  const { length } = request.data;
  if (length === 0 || length > MAX_STATUS_REQUEST_BYTES || !isTopicName(topic)) return undefined;
  const { receipt, glob } = readJson(statusRequestSchema, request.string()) ?? {};
  if (receipt) receipts.add(workspace, receipt);
  return glob === undefined || workspace !== undefined ? undefined : matchesOf(glob, ledger.workspaces(topic));
}

async function matchesOf(pattern: string, workspaces: Iterable<string>): Promise<string[]> {
  const glob = new Glob(pattern);
  // The text before the first star and after the last rules out most names at far less cost than the glob does.
  const literals = pattern.split("*");
  const [prefix = "", suffix = ""] = [literals[0], literals.at(-1)];
  const matches = new Set<string>();
  await eachInSlices(workspaces, (name) => {
    if (matches.size > MAX_GLOB_MATCHES || !name.startsWith(prefix) || !name.endsWith(suffix)) return;
    if (glob.matches(name)) matches.add(name);
  });
  return [...matches];
}
