import { join } from "node:path";
import { AckPolicy, DeliverPolicy, jetstreamManager, type StreamState } from "@nats-io/jetstream";
import { connect, type NatsConnection } from "@nats-io/transport-node";
import { Subjects } from "../../api/subjects.ts";
import type { TopicName } from "../../api/topics.ts";
import { type LocalNatsServer, startNatsServer } from "../../internal/local-servers/nats-server.ts";

export const subjects = new Subjects();

/** Each party logs in under its own name, so that the server counts its traffic apart. */
const PERMISSIONS = {
  leader: {},
  standby: {},
  quiet: {},
  tenant: {},
  /** The library reads the stream for a user who may not ask the watch. */
  "stream-tenant": { publish: { deny: [subjects.watch(), subjects.sourceWatch()] } },
  inspector: {},
};
export type User = keyof typeof PERMISSIONS;

export interface Login {
  readonly servers: string;
  readonly user: User;
  readonly password: string;
}

interface ConnectionCounts {
  readonly authorized_user?: string;
  readonly out_msgs: number;
  readonly out_bytes: number;
}

export function connectAs({ servers, user, password }: Login): Promise<NatsConnection> {
  return connect({ servers, user, pass: password, maxReconnectAttempts: -1, reconnectTimeWait: 100 });
}

/** A new nats-server, and what it can tell about the bus. */
export class Broker {
  readonly server: LocalNatsServer;
  readonly connection: NatsConnection;

  private constructor(server: LocalNatsServer, connection: NatsConnection) {
    this.server = server;
    this.connection = connection;
  }

  static async start(program: string, directory: string, storeBytes?: number): Promise<Broker> {
    const jetstream = { store_dir: join(directory, "store"), max_file_store: storeBytes };
    const users = Object.entries(PERMISSIONS).map(([user, permissions]) => ({ user, password: user, permissions }));
    const config = `jetstream: ${JSON.stringify(jetstream)}\nauthorization: ${JSON.stringify({ users })}`;
    const server = await startNatsServer({ program, jetstream: false, config });
    return new Broker(server, await connectAs({ servers: server.url, user: "inspector", password: "inspector" }));
  }

  /** `port` is that of a proxy in front of the server. */
  login(user: User, port = this.server.port): Login {
    return { servers: Object.assign(new URL(this.server.url), { port }).href, user, password: user };
  }

  async stream(): Promise<StreamState> {
    const { streams } = await jetstreamManager(this.connection, { checkAPI: false });
    return (await streams.info(subjects.stream)).state;
  }

  /** How many of a workspace's subjects were last written after this sequence. A new consumer counts them, and reads none. */
  async storedAfter(sequence: number, workspace: string, topic: TopicName): Promise<number> {
    const { consumers } = await jetstreamManager(this.connection, { checkAPI: false });
    const { name, num_pending } = await consumers.add(subjects.stream, {
      filter_subject: subjects.stateFilter({ workspace, topic }),
      deliver_policy: DeliverPolicy.StartSequence,
      opt_start_seq: sequence + 1,
      ack_policy: AckPolicy.Explicit,
      mem_storage: true,
    });
    await consumers.delete(subjects.stream, name);
    return num_pending;
  }

  /** What the server has sent to a user so far, on closed connections too. */
  async sentTo(user: User): Promise<{ messages: number; bytes: number }> {
    const reply = await fetch(`${this.server.monitorUrl}/connz?state=all&auth=1`);
    const { connections } = (await reply.json()) as { connections: ConnectionCounts[] };
    const own = connections.filter(({ authorized_user }) => authorized_user === user);
    const total = (field: "out_msgs" | "out_bytes"): number => own.reduce((sum, counts) => sum + counts[field], 0);
    return { messages: total("out_msgs"), bytes: total("out_bytes") };
  }

  async close(): Promise<void> {
    await this.connection.close();
    await this.server.close();
  }
}
