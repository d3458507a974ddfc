import { jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { Subjects } from "../../api/subjects.ts";
import { connect, createBus } from "../../src/index.ts";
import { closedAfter, eventually, freshWorkspace, privateGateway, privateNats, proxyTo } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";

export const subjects = new Subjects();

export async function startedBus(options) {
  const bus = closedAfter(createBus(options));
  await bus.start();
  return bus;
}

/** A `remote` client reads the watch, which is ahead of the stream. So a test about the stream needs the other one. */
export const CLIENTS = { remote: connect, stream: connectToStream };

/** A bus on a new workspace, and a client of it: the bus itself, or one connected over NATS or through a gateway. */
export async function setUp(mode: "embedded" | "gateway" | keyof typeof CLIENTS, overrides = {}, given = undefined) {
  const place = given ?? (await freshWorkspace());
  const nats = mode === "embedded" ? undefined : await privateNats();
  const options = {
    kubeconfig: place.kubeconfig,
    workspaces: [place.workspace],
    ...(nats && { nats: { servers: nats.url } }),
    ...overrides,
  };
  const bus = await startedBus(options);
  const gateway = mode === "gateway" ? await privateGateway({ nats: { servers: nats.url } }) : undefined;
  const another = async (more = {}) =>
    closedAfter(await (CLIENTS[mode] ?? connect)({ servers: (gateway ?? nats).url, ...more }));
  /** Another client, whose network can be broken. */
  async function proxied() {
    const proxy = await proxyTo((gateway ?? nats).port);
    return { proxy, client: await another({ servers: `${gateway ? "http" : "nats"}://127.0.0.1:${proxy.port}` }) };
  }
  const client = nats ? await another() : bus;
  return { ...place, nats, gateway, options, bus, client, another, proxied, ws: client.workspace(place.workspace) };
}

/** Observes a topic, and keeps all that it is told as well as the state that this adds up to. */
export function record(reader, options = {}) {
  const items = [];
  const state = new Map();
  const subscription = reader.observe(
    (change) => {
      items.push({ type: "change", change });
      if (change.gone) state.delete(change.key);
      else state.set(change.key, change);
    },
    { concurrency: 1, onStatus: (status) => items.push(status), ...options },
  );
  return {
    items,
    subscription,
    changes: () => items.flatMap((item) => item.change ?? []),
    names: () => [...state.values()].map(({ name }) => name).sort(),
    get: (name: string) => [...state.values()].find((change) => change.name === name),
    /** Such as `+a`, `-a`, `synced` and `stale:source-down`. */
    story: () =>
      items.map(({ type, change, reason }) =>
        change ? `${change.gone ? "-" : "+"}${change.name}` : reason ? `${type}:${reason}` : type,
      ),
    until: (type: string, reason?: string) =>
      eventually(() => subscription.status.type === type && (!reason || subscription.status.reason === reason)),
  };
}

/** Waits until the stream has every change that the bus has seen. */
export function allStored(bus) {
  const depths = async () => (await bus.metrics()).match(/(?<=^contractbus_queue_depth\S* ).*/gm);
  return eventually(async () => (await depths()).every((depth) => depth === "0"));
}

/** Direct access to the stream, as an administrator or another program has it. */
export async function streamOf(nats) {
  const connection = closedAfter(
    await connectNats({ servers: nats.url, maxReconnectAttempts: -1, reconnectTimeWait: 50 }),
  );
  const manager = await jetstreamManager(connection);
  const info = (options?) => manager.streams.info(subjects.stream, options);
  return {
    connection,
    manager,
    info,
    lastSequence: async () => (await info()).state.last_seq,
    subjects: async () => Object.keys((await info({ subjects_filter: subjects.allState })).state.subjects ?? {}).sort(),
    message: (subject: string) => manager.streams.getMessage(subjects.stream, { last_by_subj: subject }),
    status: async (workspace: string, topic = "events") =>
      (await connection.request(subjects.status(workspace, topic), "")).json(),
  };
}

/** Nests the spec more deeply than the bus reads, which the API server accepts. */
export async function makeUnreadable({ admin }, event, depth = 150) {
  await admin.patch(event, { spec: { deep: JSON.parse("[".repeat(depth) + "]".repeat(depth)) } });
}
