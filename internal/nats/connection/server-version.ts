import type { ServerInfo } from "@nats-io/transport-node";
import { UsageError } from "../../../api/errors.ts";
import type { Link } from "./link.ts";

/** `fixedIn` is the first version that is safe again. */
const UNSAFE = [
  { from: "0.0.0", fixedIn: "2.9.21", replicatedOnly: true, fault: "two writers can both win a compare-and-set" },
  { from: "0.0.0", fixedIn: "2.9.10", replicatedOnly: false, fault: "pull consumers lack what subscribers need" },
  { from: "2.10.20", fixedIn: "2.10.23", replicatedOnly: true, fault: "a crash can lose a whole stream" },
];

/** Checks the connected server, unless the stream is in another domain. JetStream does not give that domain's version. */
export function checkServerOf({ connection, isInDomain }: Link, replicas: number): void {
  if (isInDomain) checkServer(connection.info, replicas);
}

/** Throws a UsageError that names what is needed. */
export function checkServer(server: ServerInfo | undefined, replicas: number): void {
  if (!server) return;
  const { version, jetstream, cluster } = server;
  if (!jetstream && !cluster) throw new UsageError("this nats-server has JetStream off: start it with -js");
  for (const { from, fixedIn, replicatedOnly, fault } of UNSAFE) {
    if ((replicatedOnly && replicas <= 1) || isBefore(version, from) || !isBefore(version, fixedIn)) continue;
    const use = replicatedOnly ? ` with ${replicas} replicas` : "";
    throw new UsageError(`nats-server ${version} is not safe${use}, since ${fault}: upgrade to ${fixedIn} or later`);
  }
  if (replicas > 1 && !cluster) {
    throw new UsageError(`${replicas} stream replicas need a NATS cluster, and this server stands alone: use 1`);
  }
}

/**
 * About how long a new consumer holds up a stream of so many messages. nats-server 2.9 looks at each message for it. It
 * takes no write meanwhile, and reads nothing else from the connection of a writer that waits.
 */
export function scanMsOf({ connection }: Link, messages: number): number {
  return isBefore(connection.info?.version ?? "", "2.10.0") ? messages * 0.0015 : 0;
}

function isBefore(version: string, other: string): boolean {
  return version.localeCompare(other, "en", { numeric: true }) < 0;
}
