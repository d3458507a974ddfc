// node examples/plain-nats/watch.js SUBJECT [INBOX_PREFIX]
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "nats";

const [subject, inboxPrefix] = process.argv.slice(2);
const url = new URL(process.env.CONTRACTBUS_NATS);
const [user, pass] = [url.username, url.password].map(decodeURIComponent);
const bus = await connect({ servers: url.host, user, pass, inboxPrefix, maxReconnectAttempts: -1 });

// A replay fills a new map, which replaces the held one at `synced`.
let [cursor, held, incoming] = [null, new Map(), new Map()];
while (true) {
  const page = await bus.request(subject, JSON.stringify({ cursor }), { timeout: 7_000 }).then(
    (reply) => reply.json(),
    ({ message }) => ({ error: { code: "unanswered", message } }),
  );
  if (page.error) {
    console.log("stale", page.error.code, page.error.message);
    await sleep(1_000);
    continue;
  }
  cursor = page.cursor;
  if (page.reset) incoming = new Map();
  for (const change of page.changes) {
    if (change.gone) incoming.delete(change.key);
    else incoming.set(change.key, change);
  }
  if (page.state === "synced") held = incoming;
  console.log(page.state, page.reason ?? "", ...Array.from(held.values(), ({ name, version }) => `${name}@${version}`));
}
