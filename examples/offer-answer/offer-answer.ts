// Sends a WebRTC offer to a contract's guest, and prints the answer. A requester must be running to publish the offer.
//
//   npx tsx examples/offer-answer/offer-answer.ts WORKSPACE CONTRACT < offer.age
import { randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { connect } from "contractbus/client";

const SIGNAL_WEBRTC = "com.publicdomainrelay.temp.compute.events.guest.signalWebRTC";

const [workspace, contract] = process.argv.slice(2);
if (!workspace || !contract) throw new Error("usage: offer-answer.ts WORKSPACE CONTRACT < offer.age");
const ciphertext = await text(process.stdin);

const bus = await connect({ servers: process.env.CONTRACTBUS_NATS });
const { events } = bus.workspace(workspace);
const within = { contract, signal: AbortSignal.timeout(120_000) };

try {
  const offer = await events.create({
    name: `offer-${randomBytes(6).toString("hex")}`,
    spec: { contractRef: { name: contract }, nsid: SIGNAL_WEBRTC, kind: "offer", tag: "ssh", ciphertext },
  });
  try {
    console.log(await answerTo(await recordOf(offer.metadata.uid)));
  } finally {
    await events.delete(offer.metadata);
  }
} finally {
  await bus.close();
}

/** The URI under which the requester has published the offer. */
async function recordOf(uid: string): Promise<string> {
  for await (const item of events.watch(within)) {
    if (item.type !== "change" || item.change.uid !== uid || item.change.truncated) continue;
    if (item.change.gone) throw new Error("the offer was deleted");
    const { phase, message, record } = item.change.event.status ?? {};
    if (phase === "Failed") throw new Error(`the offer failed: ${message ?? "it was refused"}`);
    if (record?.uri) return record.uri;
  }
  throw new Error("no requester published the offer in time");
}

/**
 * The replay holds the answers to earlier offers too, and may already hold this one's. So neither its place before
 * or after `synced` nor its age tells the right answer: only what it replies to does.
 */
async function answerTo(uri: string): Promise<string> {
  for await (const item of events.watch(within)) {
    if (item.type !== "change" || item.change.gone || item.change.truncated) continue;
    const { spec, status } = item.change.event;
    const isReceived = spec?.direction === "inbound" && status?.phase === "Received";
    if (isReceived && spec.kind === "answer" && spec.inReplyTo?.uri === uri) return spec.ciphertext ?? "";
  }
  throw new Error("no answer came in time");
}
