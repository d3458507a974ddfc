import type { Command } from "commander";
import { ContractBusError, UsageError } from "../../../api/errors.ts";
import { type Explanation, explanationSchema } from "../../../api/operations.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { checkWorkspaceName, isRecordName } from "../../../api/subjects.ts";
import { isBuiltIn } from "../../../api/topics.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { askLeader } from "../../../internal/nats/connection/ask-leader.ts";
import { remoteTopics } from "../../../internal/nats/subscribe/topics.ts";
import { readFlags } from "../../settings/read.ts";
import { type Row, type Span, styled } from "../../tables/spans.ts";
import { addFlags, addNatsFlags, JSON_FLAG, TOPIC_FLAG } from "../flags.ts";
import { type GroupStanding, standingsOf, standingTexts } from "../group-standings.ts";
import { withLink } from "../link.ts";
import { printTable } from "../output/table.ts";
import { printJson } from "../output/terminal.ts";
import { checkTopic } from "../unknown-topic.ts";
import { unknownWorkspaceText } from "../unknown-workspace.ts";

const FLAGS = { ...TOPIC_FLAG, ...JSON_FLAG };

const NAME_RULE = "an object's name is lower-case letters, digits, hyphens and dots";
const ANY_NAME_RULE = "an object's name has no / or %, and is at most 1,024 characters long once encoded";

type Message = Explanation["messages"][number];

const FORMS: Readonly<Record<Message["form"], string>> = {
  whole: "the whole record",
  truncated: "truncated: the record is larger than the NATS server's max_payload",
  gone: "a gone: the object was deleted, or left the topic",
  moved: "a gone: the event moved to another contract",
  foreign: "written by someone other than the bus",
};

const EXCLUSIONS = new Map([
  ["not-ready", "no pod of that name is ready and matches the selector"],
  ["ambiguous-pod", "two ready pods have that name"],
  ["no-metadata", "its pod is ready, but has written no DynamoWorkerMetadata"],
  ["stale-owner", "its DynamoWorkerMetadata is not owned by the pod that is ready now"],
  ["spare-master", "another Mooncake master was chosen"],
  ["where", "the topic's `where` is false for it"],
]);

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
      else
        printTable([
          ...busRows(workspace, topic, explanation),
          ...streamRows(explanation),
          ...groupRows(workspace, groups, explanation),
        ]);
    });
  });
}

function busRows(workspace: string, topic: string, explanation: Explanation): Row[] {
  const { state, records, unreadable, excluded, contract, withheld, quota, unknownWorkspace } = explanation;
  const rows = [
    row(
      "Topic",
      state === "synced"
        ? `${topic} is synced`
        : warning(`${topic} is stale (${state}): ${quota?.problem ?? STALE_ADVICE[state]}`),
    ),
    ...records.map(({ uid, isStored }) =>
      row(
        "Object",
        isStored ? `seen, and stored; uid ${uid}` : warning(`seen, but its latest state is not stored yet; uid ${uid}`),
      ),
    ),
    ...unreadable.map(({ uid, problem }) => row("Unreadable", styled("red", `${problem}; uid ${uid}`))),
    ...excluded.map((reason) => row("Left out", warning(EXCLUSIONS.get(reason) ?? reason))),
  ];
  if (rows.length === 1) {
    rows.push(
      row("Object", warning(state === "synced" ? "not seen: the workspace has none of that name" : "not seen so far")),
    );
  }
  if (quota) rows.push(row("Usage", `${quota.records} records, ${quota.bytes} bytes`));
  if (unknownWorkspace) rows.push(row("Workspace", warning(unknownWorkspaceText(workspace, unknownWorkspace))));
  if (contract) rows.push(row("Contract", contractText(contract)));
  for (const join of explanation.joins ?? []) rows.push(row("Join", joinText(join)));
  if (withheld)
    rows.push(row("Withheld", warning(`${withheld.join(", ")}; --contract-fields adds a path to the allow-list`)));
  return rows;
}

function contractText({ name, exists, problem }: NonNullable<Explanation["contract"]>): Span {
  if (name === "") return warning("the event names none");
  if (problem !== undefined)
    return styled("red", `${name} is unreadable, so an older or bare form is joined: ${problem}`);
  return exists ? `${name}, joined` : warning(`${name} does not exist in this workspace`);
}

function joinText({ join, name, exists }: NonNullable<Explanation["joins"]>[number]): Span {
  if (name === undefined) return `${join}: the object refers to none`;
  return exists
    ? `${join}: ${name}, joined`
    : warning(`${join}: ${name} does not exist, or is not the one that is meant`);
}

function streamRows({ messages, withheld }: Explanation): Row[] {
  const forms = withheld ? { ...FORMS, whole: "the record, without the withheld paths" } : FORMS;
  if (messages.length === 0) return [row("Stream", "no message")];
  return messages.flatMap(({ subject, sequence, time, form }) => [
    row("Subject", subject),
    row("Message", `sequence ${sequence}, stored ${time}: ${forms[form]}`),
  ]);
}

function groupRows(workspace: string, groups: readonly GroupStanding[] | undefined, { messages }: Explanation): Row[] {
  if (messages.length === 0) return [];
  if (!groups)
    return [row("Groups", styled("dim", "not shown: this user may not ask the leader for them, or it did not tell"))];
  if (groups.length === 0) return [row("Groups", "none follows it")];
  return groups.flatMap((group) =>
    standingTexts(group, workspace).map((text, index) => row(index === 0 ? "Group" : "", text)),
  );
}

function row(label: string, text: Span): Row {
  return [styled("bold", label), text];
}

function warning(text: string): Span {
  return styled("yellow", text);
}
