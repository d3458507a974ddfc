// The words for why a name has a record, or has none.
import type { Explanation } from "../../api/operations.ts";
import { STALE_ADVICE } from "../../api/status.ts";
import { type GroupStanding, standingTexts } from "./groups.ts";
import { type Row, type Span, styled } from "./spans.ts";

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

export type UnknownWorkspace = NonNullable<Explanation["unknownWorkspace"]>;

const CAUSES: Readonly<Record<UnknownWorkspace, string>> = {
  unbound: "does not exist, or does not bind the export",
  empty: "does not exist, or holds nothing that the bus serves",
};

export function unknownWorkspaceText(workspace: string, cause: UnknownWorkspace): string {
  return `no such workspace is known: ${JSON.stringify(workspace)} ${CAUSES[cause]}; check its name`;
}

/** Each row is a label and a text. `groups` is undefined if they cannot be known. */
export function explanationRows(
  workspace: string,
  topic: string,
  explanation: Explanation,
  groups: readonly GroupStanding[] | undefined,
): Row[] {
  return [
    ...busRows(workspace, topic, explanation),
    ...streamRows(explanation),
    ...groupRows(workspace, groups, explanation),
  ];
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
