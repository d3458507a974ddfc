import { ContractBusError } from "../../api/errors.ts";
import { type Claim, claimsOverlap } from "../../api/workspaces.ts";
import { childController } from "../../internal/async/index.ts";
import { deniedToBus, mayAnswerOtherAccounts } from "../../internal/nats/admin/permission-probe.ts";
import { type Link, natsProblem } from "../../internal/nats/connection/link.ts";
import { listen } from "../../internal/nats/connection/messages.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { checkServerOf } from "../../internal/nats/connection/server-version.ts";
import { checkCluster } from "../../internal/nats/election/cluster-identity.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { findStream } from "../../internal/nats/stream/stream.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { type BusOptions, DEFAULTS } from "../settings/options.ts";
import type { Finding, Findings } from "./findings.ts";
import { examineJetStream } from "./jetstream.ts";

/** A process holds at most about this many NATS subscriptions, while it leads its sources and scans the stream. */
const SUBSCRIPTIONS = { ofProcess: 16, ofSource: 8, ofWrites: 10 };

const NO_OTHER_ACCOUNTS =
  "may not publish on _R_.>, so a tenant in another NATS account would get no answer: " +
  "print this user's grants again, with `contractbus permissions --serve`";

/** A source, and its cluster's identity if that could be learnt. */
export interface ExaminedSource {
  readonly name: string;
  readonly claim: Claim;
  readonly cluster: string | undefined;
  readonly findings: readonly Finding[];
}

/** Stops at the first failure that would make the later checks fail too. */
export async function examineNats(
  options: BusOptions,
  sources: readonly ExaminedSource[],
  findings: Findings,
): Promise<void> {
  const { nats = {}, streamReplicas = DEFAULTS.streamReplicas, allowWrites = false } = options;
  const link = await findings.attempt("connection", () => openConnection(nats, new Telemetry().log));
  if (!link) return;
  try {
    const { connection, subjects } = link;
    findings.add("ok", "connection", connection.getServer());
    const isFit = await findings.check("server", () => {
      checkServerOf(link, streamReplicas);
      return `nats-server ${connection.info?.version}`;
    });
    const isPermitted = await findings.check("permissions", async () => {
      const denied = await deniedToBus(link, nats.inboxPrefix, allowWrites);
      if (denied.length === 0) return `all that the bus ${subjects.bus} needs`;
      const some = denied.slice(0, 4).join(", ") + (denied.length > 4 ? ` and ${denied.length - 4} more` : "");
      throw new ContractBusError(
        `may not ${some}: give this user the bus's grants, and its --inbox-prefix, from \`contractbus permissions\``,
      );
    });
    if (!isFit || !isPermitted) return;
    if (!(await mayAnswerOtherAccounts(link))) findings.add("warning", "accounts", NO_OTHER_ACCOUNTS);
    const { ofProcess, ofSource, ofWrites } = SUBSCRIPTIONS;
    const needed = ofProcess + ofSource * sources.length + (allowWrites ? ofWrites : 0);
    if (!(await findings.check("subscriptions", () => trySubscriptions(link, needed)))) return;

    const stream = await findings.attempt("JetStream", async () => (await findStream(link)) ?? "absent");
    if (!stream) return;
    findings.add("ok", "JetStream", "on for this account");
    const { streamStorage: storage = DEFAULTS.streamStorage, streamMaxBytes: maxBytes } = options;
    const settings = { replicas: streamReplicas, storage, maxBytes };
    await examineJetStream(link, stream === "absent" ? undefined : stream, settings, findings);
    if (sources.length > 0) await findings.check("names", () => checkNames(link, sources));
  } finally {
    await link.close();
  }
}

async function trySubscriptions(link: Link, count: number): Promise<string> {
  const ending = childController();
  let refusal: Error | undefined;
  const refused = (error: Error): void => {
    refusal ??= error;
  };
  for (let opened = 0; opened < count; opened++) listen(link, link.newInbox(), ending.signal, () => {}, refused);
  await link.connection.flush().finally(() => ending.abort());
  if (refusal) throw new ContractBusError(`a leader needs up to ${count}, but ${natsProblem(refusal)}`);
  return `the connection may have the ${count} that a leader needs`;
}

async function checkNames(link: Link, sources: readonly ExaminedSource[]): Promise<string> {
  const leases = await new LeaseBucket(link).list();
  for (const { name, claim, cluster } of sources) {
    const own = leases.find(({ source }) => source === name);
    if (cluster !== undefined) checkCluster(name, cluster, [own?.cluster]);
    const rival = leases.find((lease) => lease !== own && claimsOverlap(claim, lease.claim));
    if (!rival) continue;
    throw new ContractBusError(
      `${name} and the bus's source ${rival.source} could claim the same workspace: give it another alias, ` +
        "or remove the other with `contractbus forget`",
    );
  }
  return "no other cluster on this bus has these sources' names";
}
