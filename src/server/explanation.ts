import { isGoneDigest, MOVED_DIGEST } from "../../api/messages.ts";
import type { Explanation } from "../../api/operations.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import type { Subjects } from "../../api/subjects.ts";
import { isBuiltIn } from "../../api/topics.ts";
import { locate } from "../../internal/kube/kcp/workspace-names.ts";
import type { KubeSource } from "../../internal/kube/kube-source.ts";
import { FOREIGN_DIGEST } from "../../internal/nats/integrity/ledger.ts";
import { isTruncatedDigest } from "../../internal/nats/publish/encoder.ts";
import type { Term } from "../../internal/nats/publish/term.ts";
import type { JoinedReference } from "../../internal/runtime/projection.ts";
import type { StateRecord } from "../../internal/runtime/records.ts";
import type { WorkspaceState } from "../../internal/runtime/workspace-state.ts";
import type { HeldContract } from "../../internal/topics/contracts/contracts.ts";

const REFERENCES_PER_JOIN = 10;

interface Question {
  readonly workspace: string;
  readonly topic: string;
  readonly name: string;
}

/** Follows one object through what the leader holds and what it has stored. It changes nothing. */
export async function explanationOf(
  term: Pick<Term, "served" | "ledger" | "status">,
  subjects: Subjects,
  { workspace, topic, name }: Question,
): Promise<Explanation> {
  const { ledger, served } = term;
  const held = served.states?.get(topic)?.workspace(workspace);
  const records = [...(held?.candidates({ topic, workspace, name }) ?? [])];
  const messages = ledger
    .idsNamed(topic, name)
    .flatMap((id) => ledger.messages(topic, workspace, id))
    .sort((a, b) => a.sequence - b.sequence);
  const rejections = (held?.rejectionsOf(name) ?? []).filter(({ input }) => topic !== "events" || input === "events");
  const { state, detail = "", isQuota } = term.status(topic, workspace);
  const contract = topic === "events" && held && records[0] ? contractOf(records[0], held) : undefined;
  return {
    state,
    records: records.map((record) => ({
      subject: subjects.state(record),
      uid: record.uid,
      isStored: ledger.find(record)?.record === record,
    })),
    messages: messages.map((stored) => ({
      subject: subjects.state(stored),
      sequence: stored.sequence,
      time: new Date(stored.storedAt).toISOString(),
      form: formOf(stored.digest),
    })),
    unreadable: rejections.map(({ input, uid, problem }) => ({ input, uid, problem })),
    excluded: [...(held?.exclusions ?? [])].flatMap(([candidate, reason]) => (candidate === name ? [reason] : [])),
    contract,
    joins: isBuiltIn(topic) ? undefined : firstFewOf(held?.referencesOf(name) ?? []),
    withheld: withheldOf(held, topic === "contracts" ? name : contract?.name),
    quota: isQuota && served.quota && { problem: detail, ...served.quota.usageOf(workspace) },
    unknownWorkspace: state === "synced" ? await whyUnknown(served, workspace) : undefined,
  };
}

/** A reference is free text, and a join may have a thousand, which could make the answer too large to send. */
function firstFewOf(references: readonly JoinedReference[]): Explanation["joins"] {
  const counts = new Map<string, number>();
  const isAmongFirst = ({ join }: JoinedReference): boolean =>
    (counts.set(join, (counts.get(join) ?? 0) + 1).get(join) ?? 0) <= REFERENCES_PER_JOIN;
  const missingFirst = references.toSorted((a, b) => Number(a.exists) - Number(b.exists));
  const shown = new Set(missingFirst.filter(isAmongFirst));
  return references.filter((each) => shown.has(each)).map((each) => ({ ...each, name: each.name?.slice(0, 254) }));
}

function withheldOf(held: WorkspaceState | undefined, contractName = ""): string[] | undefined {
  const { withheld = [] } = (held?.heldOf("contracts", contractName) as HeldContract | undefined) ?? {};
  return withheld.length > 0 ? withheld.toSorted() : undefined;
}

/** The bus may not read namespaces, so it cannot tell an empty one from one that does not exist. */
async function whyUnknown(served: Term["served"], workspace: string): Promise<Explanation["unknownWorkspace"]> {
  if ([...(served.states?.values() ?? [])].some((topic) => topic.workspace(workspace))) return undefined;
  const source = served.source as KubeSource;
  if (source.claim.kind === "kubernetes") return workspace === source.name ? undefined : "empty";
  const isUnbound = await source.collection(workspace, CONTRACT_EVENTS).then(
    (collection) => collection === undefined,
    () => false,
  );
  if (isUnbound) return "unbound";
  return locate(workspace, "cluster") ? undefined : "empty";
}

function formOf(digest: string): Explanation["messages"][number]["form"] {
  if (digest === FOREIGN_DIGEST) return "foreign";
  if (isGoneDigest(digest)) return digest === MOVED_DIGEST ? "moved" : "gone";
  return isTruncatedDigest(digest) ? "truncated" : "whole";
}

function contractOf({ fields }: StateRecord, held: WorkspaceState): Explanation["contract"] {
  // Anything longer is no object's name, and could make the answer too large to send.
  const name = String(JSON.parse(String(fields.contractName ?? '""'))).slice(0, 254);
  return { name, exists: fields.contract !== "null", problem: held.rejectionOf("contracts", name)?.problem };
}
