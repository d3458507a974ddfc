import { openConnection } from "../../internal/nats/connection/open.ts";
import { listGroups } from "../../internal/nats/groups/admin.ts";
import { metadataOf } from "../../internal/nats/groups/metadata.ts";
import { listConsumers } from "../../internal/nats/stream/consumer-list.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { closedAfter, eventually } from "../support/index.ts";

/** The groups of a server, as an operator sees them. */
export async function groupsOn(nats, login = {}) {
  const link = closedAfter(await openConnection({ servers: nats.url, ...login }, new Telemetry().log));
  const named = async (name: string) => (await listGroups(link)).find(({ group }) => group === name);
  const consumers = async (name: string) =>
    (await listConsumers(link)).consumers.filter((info) => metadataOf(info)?.group === name);
  const idle = (name: string) =>
    eventually(async () => {
      const { pending, unacknowledged } = await named(name);
      return pending + unacknowledged === 0;
    });
  return { link, named, consumers, idle };
}
