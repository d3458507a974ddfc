// Follows a workspace's events with the `nats` 2.x package alone, by the steps of docs/stream.md.
//
//   npx tsx examples/plain-nats/subscriber.ts WORKSPACE [EVENT]
//
// Prints a JSON line for each change and status. Given EVENT, it creates that event once it is synced.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { AckPolicy, type Consumer, connect, DeliverPolicy, headers, type JsMsg, nanos } from "nats";

const STREAM = "CONTRACTBUS";
const BATCH = 50;
const POLL_MS = 2_000;

interface Change {
  workspace: string;
  name: string;
  uid: string;
  gone: boolean;
  contractName: string;
  movedTo?: string;
}

interface Message {
  term: string;
  digest: string;
  data: Change;
}

interface Leader {
  epoch: string;
  term: string;
  sequence: number;
  last: number;
}

const [workspace, eventToCreate] = process.argv.slice(2);
if (!workspace) throw new Error("usage: subscriber.ts WORKSPACE [EVENT]");
const token = encodeToken(workspace);
const filter = `contractbus.state.${token}.events.>`;

const nats = await connect({
  servers: process.env.CONTRACTBUS_NATS,
  user: process.env.CONTRACTBUS_USER,
  pass: process.env.CONTRACTBUS_PASSWORD,
  inboxPrefix: process.env.CONTRACTBUS_INBOX_PREFIX,
  maxReconnectAttempts: -1,
});
const manager = await nats.jetstreamManager({ checkAPI: false });

const held = new Map<string, Message>();
let staleReason: string | undefined;
let hasSynced = false;

for (;;) {
  await follow().catch(({ message }: Error) => {
    if (message !== staleReason) print({ type: "stale", reason: message });
    staleReason = message;
  });
  await sleep(500);
}

/** Replays, and then passes on live changes until there is any doubt. */
async function follow(): Promise<never> {
  const leader = await askStatus();
  const info = await manager.consumers.add(STREAM, {
    name: randomBytes(16).toString("hex"),
    filter_subject: filter,
    deliver_policy: DeliverPolicy.All,
    ack_policy: AckPolicy.None,
    mem_storage: true,
    num_replicas: 1,
    inactive_threshold: nanos(30_000),
  });
  const consumer = await nats.jetstream().consumers.get(STREAM, info.name);
  const read = reader(consumer, leader);

  const replay = new Map<string, Message>();
  for (let pending = await read.pending(); pending > 0; pending = await read.pending()) {
    for await (const message of read.pull(pending)) replay.set(message.data.name, message);
  }
  if (read.reached() < leader.last) throw new Error("the replica is behind");
  await confirm(leader);
  for (const message of replay.values()) apply(message);
  for (const [name, message] of held) if (!replay.has(name)) apply(goneOf(message));
  synced();

  for (;;) {
    const confirmAt = performance.now() + POLL_MS;
    while (performance.now() < confirmAt) for await (const message of read.pull(await read.pending())) apply(message);
    await confirm(leader);
  }
}

/** Reads a consumer, and throws if a message was lost or is not the leader's. */
function reader(consumer: Consumer, leader: Leader) {
  let received = 0;
  let reached = 0;
  return {
    reached: (): number => reached,
    async pending(): Promise<number> {
      const info = await consumer.info();
      if (info.delivered.consumer_seq !== received) throw new Error("a message was lost");
      return info.num_pending;
    },
    async *pull(pending: number): AsyncGenerator<Message> {
      const batch = await consumer.fetch({ max_messages: Math.max(1, Math.min(pending, BATCH)), expires: POLL_MS });
      for await (const delivery of batch) {
        if (delivery.info.deliverySequence !== ++received) throw new Error("a message was lost");
        reached = delivery.seq;
        const message = parse(delivery);
        if (delivery.seq > leader.sequence && message?.term !== leader.term) throw new Error("another writer wrote");
        if (message && message.data.movedTo === undefined) yield message;
      }
    },
  };
}

async function askStatus(): Promise<Leader> {
  const options = { timeout: POLL_MS, headers: headers() };
  options.headers.set("Contractbus-Filter", filter);
  const reply = await nats.request(`contractbus.status.${token}.events`, "", options).catch(() => {
    throw new Error("unanswered");
  });
  const status = reply.json<{ synced: true; epoch: string } | { synced: false; reason: string }>();
  if (!status.synced) throw new Error(status.reason);
  const header = (name: string): string => reply.headers?.get(name) ?? "";
  if (!header("Contractbus-Last")) throw new Error("repairing");
  const [sequence, last] = [Number(header("Contractbus-Sequence")), Number(header("Contractbus-Last"))];
  return { epoch: status.epoch, term: header("Contractbus-Term"), sequence, last };
}

async function confirm(leader: Leader): Promise<void> {
  const { epoch, term } = await askStatus();
  if (epoch !== leader.epoch || term !== leader.term) throw new Error("the leader or the stream changed");
}

function parse(delivery: JsMsg): Message | undefined {
  try {
    const message = delivery.json<Message>();
    return typeof message.data.name === "string" ? message : undefined;
  } catch {
    return undefined;
  }
}

function apply(message: Message): void {
  const { name, gone } = message.data;
  if (gone ? !held.has(name) : held.get(name)?.digest === message.digest) return;
  if (gone) held.delete(name);
  else held.set(name, message);
  print({ type: "change", change: message.data });
}

function goneOf({ term, data: { workspace, name, uid, contractName } }: Message): Message {
  return { term, digest: "gone", data: { workspace, name, uid, contractName, gone: true } };
}

function synced(): void {
  print({ type: "synced" });
  if (eventToCreate && !hasSynced) void createEvent(eventToCreate);
  staleReason = undefined;
  hasSynced = true;
}

async function createEvent(name: string): Promise<void> {
  const body = JSON.stringify({ name, spec: { nsid: "com.example.hello" } });
  const reply = await nats.request(`contractbus.api.${token}.events.create`, body, { timeout: 12_000 }).then(
    (message) => message.json(),
    ({ message }: Error) => ({ error: { code: "unavailable", message } }),
  );
  print({ type: "reply", reply });
}

function encodeToken(text: string): string {
  const escaped = (run: string): string => Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&");
  return text.replace(/[^A-Za-z0-9_:/-]+/g, escaped);
}

function print(item: object): void {
  console.log(JSON.stringify(item));
}
