import type { StreamInfo } from "@nats-io/jetstream";
import { ContractBusError } from "../../../api/errors.ts";
import { type Claim, claimsOverlap } from "../../../api/workspaces.ts";
import { openConnection } from "../../../internal/nats/connection.ts";
import { LeaseBucket } from "../../../internal/nats/lease-bucket.ts";
import type { Link } from "../../../internal/nats/link.ts";
import { deniedToBus } from "../../../internal/nats/permission-probe.ts";
import { checkServer } from "../../../internal/nats/server-version.ts";
import { findStream, streamMisfits } from "../../../internal/nats/stream.ts";
import { checkCluster } from "../../../internal/nats/term.ts";
import { Telemetry } from "../../../internal/runtime/telemetry.ts";
import { DEFAULTS } from "../defaults.ts";
import type { BusOptions } from "../options.ts";
import type { Findings } from "./findings.ts";

/** A source, and its cluster's identity if that could be learnt. */
export interface Claimant {
  readonly name: string;
  readonly claim: Claim;
  readonly cluster: string | undefined;
}

/** Stops at the first failure that would make the later checks fail too. */
export async function examineNats(
  options: BusOptions,
  claimants: readonly Claimant[],
  findings: Findings,
): Promise<void> {
  const { nats = {}, streamReplicas = DEFAULTS.streamReplicas, allowWrites = false } = options;
  const link = await findings.attempt("connection", () => openConnection(nats, new Telemetry().log));
  if (!link) return;
  try {
    const { connection, subjects } = link;
    findings.add("ok", "connection", connection.getServer());
    const isFit = await findings.check("server", () => {
      checkServer(connection.info, streamReplicas);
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

    const stream = await findings.attempt("JetStream", async () => (await findStream(link)) ?? "absent");
    if (!stream) return;
    findings.add("ok", "JetStream", "on for this account");
    await findings.check("stream", () => (stream === "absent" ? checkRoom(link, options) : checkStream(link, stream)));
    if (claimants.length > 0) await findings.check("names", () => checkNames(link, claimants));
  } finally {
    await link.close();
  }
}

function checkStream({ connection, subjects }: Link, { config, state }: StreamInfo): string {
  checkServer(connection.info, config.num_replicas);
  const problems = streamMisfits(config, subjects);
  if (problems.length > 0) {
    throw new ContractBusError(
      `${config.name} does not fit: ${problems.join("; ")}. Correct or delete it, or choose another name with --bus`,
    );
  }
  const isAt = (used: number, limit: number): boolean => limit > 0 && used >= limit * 0.95;
  if (isAt(state.messages, config.max_msgs) || isAt(state.bytes, config.max_bytes)) {
    throw new ContractBusError(`${config.name} is full, or nearly: raise its max_msgs or max_bytes`);
  }
  return `${config.name} fits, and holds ${state.messages} message${state.messages === 1 ? "" : "s"}`;
}

/** Listing streams by subject is no right that the bus needs, so a refusal shows nothing. */
async function checkRoom(link: Link, { streamStorage = DEFAULTS.streamStorage }: BusOptions): Promise<string> {
  const { stream, allState, epoch } = link.subjects;
  const manager = await link.manager;
  for (const subject of [allState, epoch]) {
    const rival = await manager.streams.find(subject).catch(() => undefined);
    if (rival) throw new ContractBusError(`the stream ${rival} holds ${subject}: delete it, or choose another --bus`);
  }
  const { limits, streams = 0 } = (await manager.getAccountInfo().catch(() => undefined)) ?? {};
  if (limits && limits.max_streams > 0 && limits.max_streams - streams < 2) {
    throw new ContractBusError("the account has no room for the bus's two streams: raise its max_streams");
  }
  if (limits?.max_bytes_required) {
    throw new ContractBusError(
      `the account requires max_bytes of each stream: lift that, or create ${stream} yourself`,
    );
  }
  return `${stream} does not exist yet; serve creates it, in ${streamStorage} storage`;
}

async function checkNames(link: Link, claimants: readonly Claimant[]): Promise<string> {
  const leases = await new LeaseBucket(link).list();
  for (const { name, claim, cluster } of claimants) {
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
