import { randomBytes } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createInbox, headers } from "@nats-io/transport-node";
import { type Link, permissionViolation } from "../connection/link.ts";
import { SWEEP_HEADER } from "../integrity/removals.ts";

/** Not JSON, so that the JetStream API turns down any call that takes a body. */
const UNUSABLE_BODY = "contractbus doctor";

/**
 * Each thing that a bus does and that this connection may not, such as `publish contractbus.replicas`.
 * NATS has no way to ask, so each is tried in a form that can have no effect: an API call that cannot be parsed, on a
 * consumer that does not exist, or a write that expects another stream.
 */
export async function deniedToBus(link: Link, inboxPrefix: string | undefined, writes: boolean): Promise<string[]> {
  const { subjects } = link;
  const { bus, stream, leaseBucket } = subjects;
  const nobody = randomName();
  const publishes = [
    `${bus}.state.${nobody}`,
    subjects.epoch,
    subjects.replicas,
    subjects.written,
    `${link.jsDomain === undefined ? "" : link.api("")}$KV.${leaseBucket}.source.${nobody}`,
    `_INBOX.${nobody}`,
    ...["CREATE", "INFO", "MSG.GET", "MSG.DELETE"].map((call) => link.api(`STREAM.${call}.${stream}`)),
    ...["CREATE", "INFO", "MSG.GET"].map((call) => link.api(`STREAM.${call}.KV_${leaseBucket}`)),
    ...["INFO", "MSG.NEXT", "DELETE"].map((call) => link.api(`CONSUMER.${call}.${stream}.${nobody}`)),
    link.api(`CONSUMER.CREATE.${stream}.${nobody}.${bus}.state.${nobody}`),
    link.api(`CONSUMER.LIST.${stream}`),
  ];
  const subscribes = [
    `${createInbox(inboxPrefix)}.*`,
    subjects.watch(),
    subjects.sourceWatch(),
    subjects.status(),
    subjects.explain(),
    subjects.sourceStatus(),
    subjects.sourceReport(),
    subjects.replicas,
    subjects.written,
    ...(writes ? [subjects.command()] : []),
  ];

  return denied(link, publishes, subscribes);
}

/** Whether this connection may answer a requester in another account. The permissions of 0.1.0 do not allow that. */
export async function mayAnswerOtherAccounts(link: Link): Promise<boolean> {
  return (await denied(link, [`_R_.${randomName()}`], [])).length === 0;
}

function randomName(): string {
  return randomBytes(16).toString("hex");
}

async function denied(link: Link, publishes: readonly string[], subscribes: readonly string[]): Promise<string[]> {
  const { connection } = link;
  const denials = new Set<string>();
  void (async () => {
    for await (const status of connection.status()) {
      const violation = status.type === "error" ? permissionViolation(status.error) : undefined;
      if (!violation) continue;
      const verb = violation.operation === "publish" ? "publish" : "subscribe to";
      denials.add(`${verb} ${violation.subject.replace(/\b(\w{32}|\w{22})\b/g, "*")}`);
    }
  })();

  const harmless = headers();
  harmless.set("Nats-Expected-Stream", randomName());
  harmless.set(SWEEP_HEADER, "true");
  for (const subject of publishes) connection.publish(subject, UNUSABLE_BODY, { headers: harmless });
  for (const subject of subscribes) connection.subscribe(subject, { callback: () => {} }).unsubscribe();
  await connection.flush();
  await nextTurn();
  return [...denials];
}
