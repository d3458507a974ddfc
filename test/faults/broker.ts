import { cp, rm } from "node:fs/promises";
import { JetStreamApiCodes, JetStreamApiError, type JetStreamManager, jetstreamManager } from "@nats-io/jetstream";
import { connect, type NatsConnection } from "@nats-io/transport-node";
import { Subjects } from "../../api/subjects.ts";
import { type LocalNatsServer, startNatsServer } from "../../internal/local-servers/nats-server.ts";
import { readStatusPage } from "../../internal/local-servers/server-process.ts";
import { startNatsCluster } from "../support/nats-cluster.ts";
import { type History, now } from "./history.ts";
import { patiently } from "./patiently.ts";

export const subjects = new Subjects();

/** NATS, on one node or three, as its administrator has it. */
export class Broker {
  readonly nodes: readonly LocalNatsServer[];
  readonly connection: NatsConnection;
  readonly #manager: Promise<JetStreamManager>;

  private constructor(nodes: readonly LocalNatsServer[], connection: NatsConnection) {
    this.nodes = nodes;
    this.connection = connection;
    this.#manager = jetstreamManager(connection, { checkAPI: false, timeout: 2_000 });
  }

  static async start(size: number, { panics }: History): Promise<Broker> {
    const onPanic = (text: string) => {
      panics.push({ at: now(), text });
      console.error(`nats-server crashed:\n${text}`);
    };
    const nodes =
      size === 1 ? [await startNatsServer({ onPanic })] : (await startNatsCluster({ onPanic, advertise: false })).nodes;
    const servers = nodes.map(({ url }) => url);
    return new Broker(nodes, await connect({ servers, maxReconnectAttempts: -1, reconnectTimeWait: 100 }));
  }

  /** Tries until it works, since another fault may have taken the stream away for now. */
  manage<Result>(request: (manager: JetStreamManager) => Promise<Result>): Promise<Result> {
    return patiently(async () => request(await this.#manager));
  }

  /** Waits for the stream to exist. A request that was not answered may have deleted it all the same. */
  async deleteStream(name = subjects.stream): Promise<void> {
    let mayBeDone = false;
    await this.manage(({ streams }) =>
      streams.delete(name).catch((error) => {
        const isAbsent = error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound;
        if (isAbsent && mayBeDone) return;
        mayBeDone ||= !isAbsent;
        throw error;
      }),
    );
  }

  /** Asks once, and rejects if there is no stream or no answer. */
  async holds(subject: string): Promise<boolean> {
    const { state } = await (await this.#manager).streams.info(subjects.stream, { subjects_filter: subject });
    return state.subjects !== undefined;
  }

  streamInfo() {
    return this.manage(({ streams }) => streams.info(subjects.stream));
  }

  async lastSequence(): Promise<number> {
    return (await this.streamInfo()).state.last_seq;
  }

  async streamLeader(): Promise<LocalNatsServer> {
    const { cluster } = await this.streamInfo();
    return this.nodes.find(({ name }) => name === cluster?.leader) ?? this.nodes[0];
  }

  /** Resolves once the source's leader says that both topics are synced. */
  async synced(source: string): Promise<void> {
    for (const topic of ["events", "contracts"] as const) {
      const subject = subjects.sourceStatus(source, topic);
      await patiently(async () => (await this.connection.request(subject, "")).json().synced);
    }
  }

  /** Stops these nodes, does `meanwhile`, and starts them again. */
  async down(nodes: readonly LocalNatsServer[], signal: NodeJS.Signals, meanwhile: () => Promise<unknown>) {
    await Promise.all(nodes.map(({ process }) => process.stop(signal)));
    await meanwhile();
    await Promise.all(nodes.map(({ process }) => process.start()));
  }

  /** Resolves once each node has all that it should. */
  async healthy(): Promise<void> {
    await Promise.all(this.nodes.map((node) => patiently(() => readStatusPage(`${node.monitorUrl}/healthz`))));
  }

  async wipe(nodes = this.nodes): Promise<void> {
    await Promise.all(nodes.map(({ storeDirectory }) => rm(storeDirectory, { recursive: true, force: true })));
  }

  /** Copies each node's files as a snapshot of its disk would. Returns a function that puts them back. */
  async snapshot(): Promise<() => Promise<void>> {
    const copy = async (from: string, to: string) => {
      for (const { storeDirectory } of this.nodes) {
        await rm(storeDirectory + to, { recursive: true, force: true });
        await cp(storeDirectory + from, storeDirectory + to, { recursive: true });
      }
    };
    for (const { process } of this.nodes) process.signal("SIGSTOP");
    await patiently(() => copy("", ".copy"));
    for (const { process } of this.nodes) process.signal("SIGCONT");
    return () => copy(".copy", "");
  }

  async close(): Promise<void> {
    await this.connection.close();
    await Promise.all(this.nodes.map((node) => node.close()));
  }
}
