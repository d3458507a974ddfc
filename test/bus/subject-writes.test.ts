import { JetStreamApiError } from "@nats-io/jetstream";
import { expect, test } from "vitest";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Ledger, uidForGone } from "../../internal/nats/integrity/ledger.ts";
import { superviseAudits } from "../../internal/nats/integrity/supervisor.ts";
import { Encoder } from "../../internal/nats/publish/encoder.ts";
import { Eviction } from "../../internal/nats/publish/eviction.ts";
import { SubjectWrites } from "../../internal/nats/publish/subject-writes.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { anEvent, cleanUp, closedAfter, eventually, privateNats, proxiedNats } from "../support/index.ts";
import { allStored, setUp, startedBus, streamOf, subjects } from "./harness.ts";

const address = { workspace: "s/w", topic: "contracts", name: "n" };

/** `write` sends a message with this uid, and gets this answer in place of NATS's. */
async function answeredWrites() {
  const [telemetry, stopping] = [new Telemetry(), new AbortController()];
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, telemetry.log));
  cleanUp(() => stopping.abort());
  const audit = await superviseAudits(link, { replicas: 1, storage: "memory" }, telemetry, stopping.signal)();
  const ledger = new Ledger({ name: "s", claim: { kind: "kubernetes", name: "s" }, owns: () => true });
  const encoder = new Encoder({ source: "s", cluster: "c", term: 1 }, audit.stream.maxMessageBytes);
  const context = { link, ledger, encoder, audit, eviction: new Eviction(link, telemetry), isLeading: () => true };
  const write = (uid: string, answer) =>
    new SubjectWrites({ ...context, writer: { write: answer } }).write(
      address,
      ledger.find(address),
      encoder.gone(address, uid),
    );
  return { ledger, write };
}

const ANSWERS = {
  stored: async () => 7,
  // A cluster refuses so while an earlier attempt is still under way, and the subject then looks empty.
  conflict: async () => undefined,
  full: () => Promise.reject(new JetStreamApiError({ code: 503, err_code: 10077, description: "maximum bytes" })),
  none: () => Promise.reject(new Error("JetStream did not acknowledge a write")),
};

test.each([
  ["a:conflict", "a"],
  ["a:stored b:none", "b"],
  ["a:stored b:full", "a"],
  ["a:stored b:none c:stored", "c"],
  ["a:conflict b:conflict", "a"],
  ["a:conflict b:none c:conflict", "b"],
])("after the writes and answers %s, a gone has the uid %s", async (writes, expected) => {
  const { ledger, write } = await answeredWrites();
  for (const [uid, answer] of writes.split(" ").map((each) => each.split(":")))
    await Promise.allSettled([write(uid, ANSWERS[answer])]);
  expect(uidForGone(ledger.find(address))).toBe(expected);
});

test("a gone has the uid of a recreated object whose write was stored, but never acknowledged", async () => {
  const { admin, bus, nats, options, workspace } = await setUp("stream");
  await bus.close();
  const { proxy, url } = await proxiedNats(nats);
  const leader = await startedBus({ ...options, leaseTtlMs: 30_000, nats: { servers: url } });
  const stream = await streamOf(nats);
  const subject = subjects.state({ workspace, topic: "events", category: "c", name: "e" });
  const isStored = ({ metadata: { uid } }, gone: boolean) =>
    eventually(async () => expect((await stream.message(subject)).json().data).toMatchObject({ uid, gone }));
  const first = await admin.create(anEvent("e", "c"));
  await isStored(first, false);
  await admin.delete(first);
  await isStored(first, true);
  await allStored(leader);

  // From the next acknowledgement on, the leader hears nothing on that connection.
  proxy.tap = (bytes, client) => bytes.includes(`{"stream":"${subjects.stream}"`) && client.cork();
  const second = await admin.create(anEvent("e", "c"));
  await isStored(second, false);
  await admin.delete(second);
  await eventually(async () => (await leader.workspace(workspace).events.get("e")) === undefined);
  proxy.tap = undefined;
  proxy.cut();
  await isStored(second, true);
});
