import type { Command } from "commander";
import { ContractBusError, UsageError } from "../../../api/errors.ts";
import { explanationSchema } from "../../../api/operations.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { checkWorkspaceName, isRecordName } from "../../../api/subjects.ts";
import { isBuiltIn } from "../../../api/topics.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { askLeader } from "../../../internal/nats/connection/ask-leader.ts";
import { remoteTopics } from "../../../internal/nats/subscribe/topics.ts";
import { readFlags } from "../../settings/read.ts";
import { explanationRows } from "../../tables/explanation.ts";
import { addFlags, addNatsFlags, JSON_FLAG, TOPIC_FLAG } from "../flags.ts";
import { standingsOf } from "../group-standings.ts";
import { withLink } from "../link.ts";
import { printTable } from "../output/table.ts";
import { printJson } from "../output/terminal.ts";
import { checkTopic } from "../unknown-topic.ts";

const FLAGS = { ...TOPIC_FLAG, ...JSON_FLAG };

const NAME_RULE = "an object's name is lower-case letters, digits, hyphens and dots";
const ANY_NAME_RULE = "an object's name has no / or %, and is at most 1,024 characters long once encoded";

export function define(command: Command): void {
  command.argument("<WORKSPACE>", "one workspace's name").argument("<NAME>", "the object's name");
  addNatsFlags(addFlags(command, FLAGS)).action(async (workspace: string, name: string) => {
    const { topic = "events", json } = readFlags(FLAGS, command.opts());
    if (isGlob(checkWorkspaceName(workspace))) throw new UsageError("explain takes one workspace's name, not a glob");
    if (!isRecordName(topic, name)) throw new UsageError(isBuiltIn(topic) ? NAME_RULE : ANY_NAME_RULE);
    await withLink(command, async (link) => {
      await checkTopic(topic, () => remoteTopics(link, workspace));
      const subject = link.subjects.explain(workspace, topic);
      const explanation = await askLeader(link, subject, explanationSchema, { body: { name } });
      if (!explanation) throw new ContractBusError(STALE_ADVICE.unanswered);
      const groups = await standingsOf(link, { workspace, topic, name }, explanation.messages);
      if (json) printJson({ workspace, topic, name, ...explanation, groups });
      else printTable(explanationRows(workspace, topic, explanation, groups));
    });
  });
}
