// The reading side: subscribers on the built client, and what they are compared with.
import { Agent, get } from "node:https";
import { createInterface } from "node:readline";
import { AckPolicy, type ConsumerMessages, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats, type NatsConnection } from "@nats-io/transport-node";
import { connect } from "contractbus/client";
import type { KubeAccess } from "../../../internal/local-servers/kube-admin.ts";
import { offer } from "../child.ts";
import { type Holding, hold } from "../holding.ts";

/** How long each write took to arrive, in milliseconds, by the stamp that it carries. */
const delays = new Map<string, number>();

function arrived(event: { status?: { message?: string } } | undefined): void {
  const stamp = event?.status?.message ?? "";
  if (/^\d+$/.test(stamp)) delays.set(stamp, Number(process.hrtime.bigint() - BigInt(stamp)) / 1e6);
}

/** A consumer with no acknowledgements and a callback, which is the client library's fastest way to read. */
async function consume(
  nats: NatsConnection,
  filter: string,
  receive: (data: never) => void,
): Promise<ConsumerMessages> {
  const config = { filter_subject: filter, ack_policy: AckPolicy.None, mem_storage: true };
  const info = await (await jetstreamManager(nats, { checkAPI: false })).consumers.add("CONTRACTBUS", config);
  return jetstream(nats)
    .consumers.getConsumerFromInfo(info)
    .consume({ max_messages: 2_048, callback: (message) => receive(message.json<{ data: never }>().data) });
}

offer({
  async clientReplay(servers: string, workspace: string) {
    const bus = await connect({ servers });
    const startedAt = performance.now();
    const { events } = workspace.includes("*") ? bus.workspaces(workspace) : bus.workspace(workspace);
    const holding: Holding = {};
    await events.observe((change) => hold(holding, change)).synced;
    const ms = performance.now() - startedAt;
    await bus.close();
    return { ms, holding };
  },

  /** It is told how many records to wait for, where the client must find that out. */
  async bareReplay(servers: string, filter: string, expected: number) {
    const nats = await connectNats({ servers });
    const startedAt = performance.now();
    let records = 0;
    await new Promise<void>((done) => void consume(nats, filter, () => ++records === expected && done()));
    const ms = performance.now() - startedAt;
    await nats.close();
    return { ms, records };
  },

  async followClient(servers: string, workspace: string) {
    const { events } = (await connect({ servers })).workspace(workspace);
    await events.observe((change) => arrived(change.gone || change.truncated ? undefined : change.event)).synced;
  },

  async followStream(servers: string, filter: string) {
    await consume(await connectNats({ servers }), filter, ({ event }) => arrived(event));
  },

  followWatch({ url, ca, token }: KubeAccess, path: string) {
    const options = { agent: new Agent({ ca }), headers: { authorization: `Bearer ${token}` } };
    let version = "";
    const take = (line: string): void => {
      const { object } = JSON.parse(line);
      arrived(object);
      version = object.metadata.resourceVersion ?? "";
    };
    // A busy API server ends a watch that falls a few events behind.
    const watch = (opened?: () => void): void =>
      void get(`${url}${path}?watch=true&resourceVersion=${version}`, options, (response) => {
        createInterface(response)
          .on("line", take)
          .on("close", () => watch());
        opened?.();
      });
    return new Promise<void>(watch);
  },

  delays: (stamps: string[]) => stamps.flatMap((stamp) => delays.get(stamp) ?? []),
});
