// The gateway's server-sent events, read as a browser reads them. It shares no code with the library.
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";

/** It moves on after so many changes, and never when idle, so that a stream which has got stuck stays stuck. */
const CHANGES_A_VISIT = 3;

/** As the standard has it, an event counts only once its blank line has come, and its `id` may come without data. */
async function* eventsOf(body) {
  let rest = "";
  for await (const part of body.setEncoding("utf8")) {
    const blocks = (rest + part).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks)
      yield Object.fromEntries(block.split("\n").map((line) => /^(\w*):? ?(.*)/s.exec(line).slice(1)));
  }
}

/** Follows a workspace's topic until `signal` aborts. Each connection goes to the next of the gateways. */
export async function followEventStream(gateways, { topic, workspaces, tier }, observer, onStatus, signal) {
  const query = new URLSearchParams({ watch: true, ...(tier && { fields: `event.metadata.labels.tier=${tier}` }) });
  const path = `/v1/workspaces/${encodeURIComponent(workspaces[0])}/${topic}?${query}`;
  const held = new Map();
  let unseen = new Set();
  let lastId;

  async function apply({ type, reason, change }, gateway) {
    if (type === "change") {
      unseen.delete(change.key);
      if (change.gone) held.delete(change.key);
      else held.set(change.key, change);
      return observer(change);
    }
    if (type === "reset") unseen = new Set(held.keys());
    for (const key of type === "synced" ? unseen : []) {
      const { workspace, name, uid } = held.get(key);
      await apply({ type: "change", change: { key, workspace, name, uid, gone: true } });
    }
    await onStatus({ type: type === "reset" ? "replaying" : type, reason, gateway });
  }

  /** Says whether it left by choice. */
  async function visit(gateway) {
    const headers = { accept: "text/event-stream", ...(lastId && { "last-event-id": lastId }) };
    // Node 20's `fetch` never settles if the server hangs up on a process's first connection.
    const request = get(gateways[gateway] + path, { headers, signal, agent: false }).on("error", () => {});
    const [response] = await once(request, "response");
    if (response.statusCode !== 200) throw new Error(`${response.statusCode} ${await text(response)}`);
    let left;
    for await (const { id, data } of eventsOf(response)) {
      lastId = id ?? lastId;
      const item = data && JSON.parse(data);
      if (item) await apply(item, gateway);
      if (item?.type === "synced") left ??= CHANGES_A_VISIT;
      if (item?.type === "change" && left !== undefined && --left === 0) return true;
    }
  }

  for (let turn = 0; !signal.aborted; turn++) {
    const gateway = turn % gateways.length;
    // A connection that fails has a system's error code. Anything else ends the process, which breaks a rule.
    const hasMoved = await visit(gateway).catch((error) =>
      /^E[A-Z]+$/.test(error.code) || signal.aborted ? false : Promise.reject(error),
    );
    await onStatus({ type: "stale", reason: hasMoved ? "moving" : "disconnected", gateway });
    if (!hasMoved) await delay(200);
  }
}
