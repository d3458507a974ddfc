// Subscribes as a user's program does, embedded or over NATS, and reports all that it is told to its parent.
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import pino from "pino";

const { dist, embedded, options, subscriptions, visitEveryMs } = JSON.parse(process.argv[2]);
const { connect, createBus } = await import(join(dist, embedded ? "src/index.js" : "src/client/index.js"));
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
  const at = Number(process.hrtime.bigint() / 1_000n) / 1_000;
  return new Promise((sent) => process.send({ at, ...fields }, sent));
}

function subscribe(bus, id, { glob, contractName, ...opened }, passing = false) {
  void report({ id, opened, passing });
  const scope = glob ? bus.workspaces(glob) : bus.workspace(opened.workspaces[0]);
  const observer = async (change) => {
    await report({ id, change });
    await stall?.ended;
  };
  const onStatus = (status) => report({ id, status });
  return scope[opened.topic].observe(observer, { contract: contractName, group: opened.group, onStatus });
}

async function connectInTheEnd() {
  for (;;) {
    const bus = await connect({ ...options, logger }).catch(() => delay(200));
    if (bus) return bus;
  }
}

const bus = embedded ? createBus({ ...options, logger }) : await connectInTheEnd();
process.once("SIGTERM", () => bus.close().then(() => process.exit()));
for (const [id, subscription] of Object.entries(subscriptions)) subscribe(bus, id, subscription);
if (embedded)
  bus
    .start()
    .then(() => bus.closed)
    .catch((error) => error.name === "ClosedError" || Promise.reject(error));

// Visitors subscribe in the midst of faults, and leave once they are synced.
const plain = Object.values(subscriptions).filter(({ group }) => !group);
for (let visit = 0; visitEveryMs; visit++) {
  const visitor = subscribe(bus, `visitor-${visit}`, plain[visit % plain.length], true);
  await visitor.synced;
  await visitor.close();
  await delay(visitEveryMs);
}
