// node examples/plain-nats/member.js SUBJECT GROUP [INBOX_PREFIX]
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "nats";

const [subject, group, inboxPrefix] = process.argv.slice(2);
const url = new URL(process.env.CONTRACTBUS_NATS);
const [user, pass] = [url.username, url.password].map(decodeURIComponent);
const bus = await connect({ servers: url.host, user, pass, inboxPrefix, maxReconnectAttempts: -1 });

async function work(handle) {
  const request = { group, groupKey: process.env.CONTRACTBUS_GROUP_KEY, member: `node-${process.pid}` };
  while (true) {
    const signal = AbortSignal.timeout(25_000); // The record is ours for 30 s from now, at the least.
    const reply = await bus
      .request(subject, JSON.stringify({ ...request, timeoutMs: 30_000 }), { timeout: 7_000 })
      .then(
        (message) => message.json(),
        ({ message }) => ({ error: { code: "unanswered", message } }),
      );
    if (reply.error) {
      console.log("stale", reply.error.code, reply.error.message);
      await sleep(1_000);
      continue;
    }
    Object.assign(request, { cursor: reply.cursor, finished: [] });
    for (const change of reply.changes) {
      const error = await handle(change, signal).then(() => undefined, String);
      request.finished.push({ ackId: change.ackId, error });
    }
  }
}

await work(async ({ name, gone, event }, signal) => {
  signal.throwIfAborted();
  console.log(gone ? "close" : "bill", name);
  if (!gone && !event.spec.tag) throw new Error("the event has no tag");
});
