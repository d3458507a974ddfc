import { isGoneDigest, MOVED_DIGEST } from "../../api/messages.ts";
import type { Explanation } from "../../api/operations.ts";
import type { Subjects } from "../../api/subjects.ts";
import { TOPIC_FORMATS, type TopicName } from "../../api/topics.ts";
import { isTruncatedDigest } from "../../internal/nats/encoder.ts";
import { FOREIGN_DIGEST } from "../../internal/nats/ledger.ts";
import type { Term } from "../../internal/nats/term.ts";
import type { StateRecord } from "../../internal/runtime/records.ts";
import type { WorkspaceState } from "../../internal/runtime/workspace-state.ts";

interface Question {
  readonly workspace: string;
  readonly topic: TopicName;
  readonly name: string;
}

/** Follows one object through what the leader holds and what it has stored. It makes no request, and changes nothing. */
export function explanationOf(term: Term, subjects: Subjects, { workspace, topic, name }: Question): Explanation {
  const { ledger, served } = term;
  const held = served.states?.get(topic)?.workspace(workspace);
  // Where the kind is part of a record's identity, several records may share a name.
  const ids = TOPIC_FORMATS[topic].group?.identifies
    ? [...new Set([...(held?.records.keys() ?? []), ...ledger.ids(topic, workspace)])].filter((id) =>
        id.endsWith(`/${name}`),
      )
    : [name];
  const records = ids.flatMap((id) => held?.records.get(id) ?? []);
  const copies = ids.flatMap((id) => ledger.copies(topic, workspace, id)).sort((a, b) => a.sequence - b.sequence);
  const rejections = (held?.rejections ?? []).filter(
    (rejection) => rejection.name === name && (topic !== "events" || rejection.input === "events"),
  );
  return {
    state: term.standing(topic, workspace).state,
    records: records.map((record) => ({
      subject: subjects.state(record),
      uid: record.uid,
      isStored: ledger.find(record)?.record === record,
    })),
    messages: copies.map((copy) => ({
      subject: subjects.state(copy),
      sequence: copy.sequence,
      time: new Date(copy.storedAt).toISOString(),
      form: formOf(copy.digest),
    })),
    unreadable: rejections.map(({ input, uid, problem }) => ({ input, uid, problem })),
    excluded: [...(held?.exclusions ?? [])].flatMap(([candidate, reason]) => (candidate === name ? [reason] : [])),
    contract: topic === "events" && held && records[0] ? contractOf(records[0], held) : undefined,
  };
}

function formOf(digest: string): Explanation["messages"][number]["form"] {
  if (digest === FOREIGN_DIGEST) return "foreign";
  if (isGoneDigest(digest)) return digest === MOVED_DIGEST ? "moved" : "gone";
  return isTruncatedDigest(digest) ? "truncated" : "whole";
}

function contractOf({ fields }: StateRecord, held: WorkspaceState): Explanation["contract"] {
  // Anything longer is no object's name, and could make the answer too large to send.
  const name = String(JSON.parse(fields.contractName ?? '""')).slice(0, 254);
  return { name, exists: fields.contract !== "null", problem: held.rejectionOf("contracts", name)?.problem };
}
