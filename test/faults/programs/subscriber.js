// Subscribes as a user's program does, embedded, over NATS or through gateways, and reports all that it is told to its parent.
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import pino from "pino";
import { attempt, now, reportWakings, workSlowly } from "./attempts.js";
import { followEventStream } from "./event-stream.js";
import { connectPlainly } from "./plain-loop.js";

/** Enough to keep up with the writers, so that a member has room for a record that another holds. */
const SLOW_CONCURRENCY = 32;

const { dist, options, gateways, subscriptions, visitEveryMs } = JSON.parse(process.argv[2]);
const logger = pino(pino.destination(2));

let stall;
process.on("message", ({ stalled }) => {
  if (stalled === undefined) return;
  stall?.end();
  stall = undefined;
  if (!stalled) return;
  stall = {};
  stall.ended = new Promise((end) => Object.assign(stall, { end }));
});

/** Resolves once the report is in the pipe, so that nothing is acknowledged that a kill could keep from the history. */
function report(fields) {
  const at = now();
  return new Promise((sent) => process.send({ at, ...fields }, sent));
}

reportWakings(report);

async function connectInTheEnd(connect, client) {
  for (;;) {
    const connected = await connect({ ...options, logger: logger.child({ client }) }).catch(() => delay(200));
    if (connected) return connected;
  }
}

const load = (file) => import(join(dist, file));
const OPENERS = {
  embedded: async () => (await load("src/index.js")).createBus({ ...options, logger }),
  library: async () => connectInTheEnd((await load("src/client/index.js")).connect, "library"),
  stream: async () => connectInTheEnd((await load("test/support/stream-client.js")).connectToStream, "stream"),
  loop: () => connectInTheEnd(connectPlainly, "loop"),
  "event-stream": () => followEventStream,
  informer: async () => (await import("./informer.js")).followWithInformer,
};
const THROUGH_GATEWAYS = ["event-stream", "informer"];
const kinds = new Set(Object.values(subscriptions).map(({ kind }) => kind));
const clients = Object.fromEntries(await Promise.all([...kinds].map(async (kind) => [kind, await OPENERS[kind]()])));

function throughGateways(subscription, observer, onStatus) {
  const ending = new AbortController();
  const synced = new Promise((resolve) => {
    const tell = (status) => onStatus(status).then(() => status.type === "synced" && resolve());
    void clients[subscription.kind](gateways, subscription, observer, tell, ending.signal);
  });
  return { synced, close: () => ending.abort() };
}

function subscribe(id, { glob, contractName, subject, isSlow, memberTimeoutMs, ...opened }, passing = false) {
  void report({ id, opened, passing });
  const { kind, topic, workspaces, tier, group } = opened;
  const observer = async (change) => {
    await report({ id, change });
    await stall?.ended;
  };
  const member = (change, { signal }) =>
    attempt(
      (fields) => report({ id, ...fields }),
      change,
      signal,
      async () => {
        if (isSlow) await workSlowly(change, signal);
        await stall?.ended;
      },
    );
  const onStatus = (status) => report({ id, status });
  if (THROUGH_GATEWAYS.includes(kind)) return throughGateways(opened, observer, onStatus);
  if (kind === "loop") {
    return clients.loop(subject, { fields: tier && `event.metadata.labels.tier=${tier}` }, observer, onStatus);
  }
  const scope = glob ? clients[kind].workspaces(glob) : clients[kind].workspace(workspaces[0]);
  const filter = tier && { labels: `tier=${tier}` };
  const pace = isSlow && { concurrency: SLOW_CONCURRENCY, memberTimeoutMs };
  return scope[topic].observe(group ? member : observer, {
    contract: contractName,
    ...filter,
    ...pace,
    group,
    onStatus,
  });
}

for (const [id, subscription] of Object.entries(subscriptions)) subscribe(id, subscription);
const { embedded } = clients;
if (embedded) {
  process.once("SIGTERM", () => embedded.close().then(() => process.exit()));
  embedded
    .start()
    .then(() => embedded.closed)
    .catch((error) => error.name === "ClosedError" || Promise.reject(error));
}

// Visitors subscribe in the midst of faults, and leave once they are synced.
async function keepVisiting(kind) {
  const own = Object.values(subscriptions).filter((subscription) => subscription.kind === kind && !subscription.group);
  for (let visit = 0; ; visit++) {
    const visitor = subscribe(`${kind} visitor-${visit}`, own[visit % own.length], true);
    await visitor.synced;
    await visitor.close();
    await delay(visitEveryMs);
  }
}
if (visitEveryMs) await Promise.all([...kinds].filter((kind) => kind !== "loop").map(keepVisiting));
