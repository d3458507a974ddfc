// The watch as docs/protocol.md describes it, on a stock NATS client. It shares no code with the library.
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "@nats-io/transport-node";

const WAIT_MS = 1_000;
/** Room for a few records, so that faults fall between the pages of a replay. */
const PAGE_BYTES = 4_096;

/** Resolves with a function that follows one workspace's topic for ever. */
export async function connectPlainly({ servers }) {
  const connection = await connect({ servers, maxReconnectAttempts: -1, reconnectTimeWait: 200 });

  async function ask(subject, request) {
    const body = JSON.stringify({ ...request, waitMs: WAIT_MS, maxBytes: PAGE_BYTES });
    const page = (await connection.request(subject, body, { timeout: 3 * WAIT_MS }).catch(() => {}))?.json();
    if (page?.error && page.error.code !== "rate-limited") throw new Error(page.error.message);
    return page?.error ? undefined : page;
  }

  return async (subject, filters, observer, onStatus) => {
    const held = new Map();
    let unseen = new Set();
    let cursor;
    let told;
    const tell = async (type, reason) => {
      if (told !== (reason ?? type)) await onStatus({ type, reason });
      told = reason ?? type;
    };
    for (;;) {
      const page = await ask(subject, { ...filters, cursor });
      if (!page) {
        await Promise.all([tell("stale", "unanswered"), delay(200)]);
        continue;
      }
      cursor = page.cursor;
      if (page.reset) unseen = new Set(held.keys());
      for (const change of page.changes) {
        unseen.delete(change.key);
        if (change.gone) held.delete(change.key);
        else held.set(change.key, change);
        await observer(change);
      }
      for (const key of page.state === "synced" ? unseen : []) {
        const { workspace, name, uid } = held.get(key);
        unseen.delete(key);
        held.delete(key);
        await observer({ workspace, name, uid, gone: true });
      }
      await tell(page.state, page.reason);
    }
  };
}
